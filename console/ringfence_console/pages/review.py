"""The analyst's pages: the queue, accounts, farms and appeals."""

import csv
import io
import math
from typing import Annotated, Literal
from urllib.parse import unquote

from fastapi import APIRouter, BackgroundTasks, Depends, Form, Request
from fastapi.responses import Response

from ringfence_cases.database.board import HEAD_CASES
from ringfence_cases.database.credentials import Credential
from ringfence_cases.desk import dossiers
from ringfence_cases.desk.worklist import Item
from ringfence_cases.forgetting import forget
from ringfence_console.access import Admin, Analyst, Viewer, claim_of, identify, may
from ringfence_console.context import Console, ThisConsole
from ringfence_console.parameters import Decision, Entity, Filtered, Offset, QueueQuery, RowId
from ringfence_console.rendering import link, page, redirect
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.messages import Verdict
from ringfence_schemas.text import spreadsheet_text

PAGE_ROWS = 50

router = APIRouter(dependencies=[Depends(identify)])
Label = Annotated[Decision, Form()]
Note = Annotated[str, Form(max_length=MAX_TEXT_LENGTH)]
Quoted = Annotated[list[str], Form(default_factory=list)]


@router.get("/")
def queue(
    request: Request, console: ThisConsole, user: Viewer, query: Filtered, offset: Offset = 0
) -> Response:
    items = console.worklist.items(query.filters, offset, PAGE_ROWS + 1, user.digest)
    ranking = console.service.ranker.ranking
    return page(
        request,
        "queue",
        items=[(item, _address(item, query)) for item in items[:PAGE_ROWS]],
        offset=offset,
        next_offset=offset + PAGE_ROWS if len(items) > PAGE_ROWS else None,
        query=query.given,
        segments=sorted({c.segment for c in ranking.head if c.segment}) if ranking else [],
        entities=len(ranking.queue.profiles) if ranking else 0,
    )


@router.get("/cases.csv")
def export(console: ThisConsole, user: Viewer, query: Filtered) -> Response:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["entity", "risk", "reason", "farm", "events", "accounts"])
    for item in console.worklist.items(query.filters, 0, HEAD_CASES, user.digest):
        entity, reason = map(spreadsheet_text, (str(item.entity), item.reason))
        writer.writerow([entity, item.risk, reason, item.farm, item.events, item.undecided])
    headers = {"Content-Disposition": "attachment; filename=cases.csv"}
    return Response(text.getvalue(), headers=headers, media_type="text/csv")


@router.post("/next")
def next_case(console: ThisConsole, user: Analyst, query: Filtered, skip: bool = False) -> Response:
    return _to_next(console, user, query, skip=skip)


@router.get("/search")
def search(request: Request, console: ThisConsole, q: Entity = "") -> Response:
    found = dossiers.search(console.database, console.worklist.view(), q)
    if found.farm:
        return redirect(f"/farms/{found.farm}")
    if found.entity is not None:
        return redirect("/account", entity=found.entity, alert=found.alert and found.alert.alert_id)
    return page(request, "search", status=404, text=q)


@router.get("/account")
def account(
    request: Request,
    console: ThisConsole,
    user: Viewer,
    query: Filtered,
    later: BackgroundTasks,
    entity: Entity = "",
    alert: str = "",
) -> Response:
    found = dossiers.account(console.database, console.worklist.view(), entity, alert)
    farm_id = found.case.farm if found.case else None
    claimed_by = _opened(console, user, later, entity, farm_id) if found.is_waiting else None
    return page(
        request,
        "account",
        account=found,
        claimed_by=claimed_by,
        query=query.given,
        sought=alert,
        threshold=-math.log10(console.settings.alert_rate),
    )


@router.post("/account/verdict")
def verdict(
    console: ThisConsole,
    user: Analyst,
    query: Filtered,
    label: Label,
    entity: Entity = "",
    then: Literal["next", "queue", "stay"] = "next",
    note: Note = "",
    offset: Offset = 0,
) -> Response:
    template = Verdict(label, author=user.name, note=note.strip() or None)
    done = console.decisions().on_entities(template, [entity]).id
    if then == "next":
        return _to_next(console, user, query, done=done)
    path, own = ("/", {}) if then == "queue" else ("/account", {"entity": entity})
    return redirect(path, **own, **query.given, offset=offset, done=done)


