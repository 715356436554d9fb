"""Finds out who sent a request, and whether they may."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Annotated, get_args

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ringfence_cases.database.claims import Claim
from ringfence_cases.database.credentials import Credential
from ringfence_console.context import Console, ThisConsole
from ringfence_core.settings import Role

ROLES: tuple[Role, ...] = get_args(Role)
# The requests allowed in each window: for each session or token, and for each stranger's address.
WINDOW_SECONDS, REQUESTS, STRANGERS_REQUESTS = 10, 1000, 100


class NotSignedInError(Exception):
    """The request has no valid session or token."""


class RateLimit:
    def __init__(self) -> None:
        self._lock, self._window, self._counts = threading.Lock(), 0.0, Counter[str]()

    def count(self, sender: str, limit: int, requests: int = 1) -> None:
        with self._lock:
            if time.monotonic() > self._window + WINDOW_SECONDS:
                self._window, self._counts = time.monotonic(), Counter()
            self._counts[sender] += requests
            if self._counts[sender] > limit:
                cause = f"over {limit:,} requests in {WINDOW_SECONDS} seconds"
                raise HTTPException(429, cause, {"Retry-After": str(WINDOW_SECONDS)})


def count_stranger(request: Request, requests: int = 1) -> None:
    address = request.client.host if request.client else ""
    request.app.state.rate.count(address, STRANGERS_REQUESTS, requests)


def slow_guessing(request: Request, console: Console) -> None:
    """If the token is short enough to guess, an address past its limit cannot use even that."""
    if console.keys.is_guessable:
        count_stranger(request, requests=0)


def cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of a host, and each console needs its own."""
    return f"ringfence-{request.url.port or 'session'}"


def identify(
    request: Request,
    console: ThisConsole,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Credential:
    user = None
    if bearer:
        slow_guessing(request, console)
        user = console.keys.by_token(bearer.credentials)
    # A link with a token always signs in afresh, which takes the token out of the address bar.
    elif (
        cookie := request.cookies.get(cookie_name(request))
    ) and "token" not in request.query_params:
        user = console.keys.by_session(cookie)
    if not user:
        count_stranger(request)
        raise NotSignedInError
    request.app.state.rate.count(user.id, REQUESTS)
    request.state.user = user
    return user


def may(user: Credential, role: Role) -> bool:
    return ROLES.index(user.role) >= ROLES.index(role)


def claim_of(user: Credential) -> Claim:
    return Claim(user.digest, user.name)


def _at_least(role: Role) -> Callable[[Credential], Credential]:
    def check(user: Annotated[Credential, Depends(identify)]) -> Credential:
        if not may(user, role):
            raise HTTPException(403, f"this needs the role {role}, and yours is {user.role}")
        return user

    return check


Viewer = Annotated[Credential, Depends(identify)]
Analyst = Annotated[Credential, Depends(_at_least("analyst"))]
Admin = Annotated[Credential, Depends(_at_least("admin"))]
