import gc
import signal

import numpy as np

from ringfence_worker.detector.devices import limit_threads
from ringfence_worker.loop import Worker
from ringfence_worker.settings import Settings


def run(settings: Settings) -> None:
    limit_threads(settings.threads)
    # A batch is many short-lived objects with no cycles. Keep the collector from walking them.
    gc.freeze()
    gc.set_threshold(100_000)
    # glibc keeps freed memory up to twice the largest block that it has seen freed. Without that,
    # every batch would have its pages faulted in anew.
    np.empty(31 * 2**20, np.uint8)
    worker = Worker(settings)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: worker.stop())
    worker.run()
