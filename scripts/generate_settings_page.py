"""`make generate`: settings.md, from the settings' definitions."""

from enum import Enum
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from ringfence_core.settings import PREFIX, Settings

INTRODUCTION = f"""\
<!-- Written by `make generate` from core/ringfence_core/settings.py. -->

# Settings

Each setting is a flag, an environment variable and a line of `.env` in the working folder, in that
order of precedence. `ALERT_RATE` below is `--alert-rate 0.01` or `{PREFIX}ALERT_RATE=0.01`.
A duration is a number and a unit, such as `90s`, `15m`, `24h` or `7d`.

| Setting | Default | Meaning |
|---|---|---|
"""


def files() -> dict[Path, str]:
    rows = [_row(name, field) for name, field in Settings.model_fields.items()]
    return {Path(__file__).parents[1] / "docs" / "settings.md": INTRODUCTION + "".join(rows)}


def _row(name: str, field: FieldInfo) -> str:
    default = str(field.default).lower() if field.annotation is bool else field.default
    meaning = " ".join((field.description or "").split()).replace("|", r"\|")
    if not all(choice in meaning for choice in _choices(field)):
        meaning += f" One of {', '.join(f'`{choice}`' for choice in _choices(field))}."
    return f"| `{name.upper()}` | {'' if default is None else f'`{default}`'} | {meaning} |\n"


def _choices(field: FieldInfo) -> list[str]:
    kind = field.annotation
    if isinstance(kind, type) and issubclass(kind, Enum):
        return [member.value for member in kind]
    return list(get_args(kind)) if get_origin(kind) is Literal else []


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
