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


class Decisions:
    """`like` is a verdict with its label, author and note, which each entity gets a copy of."""

    def __init__(self, settings: Settings, database: Database, view: View | None) -> None:
        self._settings, self._database, self._view = settings, database, view

    def on_entities(self, like: Verdict, entities: Sequence[str]) -> Action:
        board = Board(self._database)
        if not like.listed and (unseen := set(entities) - board.known(entities)):
            raise NotFoundError(f"no account is named {min(unseen)!r}")
        chances = {} if like.listed else board.chances(entities)
        given = [replace(like, entity=e, chance=chances.get(e)) for e in dict.fromkeys(entities)]
        return self._save(Action(like.author, like.label), given)

    def for_farm(self, like: Verdict, farm_id: str, left_out: Collection[str]) -> list[Verdict]:
        """The verdicts that `on_farm` would give."""
        members = self._members(farm_id)
        with self._database.reading() as connection:
            histories = verdict_log.histories(connection, members)
        standing = {e: v for e, each in histories.items() if (v := verdict_log.standing(each))}
        return on_members(like, farm_id, members, left_out, standing, self._settings.cleared_since)

    def on_farm(self, like: Verdict, farm_id: str, left_out: Collection[str], seen: str) -> Action:
        """`seen` is the fingerprint of the members that the analyst was shown."""
        if seen != fingerprint(self._members(farm_id)):
            raise ConflictError("the farm's members have changed since you looked")
        given = self.for_farm(like, farm_id, left_out)
        return self._save(Action(like.author, like.label, farm_id), given)

    def undo(self, action_id: int, author: str) -> Action:
        """Give each entity its earlier verdict back, unless it has had a later one."""
        with self._database.reading() as connection:
            given = [
                v for v in verdict_log.of_action(connection, action_id) if v.entity is not None
            ]
            histories = verdict_log.histories(connection, (str(each.entity) for each in given))
        restored = []
        for verdict in given:
            *earlier, last = histories[str(verdict.entity)]
            if last.identity == verdict.identity:
                before = verdict_log.standing(earlier) or Verdict(
                    "undecided", entity=verdict.entity
                )
                restored.append(replace(before, author=author, alert_id=None))
        farm = (given and given[0].farm) or ""
        return self._save(Action(author, "undo", farm, undoes=action_id), restored)

    def _members(self, farm_id: str) -> list[str]:
        if not self._view or not (members := self._view.members(farm_id)):
            raise NotFoundError(f"there is no farm {farm_id!r} now")
        return members

    def _save(self, action: Action, given: Sequence[Verdict]) -> Action:
        if not given:
            raise ConflictError("there is nothing left to change")
        now = now_ms()
        given = [replace(verdict, ts=now) for verdict in given]
        if self._view:
            given = with_examples(given, self._database, self._view.ranking.queue.profiles.layout)
        with self._database.writing() as connection:
            lock(connection, verdicts)
            # The latest verdict counts, also if another machine's clock runs ahead of this one.
            now = max(now, verdict_log.last_time(connection, [str(v.entity) for v in given]) + 1)
            given = [replace(verdict, ts=now) for verdict in given]
            action_id = verdict_log.log_action(connection, action, given, local=True)
            return actions.latest(connection, 1, action_id)[0]
