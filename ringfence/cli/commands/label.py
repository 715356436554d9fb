import time
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Any

from ringfence.files import Columns, open_file
from ringfence.files.ban_list import read_ban_list
from ringfence.files.table import Table
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.kafka.window import skip_replays, topic_window
from ringfence_core.settings import Settings
from ringfence_core.sources import EventSource
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Label, Verdict
from ringfence_schemas.records import Outgoing
from ringfence_schemas.text import printable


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
    listed = read_ban_list(ban_list, Columns(**columns)) if ban_list else []
    ledger, store = VerdictLedger(), ModelStore(settings.store)
    try:
        ledger.add(_verdicts(verdict, [*entities, *listed], alerts, since, until))
    except ValueError as error:
        raise RingfenceError(str(error)) from None
    if events:
        file = open_file(events, Columns(**columns, mark_row_numbers=True))
        if isinstance(file, Table) and not file.names_entities():
            raise RingfenceError(f"{file.name} has no entity or id column: name one with --entity")
        _attach_examples(ledger, file, store)
    else:
        _publish(ledger, settings, store)
    # The trainer also copies verdicts to the store, but the topic may delete them before it runs.
    if events or store.current():
        VerdictStore(settings.store).add(list(ledger))
    print(f"Recorded as {verdict}: {len(list(ledger))}. The next refit heeds them.")
    if unseen := [printable(each.entity) for each in ledger.lacking_examples()]:
        print(f"No events were found yet for {len(unseen)}: {', '.join(unseen[:10])}")


def _verdicts(
    label: Label, entities: list[str], alerts: list[str], since: int, until: int | None
) -> list[Verdict]:
    now = int(1000 * time.time())
    if since or until:
        if entities or alerts or not 0 < since < (until or now):
            raise ValueError("a period takes --since, a later --until, and no entity or alert")
        return [Verdict(label, period=(since, until or now), ts=now)]
    if not (entities or alerts):
        raise ValueError("say what the verdict is on: entities, --alert, --from or --since")
    on_entities = [Verdict(label, entity=entity, ts=now) for entity in entities]
    return on_entities + [Verdict(label, alert_id=alert, ts=now) for alert in alerts]


def _publish(ledger: VerdictLedger, settings: Settings, store: ModelStore) -> None:
    feedback = Feedback.of(settings)
    feedback.attach_examples(ledger)
    if unknown := [each.alert_id for each in ledger.lacking_examples() if each.alert_id]:
        raise RingfenceError(f"{settings.anomalies_topic} has no alert {unknown[0]!r}")
    window = topic_window(feedback.client, settings.input_topic, settings.window)
    skip_replays(window)
    _attach_examples(ledger, window, store)
    keys = [None if each.entity is None else str(each.entity).encode() for each in ledger]
    values = list(map(settings.output_format.encoder, ledger))
    ensure_topics(feedback.client, [settings.feedback_topic])
    with closing(feedback.client.producer()) as producer:
        producer.send(Outgoing(settings.feedback_topic, keys, values))
        producer.confirm()


def _attach_examples(ledger: VerdictLedger, source: EventSource, store: ModelStore) -> None:
    if ledger.lacking_examples() and (layout := source.layout(store.layout())):
        deque(ledger.attach_examples_from_events(source.batches(layout), layout), maxlen=0)
