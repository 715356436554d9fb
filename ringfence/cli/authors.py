"""Who is running a command."""

import getpass


def user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no name.
        return None
