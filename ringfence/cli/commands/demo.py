import secrets
import tempfile
from contextlib import ExitStack

import numpy as np
from pydantic import SecretStr

from ringfence.demo.run import Demo
from ringfence.demo.scenarios import SCENARIOS
from ringfence.demo.traffic import publish_for_ever
from ringfence_core.detector.devices import limit_threads
from ringfence_core.kafka import connect, embedded
from ringfence_core.logs import configure_logging
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError


def run(settings: Settings, dataset: str, seed: int, traffic_only: bool) -> None:
    if not traffic_only:
        _show(settings, dataset, seed)
    elif dataset == "game":
        publish_for_ever(connect(settings.connection), settings.input_topic, seed)
    else:
        raise RingfenceError("--traffic-only publishes only the game's traffic")


def _show(settings: Settings, dataset: str, seed: int) -> None:
    limit_threads(settings.threads)
    if "log_level" not in settings.model_fields_set:
        configure_logging("error")
    scenario = SCENARIOS[dataset](np.random.default_rng(seed))
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        changes: dict[str, object] = {"store": folder, "metrics_port": 0}
        changes["database_url"] = SecretStr(f"sqlite:///{folder}/ringfence.db")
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
        Demo(settings.model_copy(update=changes), scenario, seed).run()
