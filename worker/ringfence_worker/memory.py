"""Tunes a process for batches, which are many short-lived objects and a few large buffers."""

import ctypes
import gc
import platform

M_TOP_PAD, M_MMAP_THRESHOLD = -2, -3


def tune_for_batches() -> None:
    # They have no cycles, so keep the collector from walking them.
    gc.freeze()
    gc.set_threshold(100_000)
    if platform.libc_ver()[0] == "glibc":
        # It would hand freed buffers back, and the next batch would fault their pages in anew.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TOP_PAD, 2**27)
