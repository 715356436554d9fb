"""Runs the real trainer and the real worker over the Kafka protocol, and reports each step."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

from ringfence.demo.publishing import publish_blocks, publish_events
from ringfence.demo.scenarios import FARM_ACCOUNTS, FARM_KIND, NORMAL, Scenario
from ringfence.demo.world import Visits
from ringfence.display import describe
from ringfence_cases.database.connection import Database
from ringfence_cases.farm_verdicts import on_members
from ringfence_cases.service import live_queue
from ringfence_core.clock import now_ms
from ringfence_core.detector.devices import choose_device
from ringfence_core.kafka import connect
from ringfence_core.kafka.interface import Bookmark
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.kafka.window import topic_window
from ringfence_core.settings import Settings
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.feedback import Feedback
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Identifier, Verdict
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
        self._step_numbers = count(1)
        self._client = connect(settings.connection)

    def run(self) -> None:
        settings, scenario = self._settings, self._scenario
        ensure_topics(self._client, settings.topics)
        self._step(f"Publishing {len(scenario.history):,} events of {scenario.description}.")
        self._publish(publish_blocks, scenario.history)
        hides = (
            f"A farm of {FARM_ACCOUNTS} bots hides in it" if scenario.farm else "It is all normal"
        )
        self._step(f"Training on that topic. {hides}.")
        self._train()
        if scenario.farm:
            self._ban_farm()
        self._skip_history()
        live = scenario.live
        hidden = f"{len(set(live.ids[live.kinds != NORMAL]))} {scenario.anomalies_are}"
        self._step(f"Publishing {len(live):,} new events, with {hidden} among them, and scoring.")
        self._publish(publish_events, live)
        self._report(self._serve())

    def _step(self, text: str) -> None:
        _say(f"\n{next(self._step_numbers)}. {text}")

    def _train(self) -> None:
        settings, shape = self._settings, self._scenario.shape
        window = topic_window(self._client, settings.input_topic, settings.window, Decoder())
        device = choose_device(settings.device)
        options = Options("default", shape, self._seed, settings.alert_rate, device, progress=True)
        refit(window, settings.store, options, Feedback.of(settings))

    def _skip_history(self) -> None:
        """The worker's group starts after the history, which the model has already seen."""
        settings = self._settings
        with closing(self._client.consumer(settings.input_topic, settings.group_id)) as consumer:
            consumer.commit({p: Bookmark(held.stop) for p, held in consumer.bounds().items()})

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
        self._step(f"The first alert of each kind on `{self._settings.anomalies_topic}`:")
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

    def _ban_farm(self) -> None:
        settings, scenario = self._settings, self._scenario
        self._step("Ranking accounts, with no labels, as `ringfence farms` does.")
        with Database(settings) as database:
            farms = live_queue(settings, database).farms()
        if not farms:
            _say("No farm was found.")
            return
        farm, history = farms[0], scenario.history
        bots = set(history[history.kinds == FARM_KIND].entities(scenario.entity_prefix))
        _say(f"\n{farm.id}  {len(farm.entities)} accounts\n    {farm.reason}")
        _say(f"    really: {len(bots & set(farm.entities))} of the {len(bots)} {FARM_KIND}s")

        def flagged() -> str:
            scores, live = (
                ModelStore(settings.store).load().score(scenario.live.features),
                scenario.live,
            )
            return (
                f"{scores.anomaly[live.kinds == FARM_KIND].mean():.0%} of new {FARM_KIND}s' events"
            )

        _say(f"\nThe model has learned the farm as normal: it flags {flagged()}.")
        self._step("Giving one verdict on that farm, and training again.")
        verdict = Verdict("anomalous", ts=now_ms())
        Feedback.of(settings).publish(
            on_members(verdict, farm.id, [*map(str, farm.entities)], (), {}, 0),
            settings.output_format,
        )
        self._train()
        _say(f"Now it flags {flagged()}.")


def _say(text: str) -> None:
    print(text, flush=True)
