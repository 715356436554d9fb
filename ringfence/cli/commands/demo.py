import numpy as np

from ringfence.demo.run import Demo
from ringfence.demo.sandbox import sandbox
from ringfence.demo.scenarios import SCENARIOS
from ringfence.demo.traffic import publish_for_ever
from ringfence_core.detector.devices import limit_threads
from ringfence_core.kafka import connect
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
    with sandbox(settings) as own:
        Demo(own, SCENARIOS[dataset](np.random.default_rng(seed)), seed).run()
