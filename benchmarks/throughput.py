"""Events a second through real Kafka: the worker beside hand-built loops, one core each."""

from dataclasses import dataclass
from statistics import median

from benchmarks.common import arguments, print_header, print_row, simulated_rows
from benchmarks.track import BLOCK_ROWS, Track, encode

DISTINCT_VALUES = 1_600_000


@dataclass(frozen=True)
class Work:
    form: str = "array"
    width: int = 32
    client: str = "confluent"
    events: int = 800_000
    rivals: tuple[str, ...] = ("pyod",)
    alerting: float = 0
    bad: float = 0
    flags: tuple[str, ...] = ()
    workers: int = 1


WORKS = {
    **{form: Work(form) for form in ("array", "bin", "named", "json")},
    **{f"{form}-784": Work(form, 784, events=60_000) for form in ("array", "named", "json")},
    "bin-784": Work("bin", 784, events=200_000),
    "kafka-python": Work(client="kafka-python", events=200_000, rivals=("pyod", "bare")),
    "blocks": Work("blocks", events=3_000_000, rivals=()),
    "blocks-kafka-python": Work("blocks", client="kafka-python", events=3_000_000, rivals=()),
    "alerting": Work(alerting=0.1, rivals=()),
    "bad": Work(bad=0.1, rivals=()),
    "exactly-once": Work(flags=("--exactly-once",), rivals=()),
    "exactly-once-kafka-python": Work(
        client="kafka-python", events=200_000, flags=("--exactly-once",), rivals=()
    ),
    "two-workers": Work(events=2_000_000, workers=2, rivals=()),
    "quix": Work(events=800_000, rivals=("quix",)),
}


def measure(track, work, rounds):
    """The median rate of the worker, then of each rival."""
    rows = simulated_rows(min(work.events, DISTINCT_VALUES // work.width), work.width)
    if work.alerting:
        rows[:: round(1 / work.alerting), :4] *= 1000
    keys, values = encode(rows, work.form)
    if work.bad:
        step = round(1 / work.bad)
        values[::step] = [value[:-3] for value in values[::step]]
    copies = work.events // len(rows)
    flags, per_record = (
        (["--result-blocks"], BLOCK_ROWS) if work.form == "blocks" else (work.flags, 1)
    )
    cores = [track.contender_core, track.broker_core][: work.workers]
    rates = {contender: [] for contender in ("ringfence", *work.rivals)}
    with track.topics(1) as (inputs,):
        track.publish(inputs, keys, values, copies)
        for _ in range(rounds):
            for contender, found in rates.items():
                backlog = inputs, copies * len(values), work.width
                found.append(
                    per_record
                    * track.rate(contender, *backlog, *flags, client=work.client, cores=cores)
                )
    return {contender: median(found) for contender, found in rates.items()}


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("works", nargs="*", help=f"by default all of {', '.join(WORKS)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--broker", help="a broker that is already running")
    options = parser.parse_args()
    print_header("Work", "Ringfence", "Rivals")
    with Track(options.broker) as track:
        for name in options.works or WORKS:
            rates = measure(track, WORKS[name], options.rounds)
            ours = rates.pop("ringfence")
            rivals = (f"{rival} {rate:,.0f} ({ours / rate:.2f}x)" for rival, rate in rates.items())
            print_row(name, f"{ours:,.0f}", ", ".join(rivals))


if __name__ == "__main__":
    main()
