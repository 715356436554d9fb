"""python -m benchmarks.audit: exits non-zero on a violation, or if the control shows none."""

import random
import shutil
import signal
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import torch

from benchmarks.audit import faults
from benchmarks.audit.runner import COMMITS_FIRST, CONFIGURATIONS, audit, fit_models
from deploy.local_kafka import local_cluster


def report(findings):
    for configuration, found in findings.items():
        counts = ", ".join(f"{count:,} {name}" for name, count in found.counts.items())
        print(f"{configuration}: {counts}, {found.violations.total():,} violations", flush=True)
        for violation, count in found.violations.items():
            print(f"    {violation}: {count:,}, such as {found.examples[violation]}")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=260_000, help="for each configuration")
    parser.add_argument("--rounds", type=int, default=2, help="of the whole list of faults")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    torch.set_num_threads(1)
    every, rng = faults.OF_A_DEPLOYMENT + faults.OF_THE_CLUSTER, random.Random(options.seed)
    plan = [fault for _ in range(options.rounds) for fault in rng.sample(every, len(every))]
    folder = Path(tempfile.mkdtemp(prefix="ringfence-audit-"))
    print(f"The workers' logs are in {folder}, and stay there if the audit fails.", flush=True)
    models = fit_models(options.seed)
    with local_cluster([0, 0, 0]) as nodes:
        findings, injected = audit(
            nodes, CONFIGURATIONS, plan, models, folder, events=options.events, seed=options.seed
        )
        print(f"{injected.total()} faults: {dict(sorted(injected.items()))}")
        report(findings)
        control, _ = audit(nodes, [COMMITS_FIRST], [faults.rejecting_output], models, folder)
        report(control)
    if any(found.violations for found in findings.values()):
        sys.exit("The audit failed.")
    if not control[COMMITS_FIRST].violations:
        sys.exit("The checker passed a worker that commits first.")
    shutil.rmtree(folder)


main()