@router.post("/account/forget")
def erase(request: Request, console: ThisConsole, user: Admin, entity: Entity = "") -> Response:
    forget(entity, console.verdict_store, console.database, user.name)
    return page(request, "erased")


@router.post("/actions/{action_id}/undo")
def undo(console: ThisConsole, user: Analyst, query: Filtered, action_id: RowId) -> Response:
    done, view = console.decisions().undo(action_id, user.name), console.worklist.view()
    if done.detail and view and view.members(done.detail):
        return redirect(f"/farms/{done.detail}", **query.given, done=done.id)
    if done.entity is not None:
        return redirect("/account", entity=done.entity, **query.given, done=done.id)
    return redirect("/", **query.given, done=done.id)


@router.get("/alerts/{alert_id}/appeal")
def appeal(request: Request, console: ThisConsole, alert_id: str) -> Response:
    return page(request, "appeal", appeal=console.models.appeal(alert_id))


@router.get("/farms")
def farms(request: Request, console: ThisConsole, offset: Offset = 0) -> Response:
    found = dossiers.farms(console.worklist.view(), offset, PAGE_ROWS + 1)
    more = offset + PAGE_ROWS if len(found) > PAGE_ROWS else None
    return page(request, "farms", farms=found[:PAGE_ROWS], next_offset=more)


@router.get("/farms/{farm_id}")
def farm(
    request: Request,
    console: ThisConsole,
    user: Viewer,
    query: Filtered,
    later: BackgroundTasks,
    farm_id: str,
) -> Response:
    found = dossiers.farm(console.worklist.view(), farm_id)
    is_case = "undecided" in found.verdicts
    claimed_by = _opened(console, user, later, farm_id, farm_id) if is_case else None
    return page(request, "farm", farm=found, claimed_by=claimed_by, query=query.given)


@router.post("/farms/{farm_id}/count")
def count_farm(
    request: Request,
    console: ThisConsole,
    user: Analyst,
    query: Filtered,
    farm_id: str,
    label: Label,
    left_out: Quoted,
    typed: Annotated[str, Form()] = "",
    note: Note = "",
) -> Response:
    names = sorted({*map(unquote, left_out), *filter(None, map(str.strip, typed.splitlines()))})
    found = dossiers.farm(console.worklist.view(), farm_id)
    count = len(console.decisions().for_farm(Verdict(label, author=user.name), farm_id, names))
    facts = {"label": label, "note": note, "left_out": names, "count": count}
    return page(request, "confirm", farm=found, query=query.given, **facts)  # type: ignore[arg-type]


@router.post("/farms/{farm_id}/verdict")
def farm_verdict(
    console: ThisConsole,
    user: Analyst,
    query: Filtered,
    farm_id: str,
    label: Label,
    left_out: Quoted,
    fingerprint: Annotated[str, Form()],
    note: Note = "",
) -> Response:
    template = Verdict(label, author=user.name, note=note.strip() or None)
    done = console.decisions().on_farm(template, farm_id, [*map(unquote, left_out)], fingerprint).id
    if label == "undecided":
        return redirect(f"/farms/{farm_id}", **query.given, done=done)
    return _to_next(console, user, query, done=done, skip=bool(left_out))


def _opened(
    console: Console, user: Credential, later: BackgroundTasks, name: str, farm_id: str | None
) -> str | None:
    """Claim a case once its page is sent. Returns the name of whoever has it instead."""
    other = console.worklist.held_by(farm_id or name, user.digest)
    if not other and may(user, "analyst"):
        later.add_task(console.worklist.claim, name, farm_id, claim_of(user))
    return other


def _to_next(
    console: Console, user: Credential, query: QueueQuery, *, skip: bool = False, done: int = 0
) -> Response:
    item = console.worklist.hand_out(query.filters, claim_of(user), skip=skip)
    return redirect(_address(item, query, done) if item else link("/", **query.given, done=done))


def _address(item: Item, query: QueueQuery, done: int = 0) -> str:
    if item.members:
        return link(f"/farms/{item.farm}", **query.given, done=done)
    return link("/account", entity=item.entity, **query.given, done=done)
