"""The JSON API. It does all that the pages do."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response
from pydantic import BaseModel, ConfigDict, Field

from ringfence_cases.database import actions, outbox, tallies
from ringfence_cases.database.actions import Action
from ringfence_cases.database.credentials import Credential
from ringfence_cases.database.tallies import Tally
from ringfence_cases.desk import NotFoundError, dossiers
from ringfence_cases.desk.deliveries import Deliveries, deliveries, discard
from ringfence_cases.desk.dossiers import Account, FarmDossier, Found
from ringfence_cases.desk.models import Fleet
from ringfence_cases.desk.worklist import Item
from ringfence_cases.forgetting import forget
from ringfence_console.access import Admin, Analyst, Viewer, claim_of, identify
from ringfence_console.context import ThisConsole
from ringfence_console.openapi import returns
from ringfence_console.parameters import MAX_ID, Decision, Entity, Filtered, Offset, RowId
from ringfence_core.appeal import Appeal
from ringfence_core.settings import Role
from ringfence_core.shadow import ShadowComparison, compare_shadow
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.messages import Verdict

MAX_ENTITIES = 10_000

router = APIRouter(prefix="/api", dependencies=[Depends(identify)])
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Body(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True
    )


class OnEntities(Body):
    label: Decision
    entities: list[Annotated[Text, Field(min_length=1)]] = Field(
        min_length=1, max_length=MAX_ENTITIES
    )
    note: Text | None = None
    listed: bool = False
    """Set this for a ban list, which may name entities that were never seen."""


class OnFarm(Body):
    label: Decision
    fingerprint: str = ""
    """The farm's `fingerprint`. If its members have changed since, the answer is 409."""
    left_out: list[Text] = Field([], max_length=MAX_ENTITIES)
    note: Text | None = None
    dry_run: bool = False
    """Only count the members that would get the verdict."""


class ToVersion(Body):
    version: Text | None = None


class NewToken(Body):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    role: Role


def _json(value: Any) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


@router.get("/cases", responses=returns(list[Item]))
def cases(
    console: ThisConsole, user: Viewer, query: Filtered, limit: Limit = 50, offset: Offset = 0
) -> Response:
    """The queue. A case that has `members` stands for their farm."""
    return _json(console.worklist.items(query.filters, offset, limit, user.digest))


@router.post("/cases/next", responses=returns(Item | None))
def next_case(console: ThisConsole, user: Analyst, query: Filtered, skip: bool = False) -> Response:
    """Claim the first case that nobody else has. `skip` passes over your last one."""
    return _json(console.worklist.hand_out(query.filters, claim_of(user), skip=skip))


@router.get("/search", responses=returns(Found))
def search(console: ThisConsole, q: Entity) -> Response:
    """Look up an entity, an alert id or a farm id."""
    return _json(dossiers.search(console.database, console.worklist.view(), q))


@router.get("/account", responses=returns(Account))
def account(console: ThisConsole, entity: Entity) -> Response:
    """An account's reason, features, days, alerts, similar accounts and verdicts."""
    return _json(dossiers.account(console.database, console.worklist.view(), entity))


@router.delete("/account")
def erase_account(console: ThisConsole, user: Admin, entity: Entity) -> dict[str, bool]:
    """Erase an entity from the database and from the store's verdicts."""
    return {"was_known": forget(entity, console.verdict_store, console.database, user.name)}


@router.post("/verdicts", responses=returns(Action))
def give_verdict(console: ThisConsole, user: Analyst, body: OnEntities) -> Response:
    """Give entities a verdict. Once this has answered, the verdict is saved."""
    template = Verdict(body.label, author=user.name, note=body.note, listed=body.listed)
    return _json(console.decisions().on_entities(template, body.entities))


@router.get("/farms", responses=returns(list[dossiers.FarmSummary]))
def farms(console: ThisConsole, limit: Limit = 50, offset: Offset = 0) -> Response:
    """The farms, riskiest first, and those with no undecided member last."""
    return _json(dossiers.farms(console.worklist.view(), offset, limit))


@router.get("/farms/{farm_id}", responses=returns(FarmDossier))
def farm(console: ThisConsole, farm_id: str) -> Response:
    """A farm's members, what they share, and a sample to check."""
    return _json(dossiers.farm(console.worklist.view(), farm_id))


@router.post("/farms/{farm_id}/verdicts", responses=returns(Action))
def give_farm_verdict(console: ThisConsole, user: Analyst, farm_id: str, body: OnFarm) -> Response:
    """Give a farm's members a verdict. Those that were judged on their own keep theirs."""
    template, decisions = Verdict(body.label, author=user.name, note=body.note), console.decisions()
    if body.dry_run:
        count = len(decisions.for_farm(template, farm_id, body.left_out))
        return _json(Action(user.name, body.label, farm_id, count))
    return _json(decisions.on_farm(template, farm_id, body.left_out, body.fingerprint))


