"""What an analyst sees and does at the console. Nothing here knows of HTTP."""

from ringfence_schemas.errors import RingfenceError


class NotFoundError(RingfenceError):
    """There is no such entity, farm, alert or action."""


class ConflictError(RingfenceError):
    """Things have changed since the analyst looked."""
