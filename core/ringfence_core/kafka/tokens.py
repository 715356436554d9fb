"""Access tokens for SASL/OAUTHBEARER, from an OpenID Connect provider or signed for Amazon MSK."""

import threading
import time
from base64 import b64encode
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec

from ringfence_core.kafka.connection import Security
from ringfence_core.kafka.interface import REQUEST_SECONDS, KafkaError, PermanentKafkaError
from ringfence_schemas.errors import RingfenceError

# A token is given out for this share of its life. More asks for fewer, and leaves each less time.
REUSE_SHARE = 0.5
REFUSALS = HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN


class Token(NamedTuple):
    text: str
    expires: float
    """In epoch seconds."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class Tokens:
    """One client's connections share a token."""

    def __init__(self, fetch: Callable[[], Token]) -> None:
        self._fetch, self._lock = fetch, threading.Lock()
        self._token, self._renew_at = Token("", 0), 0.0

    def get(self) -> Token:
        """Raises `KafkaError` if there is none that is still valid."""
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self._token = self._fetch()
                except KafkaError:
                    if time.time() >= self._token.expires:
                        raise
                self._renew_at = now + REUSE_SHARE * (self._token.expires - now)
            return self._token


def tokens_for(security: Security) -> Tokens | None:
    fetch = {"OAUTHBEARER": _from_provider, "AWS_MSK_IAM": _signed}.get(security.mechanism)
    return Tokens(lambda: fetch(security)) if fetch else None


def _from_provider(security: Security) -> Token:
    """The client credentials grant of RFC 6749."""
    form = {"grant_type": "client_credentials"} | dict(security.token_parameters)
    request, asked = Request(security.token_url or "", urlencode(form).encode()), time.time()
    login = ":".join(quote_plus(each or "") for each in (security.username, security.password))
    # A redirect must not carry the secret to another host.
    request.add_unredirected_header("Authorization", f"Basic {b64encode(login.encode()).decode()}")
    failure = "could not get a token from SASL_TOKEN_URL"
    try:
        with urlopen(request, timeout=REQUEST_SECONDS) as response:
            grant = msgspec.json.decode(response.read(), type=_Grant, strict=False)
    except HTTPError as error:
        error.close()
        if error.code in REFUSALS:
            refusal = f"it refused the client's id, secret or scope ({error.code})"
            raise PermanentKafkaError(f"{failure}: {refusal}") from None
        raise KafkaError(f"{failure}: {error}") from None
    except (OSError, HTTPException, msgspec.DecodeError) as error:
        raise KafkaError(f"{failure}: {error}") from None
    return Token(grant.access_token, asked + grant.expires_in)


def _signed(security: Security) -> Token:
    """AWS's own signer finds the credentials, in the places where its other tools do."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise RingfenceError.missing_extra("Amazon MSK's IAM", "msk") from None
    try:
        text, expires_ms = generate_auth_token(security.aws_region)
    except AttributeError:
        # This is how the signer fails when it has found none.
        raise KafkaError("could not sign in to MSK: no AWS credentials were found") from None
    except (BotoCoreError, ClientError, ValueError) as error:
        raise KafkaError(f"could not sign in to MSK: {error}") from None
    return Token(text, expires_ms / 1000)
