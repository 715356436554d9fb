"""The errors that users see."""

from enum import StrEnum


class RingfenceError(Exception):
    """A failure whose message tells a user the cause, with no need for a traceback."""

    exit_code = 1

    @staticmethod
    def missing_extra(purpose: str, extra: str) -> "RingfenceError":
        install = f"run `pip install '.[{extra}]'` in Ringfence's checkout"
        return RingfenceError(f"{purpose} needs the extra `{extra}`: {install}")


class Cause(StrEnum):
    """Why input was not scored."""

    UNDECODABLE = "undecodable"
    EMPTY = "empty"
    WRONG_WIDTH = "wrong_width"
    NOT_NUMBERS = "not_numbers"
    BAD_FIELD = "bad_field"
    MODEL_HAS_NO_NAMES = "model_has_no_names"
    MOSTLY_MISSING = "mostly_missing"
    OVER_LIMIT = "over_limit"
    UNKNOWN_SCHEMA = "unknown_schema"


class BadRecordError(RingfenceError):
    """A record, or one row of a block, breaks the contract."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause
