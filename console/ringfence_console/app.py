"""Puts the routes together, and turns errors into answers that name their cause."""

import secrets
from importlib.metadata import version

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware

from ringfence_cases.database.connection import DatabaseError
from ringfence_cases.desk import ConflictError, NotFoundError
from ringfence_console import api, sign_in
from ringfence_console.access import NotSignedInError, RateLimit
from ringfence_console.context import Console
from ringfence_console.openapi import complete_document
from ringfence_console.pages import oversight, review
from ringfence_console.rendering import page
from ringfence_core.store.files import StoreError
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.text import printable

log = structlog.get_logger()

# A longer time lets people dawdle at the identity provider.
SIGN_IN_SECONDS = 600
STATUSES: dict[type, int] = {NotFoundError: 404, ConflictError: 409, StoreError: 503}


def create_app(console: Console) -> FastAPI:
    app = FastAPI(
        title="Ringfence", version=version("ringfence"), openapi_url=None, redirect_slashes=False
    )
    app.state.console, app.state.rate = console, RateLimit()
    app.state.provider = sign_in.provider(console.settings)
    app.include_router(api.router)
    for router in (sign_in.router, review.router, oversight.router):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("ringfence_console", "static")]))
    # This cookie holds only the state of a sign-in that is under way.
    app.add_middleware(
        SessionMiddleware,
        secrets.token_hex(),
        "ringfence-sign-in",
        SIGN_IN_SECONDS,
        path="/sign-in",
    )
    for kind in (NotSignedInError, HTTPException, RequestValidationError, RingfenceError):
        app.add_exception_handler(kind, _answer)
    complete_document(app)
    return app


def _answer(request: Request, error: Exception) -> Response:
    is_api = request.url.path.startswith("/api/")
    if isinstance(error, NotSignedInError) and not is_api:
        try:
            return sign_in.challenge(request, request.app.state.console)
        except (DatabaseError, HTTPException) as refusal:
            error = refusal
    status, cause = _described(error)
    answer = (
        JSONResponse({"detail": cause}, status)
        if is_api
        else page(request, "error", status, cause=cause, code=status)
    )
    answer.headers.update(getattr(error, "headers", None) or {})
    if status == 401:
        answer.headers["WWW-Authenticate"] = "Bearer"
    return answer


def _described(error: Exception) -> tuple[int, str]:
    if isinstance(error, NotSignedInError):
        return 401, "send a token, as `Authorization: Bearer TOKEN`"
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        faults = (
            f"{'.'.join(map(printable, f['loc'][1:]))}: {f['msg']}" for f in error.errors()[:5]
        )
        return 422, "; ".join(faults)
    if isinstance(error, DatabaseError):
        # Without the database a stranger cannot be told from a user, so the cause goes to the log.
        log.error("request failed", cause=str(error))
        return 503, "the database is away, so nothing was saved"
    return STATUSES.get(type(error), 400), str(error)
