import numpy as np
import pytest
from structlog.testing import capture_logs

from ringfence.demo import game
from ringfence_core.scoring import score_records
from ringfence_schemas import encode_block
from ringfence_worker.state.drift import DriftMonitor
from tests.harness import events, records_of

PACE = game.FEATURES.index("actions_per_minute")


@pytest.mark.parametrize("factor", [2, 0, np.nan], ids=["moved", "stuck", "missing"])
def test_a_feature_is_named_once_and_so_is_its_recovery(detector, rng, factor):
    monitor, moved = DriftMonitor(), []
    with capture_logs() as logs:
        for scale in (1, 1, factor, factor, 1):
            rows = game.players(2000, rng)
            rows[:, PACE] *= scale
            moved.append(
                monitor.observe(score_records(detector.model, records_of(encode_block(rows))))
            )
    assert moved == [0, 0, 1, 1, 0]
    assert [entry.get("features") for entry in logs] == [["actions_per_minute"], None]


def test_neither_one_busy_entity_nor_a_replay_is_the_population(detector, players, bots):
    flood = np.resize(bots, (2000, bots.shape[1]))
    busy = records_of(encode_block(flood, entities=["busy"] * 2000), encode_block(players))
    alone = records_of(encode_block(flood, entities=["busy"] * 2000))
    replay = records_of(encode_block(flood))
    replay.headers[0] = [("ringfence-replay", b"true")]
    for records in (busy, alone, replay):
        assert DriftMonitor().observe(score_records(detector.model, records)) == 0


def test_drift_marks_alerts_and_shows_as_a_metric(one_stream, detector, rng, bots):
    detector.save(one_stream.settings.store)
    rows = game.players(1500, rng)
    rows[:, PACE] = 0
    one_stream.publish([encode_block(rows, entities=range(1500)), *events(bots[:1])], [b"k"] * 2)
    assert one_stream.work(1501).total("drift") == 1
    assert {alert.drift for alert in one_stream.alerts()} == {True}
