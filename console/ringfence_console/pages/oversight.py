"""The pages for watching over the work: the overview, models, deliveries and tokens."""

from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, Form, Request
from fastapi.responses import Response

from ringfence_cases.database import actions, outbox, tallies
from ringfence_cases.desk.deliveries import deliveries, discard
from ringfence_console.access import Admin, Analyst, identify
from ringfence_console.context import ThisConsole
from ringfence_console.parameters import Offset, RowId
from ringfence_console.rendering import page, redirect
from ringfence_core.kafka import KafkaError
from ringfence_core.settings import Role
from ringfence_core.shadow import compare_shadow

WEEKS, PAGE_ACTIONS = 12, 50

router = APIRouter(dependencies=[Depends(identify)])


@router.get("/overview")
def overview(request: Request, console: ThisConsole, up_to: Offset = 0) -> Response:
    with console.database.reading() as connection:
        weeks = tallies.weeks(connection, WEEKS)
        found = actions.latest(connection, PAGE_ACTIONS + 1, up_to or None)
    while len(weeks) > 1 and not (weeks[-1].cases or weeks[-1].verdicts):
        weeks.pop()
    older = found.pop().id if len(found) > PAGE_ACTIONS else None
    return page(request, "overview", weeks=weeks, actions=found, older=older)


@router.get("/models")
def models(request: Request, console: ThisConsole) -> Response:
    fleet, shadow, fault = console.models.fleet(), None, None
    try:
        shadow = compare_shadow(console.settings)
    except KafkaError as error:
        fault = str(error)
    return page(request, "models", fleet=fleet, shadow=shadow, shadow_fault=fault)


@router.post("/models/{version}/shadow")
def start_trial(console: ThisConsole, user: Admin, version: str) -> Response:
    return redirect("/models", done=console.models.start_trial(version, user.name).id)


@router.post("/models/end-trial")
def end_trial(console: ThisConsole, user: Admin) -> Response:
    return redirect("/models", done=console.models.end_trial(user.name).id)


@router.post("/models/{version}/promote")
def promote(console: ThisConsole, user: Admin, version: str) -> Response:
    return redirect("/models", done=console.models.promote(version, user.name).id)


@router.post("/models/{version}/rollback")
def roll_back(console: ThisConsole, user: Admin, version: str) -> Response:
    return redirect("/models", done=console.models.roll_back(version, user.name).id)


@router.get("/deliveries")
def waiting_deliveries(request: Request, console: ThisConsole) -> Response:
    url = console.settings.webhook_url
    # The rest of the address may hold a secret.
    host = urlsplit(url.get_secret_value()).hostname if url else None
    return page(request, "deliveries", deliveries=deliveries(console.database), host=host)


@router.post("/deliveries/retry")
def retry(console: ThisConsole, _: Analyst) -> Response:
    with console.database.writing() as connection:
        outbox.retry_now(connection)
    return redirect("/deliveries")


@router.post("/deliveries/{delivery_id}/discard")
def give_up(console: ThisConsole, user: Admin, delivery_id: RowId) -> Response:
    discard(console.database, delivery_id, user.name)
    return redirect("/deliveries")


@router.get("/tokens")
def tokens(request: Request, console: ThisConsole, _: Admin) -> Response:
    return page(request, "tokens", tokens=console.keys.tokens(), secret=None)


@router.post("/tokens")
def make_token(
    request: Request,
    console: ThisConsole,
    user: Admin,
    name: Annotated[str, Form(min_length=1, max_length=100)],
    role: Annotated[Role, Form()],
) -> Response:
    secret = console.keys.make_token(name, role, user.name)
    return page(request, "tokens", tokens=console.keys.tokens(), secret=secret)


@router.post("/tokens/{token_id}/revoke")
def revoke_token(console: ThisConsole, user: Admin, token_id: str) -> Response:
    console.keys.revoke_token(token_id, user.name)
    return redirect("/tokens")
