"""A long window is sampled fairly, and not read whole."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ringfence.demo import game
from ringfence_core.kafka import stripes, window
from ringfence_core.kafka.stripes import rounds_of_stripes
from ringfence_core.store.models import ModelStore
from ringfence_schemas import encode_event
from ringfence_trainer import sampling

OFFSETS = st.builds(
    lambda start, n: range(start, start + n), st.integers(0, 99), st.integers(0, 900)
)


@given(st.dictionaries(st.integers(0, 5), OFFSETS, min_size=1), st.integers(1, 400))
def test_all_rounds_together_hold_each_offset_once(offsets, size):
    rounds = [[(p, n) for p, own in each for n in own] for each in rounds_of_stripes(offsets, size)]
    assert sorted(sum(rounds, [])) == sorted((p, n) for p, own in offsets.items() for n in own)  # noqa: RUF017
    assert all(
        each == sorted(each) for each in rounds if sum(map(len, offsets.values())) > 2 * size
    )
    assert {(p, own[-1]) for p, own in offsets.items() if own} <= set(rounds[0])


def test_a_round_of_a_week_at_a_million_a_second_is_small_and_even():
    week = 7 * 86_400 * 10**6
    offsets = {0: range(week // 2), 1: range(5, 5 + week // 4), 2: range(week // 4)}
    first = next(rounds_of_stripes(offsets, 200_000))
    counts = np.zeros((3, 7))
    for partition, own in first:
        counts[
            partition, 7 * (own.start - offsets[partition].start) // len(offsets[partition])
        ] += len(own)
    assert 200_000 <= counts.sum() < 210_000
    np.testing.assert_allclose(counts.sum(axis=1) / counts.sum(), [1 / 2, 1 / 4, 1 / 4], atol=0.01)
    np.testing.assert_allclose(counts.sum(axis=0) / counts.sum(), 1 / 7, atol=0.03)


def test_a_refit_reads_on_until_it_has_enough_entities_and_no_further(stream, rng, monkeypatch):
    monkeypatch.setattr(window, "ROUND_RECORDS", 1000)
    monkeypatch.setattr(stripes, "STRIPES", 8)
    monkeypatch.setattr(sampling, "MAX_ROWS", 1000)
    names = [f"p{n}" if n % 3 == 0 else "flood" for n in range(9000)]
    rows = game.players(len(names), rng)
    stream.publish([encode_event(row, entity=name) for row, name in zip(rows, names, strict=True)])
    assert stream.run("train").code == 0
    store = ModelStore(stream.settings.store)
    assert 2000 < store.manifest(store.current()).training.rows["read"] < 4500
    assert store.reference(store.current()).entity_count > 790