@router.get("/actions", responses=returns(list[Action]))
def who_did_what(
    console: ThisConsole,
    limit: Limit = 50,
    up_to: Annotated[int | None, Query(ge=0, le=MAX_ID)] = None,
) -> Response:
    """The list of who did what, newest first, from the id `up_to` down."""
    with console.database.reading() as connection:
        return _json(actions.latest(connection, limit, up_to))


@router.post("/actions/{action_id}/undo", responses=returns(Action))
def undo(console: ThisConsole, user: Analyst, action_id: RowId) -> Response:
    """Give each entity of a verdict its earlier one back, unless it has had a later one."""
    return _json(console.decisions().undo(action_id, user.name))


@router.get("/alerts/{alert_id}/appeal", responses=returns(Appeal))
def appeal(console: ThisConsole, alert_id: str) -> Response:
    """Score an alert again, with the model that raised it."""
    return _json(console.models.appeal(alert_id))


@router.get("/weeks", responses=returns(list[Tally]))
def weeks(console: ThisConsole, count: Annotated[int, Query(ge=1, le=104)] = 12) -> Response:
    """Cases, verdicts, precision, bans and reversals by week, newest first."""
    with console.database.reading() as connection:
        return _json(tallies.weeks(connection, count))


@router.get("/models", responses=returns(Fleet))
def models(console: ThisConsole) -> Response:
    """The versions with the gate's findings, the last refit, and drift."""
    return _json(console.models.fleet())


@router.get("/models/shadow", responses=returns(ShadowComparison))
def shadow(console: ThisConsole) -> Response:
    """Compare the shadow model with the live one."""
    if not (comparison := compare_shadow(console.settings)):
        raise NotFoundError("no version is in the shadow")
    return _json(comparison)


@router.post("/models/{version}/shadow", responses=returns(Action))
def start_trial(console: ThisConsole, user: Admin, version: str) -> Response:
    """Have the workers score with a version too, and publish none of its results."""
    return _json(console.models.start_trial(version, user.name))


@router.delete("/models/shadow", responses=returns(Action))
def end_trial(console: ThisConsole, user: Admin) -> Response:
    """Take the shadow model away."""
    return _json(console.models.end_trial(user.name))


@router.post("/models/{version}/promote", responses=returns(Action))
def promote(console: ThisConsole, user: Admin, version: str) -> Response:
    """Make a version the current one."""
    return _json(console.models.promote(version, user.name))


@router.post("/models/rollback", responses=returns(Action))
def roll_back(console: ThisConsole, user: Admin, body: ToVersion) -> Response:
    """Serve a version, by default the previous one, and hold it until another is promoted."""
    return _json(console.models.roll_back(body.version, user.name))


@router.get("/deliveries", responses=returns(Deliveries))
def waiting_deliveries(console: ThisConsole) -> Response:
    """How many webhook messages wait, and the first of those that have failed."""
    return _json(deliveries(console.database))


@router.post("/deliveries/retry", status_code=204)
def retry_deliveries(console: ThisConsole, _: Analyst) -> None:
    """Try the failed messages again now."""
    with console.database.writing() as connection:
        outbox.retry_now(connection)


@router.delete("/deliveries/{delivery_id}", status_code=204)
def discard_delivery(console: ThisConsole, user: Admin, delivery_id: RowId) -> None:
    """Give up on a message, which lets the later ones on its entity through."""
    discard(console.database, delivery_id, user.name)


@router.get("/tokens", responses=returns(list[Credential]))
def tokens(console: ThisConsole, _: Admin) -> Response:
    """The programs' tokens, without their secrets."""
    return _json(console.keys.tokens())


@router.post("/tokens")
def make_token(console: ThisConsole, user: Admin, body: NewToken) -> dict[str, str]:
    """Make a token for a program. Its secret is shown only this once."""
    return {"token": console.keys.make_token(body.name, body.role, user.name)}


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(console: ThisConsole, user: Admin, token_id: str) -> None:
    """Revoke a token, at once."""
    console.keys.revoke_token(token_id, user.name)


@router.get("/status")
def status(console: ThisConsole) -> dict[str, Any]:
    """How many entities are ranked, and what is failing."""
    ranking = console.service.ranker.ranking
    entities = len(ranking.queue.profiles) if ranking else 0
    return {"entities": entities, "faults": console.service.faults()}


@router.get("/openapi.json")
def document(request: Request) -> Response:
    """This document."""
    return _json(request.app.openapi())
