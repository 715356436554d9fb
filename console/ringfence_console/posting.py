"""Posts JSON to an address that may hold a secret."""

from collections.abc import Mapping

import httpx2
from pydantic import SecretStr

# A longer wait tolerates a slower receiver, and holds up the other messages for longer.
TIMEOUT_SECONDS = 5


def post(
    client: httpx2.Client, url: SecretStr, body: bytes, headers: Mapping[str, str]
) -> str | None:
    """Return why it failed, or None. The cause never holds the address."""
    all_headers, address = {"content-type": "application/json", **headers}, url.get_secret_value()
    try:
        # The answer's body is not read, so its size and pace do not matter.
        with client.stream(
            "POST", address, content=body, headers=all_headers, timeout=TIMEOUT_SECONDS
        ) as answer:
            return None if answer.is_success else f"it answered {answer.status_code}"
    except httpx2.TimeoutException:
        return f"it did not answer within {TIMEOUT_SECONDS} seconds"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"it could not be reached ({type(error).__name__})"
