"""Gives verdicts their examples from the database, which outlasts the topics."""

from collections.abc import Sequence

from msgspec.structs import replace

from ringfence_cases.database.connection import Database
from ringfence_cases.database.evidence import read_profiles
from ringfence_cases.database.history import histories
from ringfence_core.verdicts.ledger import EXAMPLES_PER_VERDICT
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Verdict
from ringfence_schemas.rows import as_features


def with_examples(verdicts: Sequence[Verdict], database: Database, layout: Layout) -> list[Verdict]:
    """A verdict that has none gets the most unusual event of each of the entity's last days.

    A cleared entity's recent mean is added too, as the behaviour that it was cleared for, unless
    it has played on since.
    """
    judged = [v for v in verdicts if v.label in ("anomalous", "normal") and v.entity is not None]
    with database.reading() as connection:
        profiles = read_profiles(connection, layout, {str(each.entity) for each in judged})
        days = histories(connection, {str(each.entity) for each in judged if not each.examples})
    numbers = {entity: number for number, entity in enumerate(profiles.entities)}

    def completed(verdict: Verdict) -> Verdict:
        number = numbers.get(str(verdict.entity))
        if number is None or verdict.label == "undecided" or verdict.period:
            return verdict
        if profiles.last_times[number] > verdict.time and verdict.label == "normal":
            return verdict
        last_days = days.get(str(verdict.entity), [])[-EXAMPLES_PER_VERDICT:]
        examples = verdict.examples or [day.worst_event for day in last_days]
        mean = as_features(profiles.recent.mean[number, :-1], layout)
        if not examples or (verdict.label == "normal" and mean not in examples):
            examples = [*examples, mean]
        return replace(
            verdict, examples=examples, segment=verdict.segment or profiles.context(number).segment
        )

    return list(map(completed, verdicts))
