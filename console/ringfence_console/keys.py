"""Makes and checks the secrets that let somebody in: the console's token, sessions, and tokens."""

import hashlib
import secrets

from ringfence_cases.database import actions, credentials
from ringfence_cases.database.actions import Action
from ringfence_cases.database.connection import Database
from ringfence_cases.database.credentials import Credential
from ringfence_cases.desk import ConflictError, NotFoundError
from ringfence_core.clock import HOUR_MS, now_ms
from ringfence_core.settings import Role, Settings

# A longer session asks people to sign in less often, and heeds a lost role later.
SESSION_MS = 12 * HOUR_MS
# A shorter token could be guessed.
MIN_TOKEN_LENGTH = 16
OWNER = "admin"
"""The name of whoever holds the console's own token."""


class Keys:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._configured = (
            settings.console_token.get_secret_value() if settings.console_token else ""
        )
        self.made_up = (
            None if self._configured or settings.oidc_issuer else secrets.token_urlsafe(32)
        )
        """The console's token, if there is no other way in."""
        self._own = self._configured or self.made_up
        self.is_guessable = 0 < len(self._configured) < MIN_TOKEN_LENGTH

    @property
    def has_own_token(self) -> bool:
        return bool(self._own)

    def is_own_token(self, token: str) -> bool:
        return bool(self._own) and secrets.compare_digest(_digest(token), _digest(self._own or ""))

    def by_token(self, token: str) -> Credential | None:
        if self.is_own_token(token):
            return Credential(_digest(OWNER).hex(), OWNER, "admin")
        with self._database.reading() as connection:
            return credentials.find(connection, _digest(f"token {token}"))

    def by_session(self, cookie: str) -> Credential | None:
        with self._database.reading() as connection:
            return credentials.find(connection, self._session_digest(cookie))

    def open_session(self, name: str, role: Role) -> str:
        """Return the cookie's value."""
        cookie = secrets.token_urlsafe(32)
        session = Credential(self._session_digest(cookie).hex(), name, role)
        with self._database.writing() as connection:
            credentials.grant(connection, session, until=now_ms() + SESSION_MS)
            actions.record(connection, Action(name, "sign in", role))
        return cookie

    def close_session(self, session: Credential) -> None:
        with self._database.writing() as connection:
            credentials.revoke(connection, session.digest)

    def tokens(self) -> list[Credential]:
        with self._database.reading() as connection:
            return credentials.tokens(connection)

    def make_token(self, name: str, role: Role, author: str) -> str:
        """Return the secret, which cannot be read again."""
        token = f"rf_{secrets.token_urlsafe(32)}"
        # The mark keeps a program's verdicts from passing for a person's.
        made = Credential(_digest(f"token {token}").hex(), f"{name} (token)", role)
        with self._database.writing() as connection:
            if any(each.name == made.name for each in credentials.tokens(connection)):
                raise ConflictError(f"there is already a token named {name!r}")
            credentials.grant(connection, made, until=None)
            actions.record(connection, Action(author, "make token", f"{name}, as {role}"))
        return token

    def revoke_token(self, token_id: str, author: str) -> None:
        token = next((each for each in self.tokens() if each.id == token_id), None)
        if not token:
            raise NotFoundError("there is no such token")
        with self._database.writing() as connection:
            credentials.revoke(connection, token.digest)
            actions.record(connection, Action(author, "revoke token", token.name))

    def _session_digest(self, cookie: str) -> bytes:
        """Sessions end with the token, so a made-up one's end when the console stops."""
        return _digest(f"session {self._own} {cookie}")


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
