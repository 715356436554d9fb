"""A short, seeded audit on three brokers, and the checker's own eyesight."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.audit import faults
from benchmarks.audit.checker import Commit, Evidence, Input, Output, check
from benchmarks.audit.runner import COMMITS_FIRST, CONFIGURATIONS, audit, fit_models
from deploy.local_kafka import local_cluster


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("real_kafka")
def test_nothing_is_lost_under_faults_unless_the_worker_commits_first(tmp_path):
    plan = [faults.model_swap, faults.sigkill, faults.aborted_input, faults.leader_loss]
    with local_cluster([0, 0, 0]) as nodes:
        configurations = [*CONFIGURATIONS, COMMITS_FIRST]
        findings, _ = audit(nodes, configurations, plan, fit_models(seed=0), tmp_path)
    assert findings.pop(COMMITS_FIRST).violations["commit ahead of its outputs"]
    for configuration, found in findings.items():
        assert not found.violations, (configuration, found.examples)
        assert all(found.counts[name] for name in ("events", "malformed", "alerts", "commits"))


INPUTS = [Input(0, 0, ("a", "b")), Input(0, 1, ())]
A, B = Output("a", 0, 10, False, "m"), Output("b", 0, 10, True, "m")
ALERT = B._replace(alert_id="x")
SOUND = Evidence([A, B], [ALERT], [Output((0, 1), 0, 10)], [Commit(0, 2, 10)])
EARLY = "commit ahead of its outputs"


@pytest.mark.parametrize(
    ("changes", "violations"),
    [
        ({}, set()),
        ({"results": [A, B, A, B], "alerts": [ALERT, ALERT]}, set()),
        ({"results": [B], "commits": []}, {"lost"}),
        ({"dead_letters": []}, {"lost", EARLY}),
        ({"results": [A, B, A._replace(subject="aborted")]}, {"never acknowledged"}),
        ({"alerts": [], "commits": []}, {"flagged with no alert"}),
        ({"alerts": [ALERT, ALERT._replace(alert_id="y")]}, {"alert_id changed"}),
        ({"alerts": [ALERT._replace(time=11)]}, {EARLY}),
        ({"results": [B, A]}, {"out of order"}),
        ({"results": [A._replace(model="corrupt"), B]}, {"scored by a bad model"}),
        ({"commits": [Commit(0, 1, 9)]}, {EARLY}),
    ],
)
def test_the_checker_sees_each_violation(changes, violations):
    found = check(INPUTS, SOUND._replace(**changes), {"m"}, exactly_once=False)
    assert set(found.violations) == violations


def test_exactly_once_allows_no_duplicate():
    found = check(INPUTS, SOUND._replace(results=[A, B, B]), {"m"}, exactly_once=True)
    assert found.violations == {"duplicated": 1}


def test_the_checker_shares_no_code_with_the_worker():
    code = "import sys, benchmarks.audit.checker; print(*sys.modules)"
    root = Path(__file__).parents[2]
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=root).split()
    assert "benchmarks.audit.checker" in modules
    assert not [name for name in modules if name.startswith("ringfence")]
