from collections import deque
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ringfence.cli.authors import user_name
from ringfence.cli.queues import build_queue, is_followed
from ringfence_cases.database.board import Board
from ringfence_cases.database.connection import Database
from ringfence_cases.database.evidence import read_profiles
from ringfence_cases.examples import with_examples
from ringfence_cases.farm_verdicts import on_members
from ringfence_core.clock import now_ms
from ringfence_core.codecs import decoder_for
from ringfence_core.kafka.window import topic_window
from ringfence_core.settings import Settings
from ringfence_core.sources import EventSource
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.lists import sort_list
from ringfence_core.verdicts.standing import given_verdicts, in_force
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Label, Verdict
from ringfence_schemas.text import printable

# A shorter ban list may well hold only strangers. A longer one that does has the wrong ids.
MIN_CHECKED_LIST = 5


def run(
    settings: Settings,
    verdict: Label,
    entities: list[str],
    alerts: list[str],
    farm: str | None,
    left_out: list[str],
    ban_list: Path | None,
    allow_unseen: bool,
    events: Path | None,
    author: str | None,
    note: str | None,
    since: int,
    until: int | None,
    **columns: Any,
) -> None:
    listed = _ban_list(ban_list, settings, columns) if ban_list else []
    has_subjects = bool(entities or listed or alerts or farm)
    if left_out and not farm:
        raise RingfenceError("--except leaves members out of a --farm")
    try:
        period = _period(since, until, has_subjects=has_subjects)
        base = Verdict(verdict, period=period, ts=now_ms(), author=author or user_name(), note=note)
        given = [base] if period else [replace(base, alert_id=alert) for alert in alerts]
        given += [replace(base, entity=entity) for entity in entities]
        sorting = sort_list(listed, verdict, settings, has_broker=not events)
        listed = [*sorting.new, *sorting.lacking_examples]
        given += [replace(base, entity=entity, listed=True) for entity in listed]
    except ValueError as error:
        raise RingfenceError(str(error)) from None

    with Database(settings) as database:
        board = Board(database) if database.exists and not events else None
        if farm:
            given += _on_farm(base, farm, left_out, settings, board, events, columns)
        chances = board.chances(entities) if board else {}
        ledger = VerdictLedger(replace(v, chance=chances.get(str(v.entity))) for v in given)
        ledger = _with_examples(ledger, settings, database if board else None, events, columns)
        unseen = {str(each.entity) for each in ledger if not (each.examples or each.period)}
        _refuse_strangers(unseen.intersection(entities), settings, board, events)
        is_astray = (
            len(listed) >= MIN_CHECKED_LIST
            and unseen.issuperset(listed)
            and len(sorting.new) > len(sorting.repeated)
        )
        if is_astray and not (
            allow_unseen or verdict == "undecided" or (board and board.known(listed))
        ):
            raise RingfenceError(
                f"nothing was recorded, because the list matches nobody: {listed[0]!r} and the"
                " others have no events. Check --entity, or add --allow-unseen"
            )

    # An entity that is listed already is stored again only once its examples are found.
    still_lacking = unseen.intersection(sorting.lacking_examples).difference(entities)
    recorded = [each for each in ledger if str(each.entity) not in still_lacking]
    if recorded and not events:
        Feedback.of(settings).publish(recorded, settings.output_format)
    # The trainer also copies verdicts to the store, but the topic may delete them before it runs.
    if events or ModelStore(settings.store).current():
        VerdictStore(settings.store).add(recorded)
    print(f"Recorded as {verdict}: {len(recorded):,}")
    if unchanged := len(sorting.repeated) - len(sorting.lacking_examples) + len(still_lacking):
        print(f"Already {verdict}, and left as they were: {unchanged:,}")
    if overruled := list(map(printable, sorting.overruled)):
        names = ", ".join(overruled[:10])
        print(f"An analyst has overruled the list on {len(overruled):,}, and that stands: {names}")
    if waiting := [printable(each) for each in listed if each in unseen and verdict != "undecided"]:
        print(f"No events were found yet for {len(waiting):,}: {', '.join(waiting[:10])}")


