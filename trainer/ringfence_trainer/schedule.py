"""Runs the trainer every day, for deployments without cron."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from datetime import time as TimeOfDay  # noqa: N812 - `time` is the module here
from typing import NoReturn

import structlog

from ringfence_core.store.models import ModelStore
from ringfence_schemas.errors import RingfenceError

log = structlog.get_logger()

# The wait between retries grows from the first value to the second. Shorter waits recover sooner,
# but run more refits that fail.
FIRST_RETRY = timedelta(seconds=5)
LONGEST_RETRY = timedelta(hours=1)


def run_nightly(refit: Callable[[], object], store: ModelStore, at: TimeOfDay) -> NoReturn:
    """Refit each day at that time, and sooner while the store has no well-calibrated model."""
    retry = FIRST_RETRY
    due = datetime.now(UTC) if _overdue(store, at) else next_run(datetime.now(UTC), at)
    while True:
        log.info("next refit", at=due.isoformat(timespec="seconds"))
        while (left := (due - datetime.now(UTC)).total_seconds()) > 0:
            time.sleep(min(left, 60))
        try:
            refit()
        except RingfenceError as error:
            log.error("refit not promoted", cause=str(error))
        due = next_run(datetime.now(UTC), at)
        if _overdue(store, at):
            due = min(due, datetime.now(UTC) + retry)
            retry = min(retry * 1.5, LONGEST_RETRY)
        else:
            retry = FIRST_RETRY


def next_run(now: datetime, at: TimeOfDay) -> datetime:
    today = datetime.combine(now.date(), at, at.tzinfo or UTC)
    return min(run for days in (-1, 0, 1, 2) if (run := today + timedelta(days)) > now)


def _overdue(store: ModelStore, at: TimeOfDay) -> bool:
    """Whether the model is absent or poorly calibrated, or the last run failed or was missed."""
    try:
        last, current, history = store.last_refit(), store.load(), store.history()
    except RingfenceError:
        return True
    # A small population may never grow, so poor calibration is retried only on the store's first
    # day.
    is_young = all(each.since > datetime.now(UTC) - timedelta(days=1) for each in history)
    if is_young and current.calibration.size_warning(current.alert_rate):
        return True
    return not last or last.outcome == "failed" or next_run(last.ended, at) < datetime.now(UTC)
