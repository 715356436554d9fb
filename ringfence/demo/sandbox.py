"""Settings that keep a demo away from real topics, models and databases."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pydantic import SecretStr

from ringfence_core.kafka import embedded
from ringfence_core.logs import configure_logging
from ringfence_core.settings import Settings


@contextmanager
def sandbox(settings: Settings) -> Iterator[Settings]:
    if "log_level" not in settings.model_fields_set:
        configure_logging("error")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        changes: dict[str, object] = {"store": folder, "metrics_port": 0}
        changes["database_url"] = SecretStr(f"sqlite:///{folder}/ringfence.db")
        # A verdict on a simulated player must not reach a real game.
        changes |= {"webhook_url": None, "slack_url": None}
        if "bootstrap_servers" in settings.model_fields_set:
            # The demo has topics of its own, so that no real trainer learns from its traffic.
            prefix = f"ringfence-demo-{secrets.token_hex(3)}"
            named = {
                name: value for name, value in settings if name.endswith(("_topic", "group_id"))
            }
            changes |= {name: f"{prefix}-{value}" for name, value in named.items()}
            print(f"Using the broker at {settings.bootstrap_servers}, with topics {prefix}-*")
        else:
            address = stack.enter_context(embedded.embedded_broker())
            changes |= {"bootstrap_servers": address, "kafka_api_version": embedded.API_VERSION}
            print(f"The embedded broker listens on {address}", flush=True)
        yield settings.model_copy(update=changes)
