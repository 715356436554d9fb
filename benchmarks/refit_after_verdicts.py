"""What the worker's own score gains from the analyst's protocol and a refit, on real abuse data."""

import tempfile

import numpy as np

import ringfence
from benchmarks import abuse_sets
from benchmarks.common import print_header, print_row, recall_at
from benchmarks.nights.month import Nightly
from benchmarks.triage import Forests, protocol_options, work_through
from ringfence.demo.world import Visits
from ringfence_core.detector import DEFAULT_ALERT_RATE
from ringfence_core.logs import configure_logging


class Recorded:
    """A queue that keeps the verdicts that it is given."""

    def __init__(self, queue):
        self._queue, self.next, self.risk, self.verdicts = queue, queue.next, queue.risk, {}

    def decide(self, verdicts):
        self.verdicts |= verdicts
        self._queue.decide(verdicts)


def refit_around(data, verdicts):
    """Each event's scores from a first model, and from the current one after a refit."""
    times = np.ones(len(data.rows), np.int64) if data.times is None else data.times
    events = Visits(data.rows, data.entities, times, np.full(len(times), ""))
    with tempfile.TemporaryDirectory() as store:
        trainer = Nightly(store, names=None)
        trainer.night(events)
        before = trainer.scores(events)
        trainer.decide(verdicts)
        trainer.night(events)
        for refusal in trainer.refusals:
            print(refusal)
        return before, trainer.scores(events)


def figures_on_undecided(data, verdicts, scores):
    """Recall, the share of bad accounts' events that alert, and false alerts over the budget."""
    undecided = ~np.isin(np.arange(len(data.is_bad)), list(verdicts))
    events = np.bincount(data.entities)
    means, alerting = (
        np.bincount(data.entities, each) / events for each in (scores.score, scores.anomaly)
    )
    return (
        100 * recall_at(data.is_bad[undecided], means[undecided]),
        100 * alerting[undecided & data.is_bad].mean(),
        alerting[undecided & ~data.is_bad].mean() / DEFAULT_ALERT_RATE,
    )


def measure(table, seed):
    data = abuse_sets.sample(table, seed)
    queue = Recorded(ringfence.triage(data.rows, data.entities, data.times, seed))
    work_through(queue, data.is_bad)
    before, after = (
        figures_on_undecided(data, queue.verdicts, scores)
        for scores in refit_around(data, queue.verdicts)
    )
    peer = work_through(Forests(data.means(), seed), data.is_bad)[-1]
    return peer, *np.column_stack([before, after]).ravel()


def main():
    options = protocol_options(__doc__)
    configure_logging("error")
    titles = [
        "Recall before",
        "after",
        "Bad flagged before",
        "after",
        "False alerts before",
        "after",
    ]
    print_header("Set", "Peer's recall", *titles)
    figures = []
    for name in abuse_sets.NAMES:
        table = abuse_sets.read(name, options.data, options.built)
        figures.append(np.mean([measure(table, seed) for seed in options.seeds], axis=0))
        print_row(name, *figures[-1])
    print_row("Mean", *np.mean(figures, axis=0))


if __name__ == "__main__":
    main()