def _ban_list(path: Path, settings: Settings, columns: dict[str, Any]) -> list[str]:
    # The readers of files take a while to import, and one verdict needs none of them.
    from ringfence.files import Columns
    from ringfence.files.ban_list import read_ban_list

    layout = ModelStore(settings.store).layout()
    return read_ban_list(path, Columns.of(settings, columns), layout.fields if layout else ())


def _events_file(
    path: Path, settings: Settings, columns: dict[str, Any], current: Layout | None
) -> EventSource:
    from ringfence.files import Columns, open_file
    from ringfence.files.table import Table

    source = open_file(path, Columns.of(settings, columns, mark=True))
    if isinstance(source, Table) and not source.names_entities(current):
        raise RingfenceError(f"{source.name} has no entity or id column: name one with --entity")
    return source


def _period(since: int, until: int | None, *, has_subjects: bool) -> tuple[int, int] | None:
    if since or until:
        if has_subjects or not 0 < since < (until or now_ms()):
            raise ValueError("a period takes --since, a later --until, and no entity or alert")
        return since, until or now_ms()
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
    if events:
        farms = {each.id: each.entities for each in build_queue(settings, events, columns).farms()}
        members = list(map(str, farms[farm_id])) if farm_id in farms else None
    else:
        members = board.members_as_shown(farm_id) if board else None
    if members is None or not (members or verdict.label == "undecided"):
        raise RingfenceError(f"there is no farm {farm_id!r}: `ringfence farms` lists them")
    standing, since = (
        in_force(given_verdicts(settings, has_broker=not events), settings),
        settings.cleared_since,
    )
    given = on_members(verdict, farm_id, members, left_out, standing, since)
    if verdict.label != "undecided" and (kept := len(members) - len(given) - len({*left_out})) > 0:
        print(f"Members that keep their earlier verdict: {kept:,}")
    return given


def _with_examples(
    ledger: VerdictLedger,
    settings: Settings,
    database: Database | None,
    events: Path | None,
    columns: dict[str, Any],
) -> VerdictLedger:
    """Examples come from the alerts, or else the database, or else the events themselves."""
    current, source = ModelStore(settings.store).layout(), None
    if events:
        source = _events_file(events, settings, columns, current)
    else:
        feedback = Feedback.of(settings)
        feedback.attach_examples(ledger, _known_until(ledger, database, current))
        if unknown := [each.alert_id for each in ledger.lacking_examples() if each.alert_id]:
            raise RingfenceError(f"{settings.anomalies_topic} has no alert {unknown[0]!r}")
    lacking = ledger.lacking_examples()
    if database and current:
        ledger = VerdictLedger(with_examples(list(ledger), database, current))
        known = Board(database).known([str(each.entity) for each in lacking])
        lacking = [each for each in lacking if str(each.entity) not in known]
        if is_followed(database):
            # The database is up to date, so a list's strangers are not worth a pass over the topic.
            lacking = [each for each in lacking if not each.listed]
    if lacking and not source:
        decoder = decoder_for(settings)
        source = topic_window(feedback.client, settings.input_topic, settings.window, decoder)
        source.skips_replays = True
    if lacking and source and (layout := source.layout(current)):
        deque(ledger.attach_examples_from_events(source.batches(layout), layout), maxlen=0)
    return ledger


def _known_until(ledger: VerdictLedger, database: Database | None, current: Layout | None) -> int:
    """The database holds each of these entities' most unusual events up to this time."""
    entities = {str(each.entity) for each in ledger}
    if not (database and current and entities) or any(each.alert_id for each in ledger):
        return 0
    with database.reading() as connection:
        last_times = read_profiles(connection, current, entities).last_times
    return int(last_times.min()) if len(last_times) == len(entities) else 0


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
