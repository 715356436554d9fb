"""Time, in the unit of all messages: milliseconds since 1970."""

import time

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


def now_ms() -> int:
    return time.time_ns() // 10**6
