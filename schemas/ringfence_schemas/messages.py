"""Every message that Ringfence reads or writes."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ringfence_schemas.limits import MAX_TEXT_LENGTH, MAX_TIMESTAMP, MAX_WIDTH
from ringfence_schemas.values import Scalar, plain_text

SCHEMA_VERSION = 1

Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Identifier = Text | int
Timestamp = Annotated[int, Meta(ge=0, le=MAX_TIMESTAMP)]
EventTime = Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0)] | Text
"""Epoch seconds, milliseconds, microseconds or nanoseconds, or ISO 8601 text."""
FeatureArray = Annotated[list[float | None], Meta(max_length=MAX_WIDTH)]
FeatureMap = Annotated[dict[str, float | bool | str | None], Meta(max_length=MAX_WIDTH)]
Feature = str | int
"""A feature's name, or its position when the model has no names."""


class Event(Struct, omit_defaults=True):
    """One feature vector. Bin features are little-endian float32, in MessagePack only."""

    features: FeatureArray | FeatureMap | bytes
    id: Identifier | None = None
    entity: Identifier | None = None
    ts: EventTime | None = None


class Block(Struct, omit_defaults=True):
    """Many events in one MessagePack record: rows x width little-endian float32."""

    features: bytes
    ids: list[Identifier | None] | None = None
    entities: list[Identifier | None] | None = None
    ts: list[EventTime | None] | None = None
    names: list[Text] | None = None


class Result(Struct, omit_defaults=True, gc=False):
    """How unusual one event is."""

    id: Identifier
    entity: Identifier
    ts: int
    score: float
    p_value: float
    anomaly: bool
    autoencoder: float | None
    svdd: float | None
    model: str
    replay: bool = False
    codes: list[float] | None = None
    segment: str | None = None
    fields: dict[str, Scalar] | None = None
    """The event's carried fields."""


class ResultBlock(Struct, omit_defaults=True):
    """Many results as columns. `model` and `replay` hold for every row."""

    ids: list[Identifier]
    entities: list[Identifier]
    ts: list[int]
    score: list[float]
    p_value: list[float]
    anomaly: list[bool]
    autoencoder: list[float] | None
    svdd: list[float] | None
    model: str
    replay: bool = False
    codes: list[list[float]] | None = None
    segments: list[str | None] | None = None
    fields: dict[str, list[Scalar]] | None = None

    def results(self) -> list[Result]:
        rows = len(self.ids)
        absent, carried = [None] * rows, self.fields or {}
        fields = [
            dict(zip(carried, row, strict=True)) for row in zip(*carried.values(), strict=True)
        ]
        return list(
            map(
                Result,
                self.ids,
                self.entities,
                self.ts,
                self.score,
                self.p_value,
                self.anomaly,
                self.autoencoder or absent,
                self.svdd or absent,
                [self.model] * rows,
                [self.replay] * rows,
                self.codes or absent,
                self.segments or absent,
                fields or absent,
            )
        )


class Source(Struct, gc=False):
    """Where an event was read. `row` is its place in a block."""

    topic: str
    partition: int
    offset: int
    row: int | None


class Reason(Struct, gc=False):
    """One feature's part in an alert, in the user's units."""

    feature: Feature
    observed: float | str | None
    expected: float | str
    """For a category, these two are text."""
    share: float


class Alert(Result, kw_only=True):
    """A flagged result, with all that an analyst needs once the input topic has forgotten it."""

    alert_id: str
    source: Source
    features: FeatureArray | FeatureMap
    missing: list[Feature]
    alert_rate: float
    drift: bool
    reasons: list[Reason]
    repeats: int = 0
    """The entity's flagged events that a cooldown folded since its last alert."""
    excused: list[Feature] = []
    """The missing features that did not count against it, because most entities lacked them."""


Label = Literal["anomalous", "normal", "undecided", "incident"]


class Verdict(Struct, omit_defaults=True):
    """An analyst's decision on an alert, an entity or a period. The latest on each counts."""

    label: Label
    alert_id: Text | None = None
    entity: Identifier | None = None
    period: tuple[Timestamp, Timestamp] | None = None
    ts: Timestamp | None = None
    examples: list[FeatureArray | FeatureMap] = []
    author: Text | None = None
    note: Text | None = None
    farm: Text | None = None
    """The farm, if this is one member's part of a verdict on a farm."""
    chance: Annotated[float, Meta(gt=0, le=1)] | None = None
    """If the entity was an exploring pick, the probability with which it was drawn."""
    restored_from: Timestamp | None = None
    """If an undo brought this verdict back, the time at which it was first given."""
    listed: bool = False
    """Whether it came in a ban list, so that nobody examined the entity here."""
    replay: bool = False
    """Whether it is on a replayed alert. Then it teaches the model, and decides no live entity."""
    segment: Text | None = None
    """The segment that the examples were sent in."""

    def __post_init__(self) -> None:
        # msgspec checks lengths only when it decodes, and a stored verdict must decode again.
        for field in ("entity", "alert_id", "author", "note", "farm"):
            if len(str(getattr(self, field))) > MAX_TEXT_LENGTH:
                raise ValueError(f"the {field} is over {MAX_TEXT_LENGTH:,} characters long")
        if isinstance(self.entity, str):
            self.entity = plain_text(self.entity)
        if self.period and self.label == "anomalous":
            raise ValueError("a period is an `incident`, or `normal`")
        if self.label == "incident" and not self.period:
            raise ValueError("an incident needs a `period`")

    @property
    def time(self) -> int:
        return self.ts or 0

    @property
    def first_time(self) -> int:
        return self.restored_from or self.time

    def has_expired(self, cleared_since: int) -> bool:
        return self.label == "normal" and not self.period and self.first_time < cleared_since

    @property
    def identity(self) -> str:
        """The same for each copy of a verdict, whether or not it has its examples yet."""
        return f"{self.time} {self.label} {self.subject}"

    @property
    def subject(self) -> str:
        if self.period:
            return f"period {self.period}"
        return alert_subject(self.alert_id) if self.alert_id else entity_subject(self.entity)


CaseState = Literal["open", "closed", "anomalous", "normal"]
CaseKind = Literal["unusual", "farm", "similar", "changed"]


class Case(Struct, gc=False):
    """An entity that an analyst should look at, and why."""

    entity: Identifier
    risk: float
    """From 0 to 1. Higher is worse. It is not a probability."""
    kind: CaseKind
    reason: str
    farm: str | None
    events: int
    last_ts: int
    segment: str | None = None
    chance: float | None = None
    """For an exploring pick, the probability with which it was drawn."""
    fields: dict[str, Scalar] | None = None
    """The carried fields of the entity's last event."""


class CaseChange(Case, kw_only=True):
    """A case was opened or has changed. The latest message on an entity is its present state."""

    state: CaseState
    ts: int
    author: str | None = None
    note: str | None = None


class Farm(Struct):
    """A group of entities that are more alike than people are."""

    id: str
    entities: list[Identifier]
    """The members, with the highest risk first."""
    risk: float
    """The members' mean risk."""
    undecided: int
    shared: dict[Feature, float]
    """The features in which the members are most alike, each with their median value."""
    reason: str


def alert_subject(alert_id: str) -> str:
    return f"alert {alert_id}"


def entity_subject(entity: Identifier | None) -> str:
    return f"entity {entity}"
