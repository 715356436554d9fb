"""The real trainer and the real worker, over the Kafka protocol, with a commentary."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from ringfence.demo.scenarios import Scenario
from ringfence.display import describe
from ringfence_core.detector.devices import choose_device
from ringfence_core.kafka import connect
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.kafka.window import topic_window
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_schemas import encode_event
from ringfence_schemas.batch import Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Outgoing
from ringfence_trainer.fitting import Options
from ringfence_trainer.refit import refit
from ringfence_worker.loop import Worker

NORMAL = "normal"
PATIENCE_SECONDS = 60


class Demo:
    def __init__(self, settings: Settings, scenario: Scenario, seed: int) -> None:
        self._settings = settings
        self._scenario = scenario
        self._seed = seed
        self._client = connect(settings.connection)
        self._published = 0

    def run(self) -> None:
        ensure_topics(self._client, self._settings.topics)
        self._train()
        truth = self._publish_live_traffic()
        seconds = self._serve()
        self._report(truth, seconds)

    def _train(self) -> None:
        settings, scenario = self._settings, self._scenario
        _say(f"\n1. Publishing {len(scenario.history):,} events of {scenario.description}.")
        self._publish(scenario.history)
        _say(f"\n2. Training on that topic. The training traffic held no {scenario.culprits}.")
        window = topic_window(self._client, settings.input_topic, settings.window)
        device = choose_device(settings.device)
        options = Options("default", scenario.shape, self._seed, settings.alert_rate, device, True)
        refit(window, settings.store, options)
        # The worker's group starts after the history, which the model has already seen.
        with closing(self._client.consumer(settings.input_topic, settings.group_id)) as consumer:
            consumer.commit({partition: held.stop for partition, held in consumer.bounds().items()})

    def _publish_live_traffic(self) -> dict[str, str]:
        """Returns what each entity really is, which the worker is never told."""
        groups = {NORMAL: self._scenario.normal, **self._scenario.anomalies}
        kinds = np.repeat(list(groups), list(map(len, groups.values())))
        order = np.random.default_rng(self._seed).permutation(len(kinds))
        hidden = f"{(kinds != NORMAL).sum()} {self._scenario.culprits}"
        _say(f"\n3. Publishing {len(kinds):,} new events, with {hidden} among them, and scoring.")
        entities = self._publish(np.concatenate(list(groups.values()))[order])
        return dict(zip(entities, kinds[order].tolist(), strict=True))

    def _publish(self, rows: Matrix) -> Sequence[str]:
        names, first = self._scenario.names, self._published
        self._published += len(rows)
        entities = [f"{self._scenario.entity}-{n}" for n in range(first, self._published)]
        events = [
            encode_event(
                dict(zip(names, row.tolist(), strict=True)) if names else row, entity=entity
            )
            for row, entity in zip(rows, entities, strict=True)
        ]
        keys = [entity.encode() for entity in entities]
        with closing(self._client.producer()) as producer:
            producer.send(Outgoing(self._settings.input_topic, keys, events))
            producer.confirm()
        return entities

    def _serve(self) -> float:
        """Run a worker until it has caught up. Returns the seconds that it was busy."""
        worker = Worker(self._settings)
        expected = self._published - len(self._scenario.history)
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

    def _report(self, truth: dict[str, str], seconds: float) -> None:
        scenario, caught = self._scenario, Counter[str]()
        _say(f"\n4. The first alert of each kind on `{self._settings.anomalies_topic}`:")
        for alert in Feedback.of(self._settings).alerts():
            kind = truth[str(alert.entity)]
            caught[kind] += 1
            if caught[kind] == 1:
                _say(f"\n{describe(alert)}\n    really: {kind}")
        false_alerts, normal = caught.pop(NORMAL, 0), len(scenario.normal)
        kinds = ", ".join(f"{k} {caught[k]}/{len(rows)}" for k, rows in scenario.anomalies.items())
        _say(
            f"\n{scenario.culprits.capitalize()} caught: {caught.total()} of {len(truth) - normal}"
            f" ({kinds})\nFalse alerts: {false_alerts} of {normal:,} normal events"
            f" ({false_alerts / normal:.2%}, for a budget of {self._settings.alert_rate:.2%})"
            f"\nSpeed: {len(truth) / seconds:,.0f} events a second"
        )


def _say(text: str) -> None:
    print(text, flush=True)
