"""Peak memory as the work grows: a worker under a backlog."""

import re
import urllib.request
from pathlib import Path

from benchmarks.common import arguments, print_header, print_row, simulated_rows
from benchmarks.track import Track, encode

WIDTH = 32
CHUNK = 50_000
METRICS_PORT = 19464


def peak_megabytes(process):
    """The peak memory, or 0 after exit. A child's rusage would count its parent's memory too."""
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(peak[1]) // 1024 if peak else 0


def worker(track, form, width, events):
    """Run a worker on a backlog, and return the microseconds per event in each stage."""
    keys, values = encode(simulated_rows(min(CHUNK, events // 50), width), form)
    with track.topics(1) as (inputs,):
        track.publish(inputs, keys, values, events // len(values))
        port = f"--metrics-port={METRICS_PORT}"
        with track.running("ringfence", inputs, width, port) as (processes, group):
            marks = track.progress(group, inputs, processes)
            start, _ = next(marks)
            end = next(at for at, done in marks if done == events)
            backlog = f"a backlog of {events:,}, {width} features as {form}"
            print_row("worker", backlog, peak_megabytes(processes[0]), end - start)
            with urllib.request.urlopen(f"http://127.0.0.1:{METRICS_PORT}/metrics") as response:
                metrics = response.read().decode()
    stages = re.findall(r'stage_seconds_sum\{stage="(\w+)"\} (\S+)', metrics)
    return {stage: round(1e6 * float(seconds) / events, 2) for stage, seconds in stages}


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--broker", help="a broker that is already running")
    print_header("Command", "Work", "Peak memory, MB", "Seconds")
    with Track(parser.parse_args().broker) as track:
        worker(track, "json", 784, 200_000)
        worker(track, "array", WIDTH, 1_000_000)
        stages = worker(track, "array", WIDTH, 10_000_000)
    print(f"\nMicroseconds an event in each stage: {stages}.")


if __name__ == "__main__":
    main()
