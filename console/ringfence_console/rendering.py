"""Renders pages. All text is escaped, and control characters are shown and not obeyed."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup

from ringfence_cases.database import actions
from ringfence_cases.database.actions import Action
from ringfence_console import charts
from ringfence_console.access import may
from ringfence_console.context import Console
from ringfence_core.clock import now_ms
from ringfence_schemas.text import feature_name, format_number, format_time, printable

AGES = ((86_400, "d"), (3600, "h"), (60, "min"))


def link(path: str, **query: object) -> str:
    """Ids go in the query, where any text can stand."""
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def redirect(path: str, **query: object) -> RedirectResponse:
    return RedirectResponse(link(path, **query), 303)


def page(request: Request, name: str, status: int = 200, **values: Any) -> HTMLResponse:
    console: Console = request.app.state.console
    user = getattr(request.state, "user", None)
    common = {
        "page": name,
        "user": user,
        "is_analyst": user and may(user, "analyst"),
        "is_admin": user and may(user, "admin"),
        "settings": console.settings,
        "has_own_token": console.keys.has_own_token,
        "faults": console.service.faults() if user else {},
        "done": _done(request, console) if user and status == 200 else None,
    }
    return HTMLResponse(_environment.get_template(f"{name}.html").render(common | values), status)


def _done(request: Request, console: Console) -> Action | None:
    """The user's own action that led to this page, to be confirmed and offered for undoing."""
    given = request.query_params.get("done", "")
    if not (given.isdecimal() and len(given) < 18):
        return None
    with console.database.reading() as connection:
        found = actions.latest(connection, 1, int(given))
    return next(
        (a for a in found if (a.id, a.author) == (int(given), request.state.user.name)), None
    )


def _ago(ts: int) -> str:
    seconds = (now_ms() - ts) // 1000
    return next(
        (f"{seconds // size} {unit} ago" for size, unit in AGES if seconds >= size), "just now"
    )


def _shown(value: object) -> object:
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return printable(value) if is_plain and not str(value).isprintable() else value


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("ringfence_console"),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals |= {
    "charts": charts,
    "link": link,
    "named": lambda values: values.items() if isinstance(values, dict) else enumerate(values),
}
_environment.filters |= {
    "ago": _ago,
    "count": "{:,}".format,
    "day": lambda ts: f"{datetime.fromtimestamp(ts // 1000, UTC):%d %b}".lstrip("0"),
    "feature": feature_name,
    "number": lambda value: "missing" if value is None else format_number(value),
    "percent": "{:.0%}".format,
    # A browser changes the line breaks and some other characters of a form's values.
    "quoted": lambda text: quote(text, safe=""),
    "time": format_time,
}
