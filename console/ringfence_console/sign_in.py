"""Signs people in, with the console's token or through OpenID Connect, and out again."""

from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlencode

import httpx2
import structlog
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, Depends, Form, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse, Response
from joserfc.errors import JoseError

from ringfence_console.access import ROLES, Viewer, cookie_name, count_stranger, slow_guessing
from ringfence_console.context import Console, ThisConsole
from ringfence_console.keys import OWNER, SESSION_MS
from ringfence_console.rendering import page, redirect
from ringfence_core.settings import Role, Settings

log = structlog.get_logger()
router = APIRouter()

CALLBACK = "/sign-in/callback"
MAX_NAME_LENGTH = 200
PROVIDER_ERRORS = AuthlibBaseError, JoseError, httpx2.HTTPError, ValueError, KeyError


def provider(settings: Settings) -> Any:
    secret, issuer = settings.oidc_client_secret, (settings.oidc_issuer or "").rstrip("/")
    return OAuth().register(
        "provider",
        client_id=settings.oidc_client_id,
        client_secret=secret.get_secret_value() if secret else None,
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": settings.oidc_scopes, "code_challenge_method": "S256"},
    )


def challenge(request: Request, console: Console) -> Response:
    """Answer a stranger's request for a page. A link with the console's token signs them in."""
    others = [
        (name, value) for name, value in request.query_params.multi_items() if name != "token"
    ]
    then = f"{request.url.path}?{urlencode(others)}".rstrip("?") if request.method == "GET" else "/"
    return _with_token(request, console, request.query_params.get("token"), then)


@router.post("/sign-in")
def with_token(
    request: Request, console: ThisConsole, token: Annotated[str, Form()] = "", then: str = "/"
) -> Response:
    return _with_token(request, console, token.strip(), then)


@router.get("/sign-in", dependencies=[Depends(count_stranger)])
async def to_provider(request: Request, console: ThisConsole, then: str = "/") -> Response:
    if not console.settings.oidc_issuer:
        return redirect("/")
    request.session["then"] = then[:1000]
    home = (console.settings.console_url or str(request.base_url)).rstrip("/")
    try:
        answer: Response = await request.app.state.provider.authorize_redirect(
            request, home + CALLBACK
        )
    except PROVIDER_ERRORS as error:
        raise _failure(502, "the identity provider does not answer", error) from None
    return answer


@router.get(CALLBACK, dependencies=[Depends(count_stranger)])
async def from_provider(request: Request, console: ThisConsole) -> Response:
    settings, client = console.settings, request.app.state.provider
    if not settings.oidc_issuer:
        return redirect("/")
    try:
        tokens = await client.authorize_access_token(request)
        claims = dict(tokens["userinfo"])
        # Some providers put a person's name and groups only at their endpoint for that.
        if not role_of(claims, settings) and client.server_metadata.get("userinfo_endpoint"):
            more = await client.userinfo(token=tokens)
            claims |= more if more["sub"] == claims["sub"] else {}
    except PROVIDER_ERRORS as error:
        raise _failure(401, "the sign-in was not completed, so try again", error) from None
    name = str(claims.get("email") or claims.get("preferred_username") or claims["sub"])
    if not (role := role_of(claims, settings)):
        groups = ", ".join(settings.oidc_roles)
        raise HTTPException(403, f"{name} has no role here, and needs one of: {groups}")
    then = request.session.pop("then", "/")
    return await run_in_threadpool(_signed_in, request, console, name[:MAX_NAME_LENGTH], role, then)


@router.post("/sign-out")
def sign_out(request: Request, console: ThisConsole, user: Viewer) -> Response:
    console.keys.close_session(user)
    answer = redirect("/")
    answer.delete_cookie(cookie_name(request))
    return answer


def role_of(claims: Mapping[str, Any], settings: Settings) -> Role | None:
    """The highest role that any of the person's groups gives."""
    name = settings.oidc_roles_claim
    found: Any = claims
    for part in [name] if name in claims else name.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    groups = found if isinstance(found, list) else [found]
    roles = [role for group, role in settings.oidc_roles.items() if group in groups]
    return max(roles, key=ROLES.index, default=None)


def _with_token(request: Request, console: Console, token: str | None, then: str) -> Response:
    slow_guessing(request, console)
    if token and console.keys.is_own_token(token):
        return _signed_in(request, console, OWNER, "admin", then)
    if request.url.path == "/sign-in":
        count_stranger(request)
    return page(request, "sign_in", status=401, then=then, is_wrong=token is not None)


def _signed_in(request: Request, console: Console, name: str, role: Role, then: str) -> Response:
    is_local = then.startswith("/") and then.isprintable() and not then.startswith(("//", "/\\"))
    answer = RedirectResponse(then if is_local else "/", 303)
    answer.set_cookie(
        cookie_name(request),
        console.keys.open_session(name, role),
        max_age=SESSION_MS // 1000,
        secure=(console.settings.console_url or "").startswith("https"),
        httponly=True,
    )
    return answer


def _failure(status: int, message: str, error: Exception) -> HTTPException:
    log.warning("sign-in failed", cause=f"{type(error).__name__}: {error}")
    return HTTPException(status, message)
