"""The detector on a CUDA GPU, host memory to host memory, beside its targets. Needs no Kafka."""

import os
from functools import partial

import numpy as np
import torch

import ringfence
from benchmarks.common import arguments, print_header, print_row, simulated_rows
from benchmarks.detector import seconds
from benchmarks.pyod_pair import BRIEFLY, PyodPair

TIMES_PYOD, SHARE_OF_COPY = 5, 0.8
# Two timings of the same work differ by about this factor.
NOISE = 1.1
# PyOD is timed in each of these batch sizes, and its best one counts.
PYOD_BATCHES = 4000, 65_536


def verdict(is_met):
    return "met" if is_met else "SHORT"


def pyod_on_gpu(peer, rows, batch):
    """PyOD's DeepSVDD takes no device, so its network is run on the card here."""
    network, centre = peer.svdd.model_.cuda().eval(), peer.svdd.c_.cuda()
    for start in range(0, len(rows), batch):
        part = rows[start : start + batch]
        peer.autoencoder.decision_function(part, batch_size=batch)
        with torch.no_grad():
            scaled = torch.from_numpy(peer.svdd.scaler_.transform(part)).float().cuda()
            (network(scaled) - centre).square().sum(dim=1).cpu()


def large_inputs(values):
    titles = "Ringfence, rows a second", "Times PyOD", "Share of the copy from pinned memory"
    print_header("Features", *titles)
    for width in (32, 784):
        training, rows = simulated_rows(5000, width, seed=1), simulated_rows(values // width, width)
        peer = PyodPair(training, BRIEFLY["autoencoder"] | {"device": "cuda"}, BRIEFLY["svdd"])
        pinned = torch.empty(rows.shape, pin_memory=True).copy_(torch.from_numpy(rows))
        calls = [
            partial(ringfence.fit(training, device="cuda").score, rows),
            # Reading one value waits for the copy to end.
            lambda pinned=pinned: pinned.cuda(non_blocking=True)[0, 0].item(),
            *(partial(pyod_on_gpu, peer, rows, batch) for batch in PYOD_BATCHES),
        ]
        ours, copy, *theirs = seconds(calls, 3)
        times, share = min(theirs) / ours, copy / ours
        print_row(
            width,
            f"{len(rows) / ours:,.0f}",
            f"{times:.1f}, {verdict(times >= TIMES_PYOD)}",
            f"{share:.0%}, {verdict(share >= SHARE_OF_COPY)}",
        )


def small_inputs(rounds):
    print_header(
        "Features", "Rows", "cpu, µs", "cuda, µs", "auto, µs", "auto is no slower than cpu"
    )
    for width in (32, 784):
        training = simulated_rows(5000, width, seed=1)
        placed = [ringfence.fit(training, device=name) for name in ("cpu", "cuda", "auto")]
        for count in (1, 10, 30, 100, 300, 1000, 3000, 10_000):
            calls = [partial(each.score, simulated_rows(count, width)) for each in placed]
            cpu, cuda, auto = 1e6 * np.array(seconds(calls, rounds))
            print_row(width, count, cpu, cuda, auto, verdict(auto <= NOISE * cpu))


def training():
    print_header("Features", "Training on cpu, seconds", "On cuda")
    for width in (32, 784):
        fit = partial(ringfence.fit, simulated_rows(20_000, width))
        print_row(width, *seconds([partial(fit, device=name) for name in ("cpu", "cuda")], 1))


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--values", type=int, default=2**27, help="in a large input")
    parser.add_argument("--rounds", type=int, default=51, help="for each small input")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    # A worker has one thread, but one core cannot fill the pinned buffers fast enough.
    torch.set_num_threads(min(os.cpu_count(), 8))
    large_inputs(options.values)
    torch.set_num_threads(1)
    small_inputs(options.rounds)
    training()


if __name__ == "__main__":
    main()
