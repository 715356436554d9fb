from contextlib import suppress

from ringfence.display import describe
from ringfence.topics import feedback_of
from ringfence_worker.settings import Settings


def run(settings: Settings, since: int, until: int | None, follow: bool) -> None:
    with suppress(KeyboardInterrupt):
        for alert in feedback_of(settings).alerts(since, until, follow=follow):
            print(describe(alert), flush=True)
