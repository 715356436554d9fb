import time
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Any

from ringfence.display import printable
from ringfence.files import Columns, open_file
from ringfence.files.ban_list import read_ban_list
from ringfence.topics import feedback_of
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Label, Verdict
from ringfence_schemas.records import Outgoing
from ringfence_schemas.sources import EventSource
from ringfence_trainer.verdicts import Casebook
from ringfence_trainer.window import TopicWindow
from ringfence_worker.kafka.topics import ensure_topics
from ringfence_worker.settings import Settings
from ringfence_worker.store import Store


def run(
    settings: Settings,
    verdict: Label,
    entities: list[str],
    alerts: list[str],
    ban_list: Path | None,
    events: Path | None,
    since: int,
    until: int | None,
    **columns: Any,
) -> None:
    now = int(1000 * time.time())
    entities = [*entities, *(read_ban_list(ban_list) if ban_list else ())]
    verdicts = [
        *(Verdict(verdict, entity=entity, ts=now) for entity in entities if verdict != "incident"),
        *(Verdict(verdict, alert_id=alert, ts=now) for alert in alerts if verdict != "incident"),
    ]
    if since or until or verdict == "incident":
        if verdict == "anomalous" or entities or alerts or not 0 < since < (until or now):
            raise RingfenceError("a period is an `incident` or `normal`, with --since and --until")
        verdicts = [Verdict(verdict, period=(since, until or now), ts=now)]
    if not verdicts:
        raise RingfenceError("say what the verdict is on: an entity, --alert ID or --from FILE")

    casebook, store = Casebook(), Store(settings.store)
    casebook.add(verdicts)
    if events:
        _illustrate(casebook, open_file(events, Columns(**columns)), store)
    else:
        _publish(casebook, settings, store)
    # The trainer would copy them there too, but the topic may not keep them until it runs.
    if events or store.current():
        store.add_verdicts(list(casebook))
    print(f"Recorded as {verdict}: {len(list(casebook))}. The next refit heeds them.")
    if unseen := [printable(each.entity) for each in casebook.lacking_examples()]:
        print(f"No events were found yet for {len(unseen)}: {', '.join(unseen[:10])}")


def _publish(casebook: Casebook, settings: Settings, store: Store) -> None:
    feedback = feedback_of(settings)
    feedback.illustrate(casebook)
    if unknown := [each.alert_id for each in casebook.lacking_examples() if each.alert_id]:
        raise RingfenceError(f"{settings.anomalies_topic} has no alert {unknown[0]!r}")
    window = TopicWindow(feedback.client, settings.input_topic, settings.window, False)
    _illustrate(casebook, window, store)
    keys = [None if each.entity is None else str(each.entity).encode() for each in casebook]
    values = list(map(settings.output_format.encoder, casebook))
    ensure_topics(feedback.client, [settings.feedback_topic])
    with closing(feedback.client.producer()) as producer:
        producer.send(Outgoing(settings.feedback_topic, keys, values))
        producer.confirm()


def _illustrate(casebook: Casebook, source: EventSource, store: Store) -> None:
    if casebook.lacking_examples() and (layout := source.layout(store.layout())):
        deque(casebook.illustrate_from(source.batches(layout), layout), maxlen=0)
