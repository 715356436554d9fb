from contextlib import suppress

from ringfence.alerts import read_alerts
from ringfence.display import describe
from ringfence_worker.settings import Settings


def run(settings: Settings, since: int, until: int | None, follow: bool) -> None:
    with suppress(KeyboardInterrupt):
        for alert in read_alerts(settings, since, until, follow=follow):
            print(describe(alert), flush=True)
