"""Events a second through real Kafka: the worker beside hand-built loops, one core each."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from statistics import median

import ringfence
from benchmarks.common import arguments, print_header, print_row, simulated_rows
from benchmarks.track import BLOCK_ROWS, SEGMENTED, Track, encode

DISTINCT_VALUES = 1_600_000


@dataclass(frozen=True)
class Backlog:
    form: str = "array"
    width: int = 32
    events: int = 800_000
    alerting: float = 0
    bad: float = 0


@dataclass(frozen=True)
class Entry:
    contender: str = "ringfence"
    backlog: Backlog = Backlog()
    client: str = "confluent"
    flags: tuple[str, ...] = ()
    workers: int = 1
    shadow: bool = False


def duel(backlog):
    return {"baseline": Entry("pyod", backlog), "Ringfence": Entry(backlog=backlog)}


BLOCKS = Entry(backlog=Backlog("blocks", events=3_000_000), flags=("--result-blocks",))
PURE = Entry(backlog=Backlog(events=200_000), client="kafka-python")
ONCE = ("--exactly-once",)
# The entries of a race take turns, and each is compared with the first.
RACES = {
    **{form: duel(Backlog(form)) for form in ("array", "bin", "named", "json")},
    **{f"{form}-784": duel(Backlog(form, 784, 100_000)) for form in ("array", "named", "json")},
    "bin-784": duel(Backlog("bin", 784, 300_000)),
    "flat": {
        "named maps": Entry(backlog=Backlog("named")),
        "flat JSON": Entry(backlog=Backlog("flat")),
    },
    **{form: duel(Backlog(form, events=500_000)) for form in ("avro", "protobuf")},
    "segments": {
        "none": Entry(),
        "200": Entry(backlog=Backlog("segments"), flags=(SEGMENTED,)),
    },
    "kafka-python": {
        "baseline": replace(PURE, contender="pyod"),
        "Ringfence": PURE,
        "exactly-once": replace(PURE, flags=ONCE),
        "only copying": replace(PURE, contender="bare"),
    },
    "blocks": {
        "baseline, on arrays": Entry("pyod"),
        "Ringfence": BLOCKS,
        "on kafka-python": replace(BLOCKS, client="kafka-python"),
        "the detector alone": Entry("detector"),
    },
    "burdens": {
        "Ringfence": Entry(),
        "10% alert": Entry(backlog=Backlog(alerting=0.1)),
        "10% are bad": Entry(backlog=Backlog(bad=0.1)),
        "exactly-once": Entry(flags=ONCE),
        "two workers": Entry(backlog=Backlog(events=2_000_000), workers=2),
    },
    "flood": {"none": Entry(), "all alert": Entry(backlog=Backlog(events=400_000, alerting=1))},
    "flood-784": {
        "none": Entry(backlog=Backlog("array", 784, 100_000)),
        "all alert": Entry(backlog=Backlog("array", 784, 60_000, alerting=1)),
    },
    "shadow": {"none": Entry(), "a shadow model": Entry(shadow=True)},
    "limits": {
        **duel(Backlog()),
        "msgspec and bare torch": Entry("hand-written"),
        "only copying": Entry("bare"),
    },
    "quix": {"Quix Streams": Entry("quix"), "Ringfence": Entry()},
}


def publish(track, topic, backlog):
    """Publish the backlog, and return the number of records."""
    count = min(backlog.events, DISTINCT_VALUES // backlog.width)
    rows = simulated_rows(count, backlog.width)
    if backlog.alerting:
        rows[:: round(1 / backlog.alerting), :4] *= 1000
    keys, values = encode(rows, backlog.form, track.registry)
    if backlog.bad:
        step = round(1 / backlog.bad)
        values[::step] = [value[:-3] for value in values[::step]]
    track.publish(topic, keys, values, backlog.events // count)
    return backlog.events // count * len(values)


def detector_rate(track, backlog):
    detector = ringfence.load(track.store(backlog.width), device="cpu")
    rows = simulated_rows(backlog.events, backlog.width)
    with track.on_contender_core():
        detector.score(rows)
        start = time.perf_counter()
        detector.score(rows)
        return len(rows) / (time.perf_counter() - start)


def race(track, entries, rounds):
    """Each entry's rate in each round."""
    with ExitStack() as topics:

        @cache
        def filled(backlog):
            (topic,) = topics.enter_context(track.topics(1))
            return topic, publish(track, topic, backlog)

        def rate(entry):
            backlog = entry.backlog
            if entry.contender == "detector":
                return detector_rate(track, backlog)
            cores = [track.contender_core, track.broker_core][: entry.workers]
            work = *filled(backlog), backlog.width, *entry.flags
            records = track.rate(
                entry.contender, *work, client=entry.client, cores=cores, shadow=entry.shadow
            )
            return records * (BLOCK_ROWS if backlog.form == "blocks" else 1)

        rates = {entry: [] for entry in entries}
        for number in range(rounds):
            # Every other round runs in reverse order, so that no entry always follows the same one.
            for entry in list(rates)[:: -1 if number % 2 else 1]:
                rates[entry].append(rate(entry))
        return list(rates.values())


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("races", nargs="*", help=f"by default all of {', '.join(RACES)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--broker", help="a broker that is already running")
    options = parser.parse_args()
    print_header("Race", "Entry", "Median", "Ratio", "Slowest round", "Fastest round")
    with Track(options.broker) as track:
        for name in options.races or RACES:
            rates = race(track, RACES[name].values(), options.rounds)
            for entry, own in zip(RACES[name], rates, strict=True):
                middle, *ends = (f"{pick(own):,.0f}" for pick in (median, min, max))
                print_row(name, entry, middle, f"{median(own) / median(rates[0]):.2f}", *ends)


if __name__ == "__main__":
    main()
