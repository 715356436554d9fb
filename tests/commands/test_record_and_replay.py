import signal
import time
from pathlib import Path

import numpy as np
import pytest

from ringfence.cli.replaying import at_speed
from ringfence.files.recording import read_recording
from ringfence_schemas import encode_event
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.records import Record, Records
from tests.harness import events, until


def recorded(path):
    return [record for chunk in read_recording(Path(path)) for record in chunk]


def test_a_recording_is_exact_and_its_replay_is_marked(stream, detector, players, bots):
    values = [*events(players[:20]), *events(bots[:1], "bot"), b"\xc1", None]
    stream.publish(values, [b"k"] * 23, [[("trace", b"%d" % n)] for n in range(23)])
    assert stream.run("record", "day.rec").code == 0
    assert recorded("day.rec") == stream.read(stream.settings.input_topic)

    assert stream.run("replay", "day.rec").code == 0
    detector.save(stream.settings.store)
    stream.work(46)
    live, replayed = ({r.id: r.anomaly for r in stream.results() if r.replay == f} for f in (0, 1))
    assert live == replayed
    assert len(live) == 21
    assert [alert.replay for alert in stream.alerts() if alert.id == "bot-0"] == [False, True]
    assert "[REPLAY]" in stream.run("alerts", "--no-follow").out

    rows = stream.run("score", "day.rec").rows
    assert [row["id"] for row in rows] == [*(f"e-{n}" for n in range(20)), "bot-0", "", ""]


def test_record_stops_at_the_count_and_never_replaces_a_file(one_stream, players):
    one_stream.publish(events(players))
    assert one_stream.run("record", "day.rec", "--count", 10).code == 0
    assert "exists" in one_stream.run("record", "day.rec").err
    assert len(recorded("day.rec")) == 10


def test_the_trainer_skips_replays_and_says_so(one_stream, players):
    np.save("rows.npy", players)
    assert one_stream.run("replay", "rows.npy").code == 0
    refused = one_stream.run("train")
    assert refused.code
    assert "--include-replayed" in refused.err
    one_stream.run("record", "replays.rec")
    assert "--include-replayed" in one_stream.run("train", "--from", "replays.rec").err
    assert one_stream.run("train", "--include-replayed").code == 0


def test_the_live_tail_shows_new_alerts_with_users_text_made_harmless(one_stream, detector, bots):
    detector.save(one_stream.settings.store)
    one_stream.publish(events(bots[:1]))
    with one_stream.worker() as handled:
        handled(1)
        tail = one_stream.start("alerts")
        until(lambda: "e0" in tail.output)
        one_stream.publish([encode_event(bots[1], entity="\x1b[2Jevil\n")])
        until(lambda: r"\x1b[2Jevil\n" in tail.output)
    tail.send_signal(signal.SIGINT)
    assert tail.wait(10) == 0
    assert "\x1b" not in tail.output
    assert ", expected " in tail.output


def test_the_original_pace_puts_partitions_back_in_time_order():
    runs = [[(0, 1000), (0, 5000)], [(1, 2000), (1, 3000)]]
    chunks = [Records.of("t", (Record(p, 0, ts, None, b"", None) for p, ts in r)) for r in runs]
    assert [(due, r.partition) for due, r in at_speed(chunks, 2, Decoder())] == [
        (0, 0),
        (0.5, 1),
        (1, 1),
        (2, 0),
    ]


@pytest.mark.parametrize("pace", [["--rate", 5], ["--speed", 300]])
def test_a_paced_replay_of_a_table_is_never_early(one_stream, pace):
    Path("day.csv").write_text("time,a\n" + "".join(f"2027-01-01 10:0{n},{n}\n" for n in range(5)))
    one_stream.publish([])
    start = 1000 * time.time()
    assert one_stream.run("replay", "day.csv", *pace).code == 0
    stamps = sorted(record.timestamp for record in one_stream.read(one_stream.settings.input_topic))
    assert len(stamps) == 5
    assert all(stamp >= start + 200 * n - 15 for n, stamp in enumerate(stamps))
