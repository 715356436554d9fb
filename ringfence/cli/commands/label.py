import getpass
import time
from collections import deque
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ringfence.cli.queues import build_queue
from ringfence.files import Columns, open_file
from ringfence.files.ban_list import read_ban_list
from ringfence.files.table import Table
from ringfence_cases.database.board import Board
from ringfence_cases.database.connection import Database
from ringfence_cases.farm_verdicts import on_members
from ringfence_core.kafka.window import skip_replays, topic_window
from ringfence_core.settings import Settings
from ringfence_core.sources import EventSource
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Label, Verdict
from ringfence_schemas.text import printable


def run(
    settings: Settings,
    verdict: Label,
    entities: list[str],
    alerts: list[str],
    farm: str | None,
    left_out: list[str],
    ban_list: Path | None,
    events: Path | None,
    author: str | None,
    note: str | None,
    since: int,
    until: int | None,
    **columns: Any,
) -> None:
    listed = read_ban_list(ban_list, Columns(**columns)) if ban_list else []
    has_subjects = bool(entities or listed or alerts or farm)
    if left_out and not farm:
        raise RingfenceError("--except leaves members out of a --farm")
    try:
        period = _period(since, until, has_subjects=has_subjects)
        base = Verdict(verdict, period=period, ts=_now(), author=author or _user(), note=note)
        given = [base] if period else [replace(base, alert_id=alert) for alert in alerts]
        given += [replace(base, entity=entity) for entity in (*entities, *listed)]
    except ValueError as error:
        raise RingfenceError(str(error)) from None

    with Database(settings) as database:
        board = Board(database) if database.exists and not events else None
        if farm:
            given += _on_farm(base, farm, left_out, settings, board, events, columns)
        chances = board.chances(entities) if board else {}
        ledger = VerdictLedger(replace(v, chance=chances.get(str(v.entity))) for v in given)
        _attach_examples(ledger, settings, events, columns)
        unseen = {str(each.entity) for each in ledger if not (each.examples or each.period)}
        _refuse_strangers(unseen.intersection(entities), settings, board, events)

    if not events:
        Feedback.of(settings).publish(list(ledger), settings.output_format)
    # The trainer also copies verdicts to the store, but the topic may delete them before it runs.
    if events or ModelStore(settings.store).current():
        VerdictStore(settings.store).add(list(ledger))
    print(f"Recorded as {verdict}: {len(list(ledger)):,}")
    if waiting := [printable(each) for each in listed if each in unseen and verdict != "undecided"]:
        print(f"No events were found yet for {len(waiting):,}: {', '.join(waiting[:10])}")


def _period(since: int, until: int | None, *, has_subjects: bool) -> tuple[int, int] | None:
    if since or until:
        if has_subjects or not 0 < since < (until or _now()):
            raise ValueError("a period takes --since, a later --until, and no entity or alert")
        return since, until or _now()
    if not has_subjects:
        raise ValueError("say what the verdict is on: entities, --farm, --alert, --from or --since")
    return None


def _on_farm(
    verdict: Verdict,
    farm_id: str,
    left_out: list[str],
    settings: Settings,
    board: Board | None,
    events: Path | None,
    columns: dict[str, Any],
) -> list[Verdict]:
    earlier = VerdictLedger(VerdictStore(settings.store).read())
    if events:
        farms = build_queue(settings, events, columns).farms()
        farm = next((each for each in farms if each.id == farm_id), None)
    else:
        farm = board.farm(farm_id) if board else None
        earlier.add(Feedback.of(settings).verdicts())
    if not farm:
        raise RingfenceError(f"there is no farm {farm_id!r}: `ringfence farms` lists them")
    return on_members(verdict, farm, left_out, earlier.on_entities())


def _attach_examples(
    ledger: VerdictLedger, settings: Settings, events: Path | None, columns: dict[str, Any]
) -> None:
    source: EventSource
    if events:
        source = open_file(events, Columns(**columns, mark_row_numbers=True))
        if isinstance(source, Table) and not source.names_entities():
            raise RingfenceError(
                f"{source.name} has no entity or id column: name one with --entity"
            )
    else:
        feedback = Feedback.of(settings)
        feedback.attach_examples(ledger)
        if unknown := [each.alert_id for each in ledger.lacking_examples() if each.alert_id]:
            raise RingfenceError(f"{settings.anomalies_topic} has no alert {unknown[0]!r}")
        source = topic_window(feedback.client, settings.input_topic, settings.window)
        skip_replays(source)
    if ledger.lacking_examples() and (layout := source.layout(ModelStore(settings.store).layout())):
        deque(ledger.attach_examples_from_events(source.batches(layout), layout), maxlen=0)


def _refuse_strangers(
    unseen: set[str], settings: Settings, board: Board | None, events: Path | None
) -> None:
    """A mistyped id would otherwise leave the real account undecided, with no sign of it."""
    if unseen and board:
        unseen -= board.known(unseen)
    if unseen:
        unseen -= {str(each.entity) for each in VerdictStore(settings.store).read()}
    if unseen and not events:
        unseen -= {str(each.entity) for each in Feedback.of(settings).verdicts()}
    if unseen:
        raise RingfenceError(
            f"nothing was recorded, because {min(unseen)!r} has not been seen or judged."
            " Check the id, or give it in a ban list with --from"
        )


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no name.
        return None


def _now() -> int:
    return int(1000 * time.time())
