"""Tunes the garbage collector and the allocator for a process that handles batches."""

import ctypes
import gc
import platform

# mallopt's parameter numbers, from glibc's malloc.h.
M_TOP_PAD, M_MMAP_THRESHOLD = -2, -3

# Net allocations between collections. A larger value collects less often, but frees cycles later.
GC_THRESHOLD = 100_000
# Buffers under the threshold come from the heap, and the heap keeps the padding free for reuse.
# Larger values avoid more page faults, but leave more idle memory in the process.
MMAP_THRESHOLD_BYTES = 2**25
HEAP_PADDING_BYTES = 2**27


def tune_for_batches() -> None:
    # A batch allocates many short-lived objects with no cycles, so collecting them is wasted work.
    # Freezing also exempts the objects that exist already from every later collection.
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns large freed buffers to the OS, so every batch has page faults.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        mallopt(M_TOP_PAD, HEAP_PADDING_BYTES)
