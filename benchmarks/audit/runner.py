"""Runs several configurations side by side on one cluster, through one list of faults."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import deepcopy

import numpy as np

import ringfence
from benchmarks.audit.deployment import Configuration, Deployment
from benchmarks.audit.faults import OF_THE_CLUSTER
from benchmarks.audit.feed import normal_rows

CLIENTS = ["confluent", "kafka-python"]
CONFIGURATIONS = [Configuration(client, once) for client in CLIENTS for once in (False, True)]
COMMITS_FIRST = Configuration("confluent", False, "benchmarks.audit.commits_first")
EVENTS_A_SECOND = 200


def fit_models(seed):
    """Fit two models that flag different events, so a redelivered event can get another result."""
    rng = np.random.default_rng(seed)
    return [ringfence.fit(normal_rows(5000, rng) * spread, device="cpu").model for spread in (1, 2)]


def audit(nodes, configurations, faults, models, folder, *, events=0, seed=0):
    """The findings for each configuration, and how often each fault was injected.

    After every fault, each configuration must catch up by itself. Each is sent at least `events`
    events.
    """
    servers = ",".join(node.address for node in nodes)
    injected = Counter()
    with ThreadPoolExecutor(len(configurations)) as threads, ExitStack() as stack:
        deployments = [
            stack.enter_context(
                Deployment(each, servers, folder, deepcopy(models), EVENTS_A_SECOND, seed + n)
            )
            for n, each in enumerate(configurations)
        ]

        def in_each(action):
            list(threads.map(action, deployments))

        in_each(Deployment.start)
        for fault in faults:
            start = time.monotonic()
            if fault in OF_THE_CLUSTER:
                fault(nodes, deployments)
                injected[fault.__name__] += 1
            else:
                in_each(fault)
                injected[fault.__name__] += len(deployments)
            in_each(Deployment.catch_up)
            print(f"{fault.__name__}: caught up after {time.monotonic() - start:.0f} s", flush=True)
        in_each(lambda deployment: deployment.finish(events))
        return {each.configuration: each.check() for each in deployments}, injected
