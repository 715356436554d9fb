"""Runs the real trainer and the real worker over the Kafka protocol, and reports each step."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from ringfence.demo.publishing import publish_blocks, publish_events
from ringfence.demo.scenarios import NORMAL, Scenario
from ringfence.demo.world import Visits
from ringfence.display import describe
from ringfence_core.detector.devices import choose_device
from ringfence_core.kafka import connect
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.kafka.window import topic_window
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Identifier
from ringfence_trainer.fitting import Options
from ringfence_trainer.refit import refit
from ringfence_worker.loop import Worker

# A longer wait allows for a slower machine, but reports a stuck worker later.
PATIENCE_SECONDS = 60


class Demo:
    def __init__(self, settings: Settings, scenario: Scenario, seed: int) -> None:
        self._settings = settings
        self._scenario = scenario
        self._seed = seed
        self._client = connect(settings.connection)

    def run(self) -> None:
        settings, scenario = self._settings, self._scenario
        ensure_topics(self._client, settings.topics)
        _say(f"\n1. Publishing {len(scenario.history):,} events of {scenario.description}.")
        self._publish(publish_blocks, scenario.history)
        _say(f"\n2. Training on that topic. The training traffic held no {scenario.anomalies_are}.")
        self._train()
        live = scenario.live
        hidden = f"{len(set(live.ids[live.kinds != NORMAL]))} {scenario.anomalies_are}"
        _say(f"\n3. Publishing {len(live):,} new events, with {hidden} among them, and scoring.")
        self._publish(publish_events, live)
        self._report(self._serve())

    def _train(self) -> None:
        settings, shape = self._settings, self._scenario.shape
        window = topic_window(self._client, settings.input_topic, settings.window)
        device = choose_device(settings.device)
        options = Options("default", shape, self._seed, settings.alert_rate, device, progress=True)
        refit(window, settings.store, options)
        # The worker's group starts after the history, which the model has already seen.
        with closing(self._client.consumer(settings.input_topic, settings.group_id)) as consumer:
            consumer.commit({partition: held.stop for partition, held in consumer.bounds().items()})

    def _publish(self, publish: Callable[..., None], events: Visits) -> None:
        scenario, topic = self._scenario, self._settings.input_topic
        with closing(self._client.producer()) as producer:
            publish(producer, topic, events, scenario.entity_prefix, scenario.names)

    def _serve(self) -> float:
        """Run a worker until it has caught up. Returns the seconds that it was busy."""
        worker = Worker(self._settings)
        expected = len(self._scenario.live)
        deadline = time.monotonic() + PATIENCE_SECONDS
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(worker.run)
            try:
                while worker.metrics.total("events_total") < expected and not running.done():
                    if time.monotonic() > deadline:
                        raise RingfenceError("the worker did not catch up with the traffic")
                    time.sleep(0.05)
            finally:
                worker.stop()
            running.result()
        return worker.metrics.total("stage_seconds_sum")

    def _report(self, seconds: float) -> None:
        scenario, live = self._scenario, self._scenario.live
        truth = dict(zip(live.entities(scenario.entity_prefix), live.kinds.tolist(), strict=True))
        alerted: dict[str, list[Identifier]] = defaultdict(list)
        _say(f"\n4. The first alert of each kind on `{self._settings.anomalies_topic}`:")
        for alert in Feedback.of(self._settings).alerts():
            kind = truth[str(alert.entity)]
            if not alerted[kind]:
                _say(f"\n{describe(alert)}\n    really: {kind}")
            alerted[kind].append(alert.entity)
        hidden = Counter(kind for kind in truth.values() if kind != NORMAL)
        caught = Counter({kind: len(set(alerted[kind])) for kind in hidden})
        kinds = ", ".join(f"{kind} {caught[kind]}/{hidden[kind]}" for kind in sorted(hidden))
        false_alerts, normal = len(alerted[NORMAL]), int((live.kinds == NORMAL).sum())
        _say(
            f"\n{scenario.anomalies_are.capitalize()} caught: {caught.total()} of {hidden.total()}"
            f" ({kinds})\nFalse alerts: {false_alerts} of {normal:,} normal events"
            f" ({false_alerts / normal:.2%}, for a budget of {self._settings.alert_rate:.2%})"
            f"\nSpeed: {len(live) / seconds:,.0f} events a second"
        )


def _say(text: str) -> None:
    print(text, flush=True)
