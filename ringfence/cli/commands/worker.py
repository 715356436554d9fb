import signal

from ringfence_core.detector.devices import limit_threads
from ringfence_core.memory import tune_for_batches
from ringfence_core.settings import Settings
from ringfence_worker.loop import Worker


def run(settings: Settings) -> None:
    limit_threads(settings.threads)
    tune_for_batches()
    worker = Worker(settings)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: worker.stop())
    worker.run()
