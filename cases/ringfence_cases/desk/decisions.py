"""Gives verdicts and undoes them. Each is saved in one transaction, with its webhook message."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ringfence_cases.database import actions, verdict_log
from ringfence_cases.database.actions import Action
from ringfence_cases.database.board import Board
from ringfence_cases.database.connection import Database, lock
from ringfence_cases.database.tables import verdicts
from ringfence_cases.desk import ConflictError, NotFoundError
from ringfence_cases.desk.worklist import View
from ringfence_cases.examples import with_examples
from ringfence_cases.farm_verdicts import fingerprint, on_members
from ringfence_core.clock import now_ms
from ringfence_core.settings import Settings
from ringfence_schemas.messages import Verdict

Histories = dict[str, list[Verdict]]


class Decisions:
    """`template` is a verdict with its label, author and note, which each entity gets a copy of."""

    def __init__(self, settings: Settings, database: Database, view: View | None) -> None:
        self._settings, self._database, self._view = settings, database, view

    def on_entities(self, template: Verdict, entities: Sequence[str]) -> Action:
        board = Board(self._database)
        if not template.listed and (unseen := set(entities) - board.known(entities)):
            raise NotFoundError(f"no account is named {min(unseen)!r}")
        chances = {} if template.listed else board.chances(entities)
        given = [
            replace(template, entity=e, chance=chances.get(e)) for e in dict.fromkeys(entities)
        ]
        return self._save(Action(template.author, template.label), given)

    def for_farm(self, template: Verdict, farm_id: str, left_out: Collection[str]) -> list[Verdict]:
        """The verdicts that `on_farm` would give."""
        return self._for_members(
            template, farm_id, left_out, self._histories(self._members(farm_id))
        )

    def on_farm(
        self, template: Verdict, farm_id: str, left_out: Collection[str], seen: str
    ) -> Action:
        """`seen` is the fingerprint of the members that the analyst was shown."""
        if seen != fingerprint(members := self._members(farm_id)):
            raise ConflictError("the farm's members have changed since you looked")
        histories = self._histories(members)
        given = self._for_members(template, farm_id, left_out, histories)
        return self._save(Action(template.author, template.label, farm_id), given, histories)

    def undo(self, action_id: int, author: str) -> Action:
        """Give each entity its earlier verdict back, unless another has replaced this one."""
        with self._database.reading() as connection:
            given = [
                v for v in verdict_log.of_action(connection, action_id) if v.entity is not None
            ]
        if not given:
            raise NotFoundError(f"the action {action_id} gave no verdict on an account")
        histories, restored = self._histories([str(each.entity) for each in given]), []
        for verdict in given:
            history = histories[str(verdict.entity)]
            if history[-1].first_time == verdict.first_time:
                earlier = [each for each in history if each.time < verdict.time]
                undecided = Verdict("undecided", entity=verdict.entity, author=author)
                before = verdict_log.standing(earlier) or undecided
                restored.append(
                    replace(before, alert_id=None, restored_from=before.first_time or None)
                )
        action = Action(author, "undo", given[0].farm or "", undoes=action_id)
        return self._save(action, restored, histories)

    def _histories(self, entities: Sequence[str]) -> Histories:
        with self._database.reading() as connection:
            return verdict_log.histories(connection, entities)

    def _for_members(
        self, template: Verdict, farm_id: str, left_out: Collection[str], histories: Histories
    ) -> list[Verdict]:
        standing = {e: v for e, each in histories.items() if (v := verdict_log.standing(each))}
        since = self._settings.cleared_since
        return on_members(template, farm_id, self._members(farm_id), left_out, standing, since)

    def _members(self, farm_id: str) -> list[str]:
        if not self._view or not (members := self._view.members(farm_id)):
            raise NotFoundError(f"there is no farm {farm_id!r} now")
        return members

    def _save(
        self, action: Action, given: Sequence[Verdict], basis: Histories | None = None
    ) -> Action:
        """`basis` holds the verdicts that `given` was chosen by. No other may have come since."""
        if not given:
            raise ConflictError("there is nothing left to change")
        now = now_ms()
        given = [replace(verdict, ts=now) for verdict in given]
        if self._view:
            given = with_examples(given, self._database, self._view.ranking.queue.profiles.layout)
        with self._database.writing() as connection:
            lock(connection, verdicts)
            entities = [str(each.entity) for each in given]
            expected = (
                sum(len(basis.get(each, ())) for each in entities) if basis is not None else None
            )
            if expected is not None and verdict_log.counted(connection, entities) != expected:
                raise ConflictError("somebody has just given one of these accounts a verdict")
            # The latest verdict counts, also if another machine's clock runs ahead of this one.
            now = max(now, verdict_log.last_time(connection, entities) + 1)
            given = [replace(verdict, ts=now) for verdict in given]
            action_id = verdict_log.log_action(connection, action, given, local=True)
            return actions.latest(connection, 1, action_id)[0]
