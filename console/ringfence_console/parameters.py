"""The parameters that pages and the API share, with their limits."""

from typing import Annotated, Literal

from fastapi import Depends, Path, Query

from ringfence_cases.desk.worklist import Filters
from ringfence_core.clock import HOUR_MS, now_ms
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.messages import CaseKind

MAX_ID = 2**62

Decision = Literal["anomalous", "normal", "undecided"]
Entity = Annotated[str, Query(max_length=MAX_TEXT_LENGTH)]
RowId = Annotated[int, Path(ge=1, le=MAX_ID)]
Offset = Annotated[int, Query(ge=0, le=MAX_ID)]


class QueueQuery:
    def __init__(
        self,
        kind: Annotated[
            CaseKind | Literal[""], Query(description="Only this kind of reason.")
        ] = "",
        segment: Annotated[str, Query(description="Only this segment.")] = "",
        hours: Annotated[int, Query(ge=0, le=10**6, description="Only if active so recently.")] = 0,
        farm: Annotated[str, Query(description="List this farm's members one by one.")] = "",
    ) -> None:
        self.given = {"kind": kind, "segment": segment, "hours": hours, "farm": farm}
        self.filters = Filters(
            kind or None, segment or None, hours and now_ms() - hours * HOUR_MS, farm or None
        )


Filtered = Annotated[QueueQuery, Depends()]
