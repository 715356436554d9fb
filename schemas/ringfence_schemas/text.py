"""Makes users' text safe to show on a terminal."""


def printable(text: object) -> str:
    """Escape control characters, so that a terminal shows them and does not obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
