"""Features are chosen by entities, so no busy or stray sender chooses them for everybody."""

import json
from pathlib import Path

import numpy as np
import pytest

import ringfence
from ringfence.demo import game
from ringfence_core.survey import LayoutSurvey
from ringfence_schemas import encode_block, encode_event
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.layout import Layout
from tests.harness import records_of, run

ABC = Layout.named(["a", "b", "c"])
ARRAY = encode_event([1, 2, 3])
MADE_UP = [f"made_up_{n}" for n in range(40)]


def survey(*values, current=None):
    counts = LayoutSurvey(Decoder())
    counts.add(records_of(*values))
    return counts.layout(current)


def named(names, **fields):
    return encode_event(dict.fromkeys(names, 1), **fields)


def test_a_few_stray_records_do_not_choose_the_layout():
    assert survey(b"junk", encode_event([1]), *[ARRAY] * 3) == Layout(3)
    assert survey(*[named("a")] * 50, named(["typo"])) == Layout.named(["a"])
    assert survey(named("cba"), *[ARRAY] * 10_000) == Layout(3)


def test_a_refit_never_reorders_features():
    assert survey(named("dca"), current=ABC).names == ("a", "d", "c")
    assert survey(*[named("ab")] * 9, ARRAY, current=ABC) == ABC
    assert survey(ARRAY, current=ABC) == ABC


@pytest.mark.parametrize("current", [None, ABC])
@pytest.mark.parametrize(
    "hostile",
    [
        [named(MADE_UP, entity="one")] * 6000,
        [named(MADE_UP, entity=n) for n in range(300)],
        [encode_event(np.ones(40), entity="one")] * 6000,
        [encode_block(np.ones((6000, 40)), entities=["one"] * 6000, names=MADE_UP)],
    ],
    ids=["one account", "a farm", "arrays", "a block"],
)
def test_a_minority_of_entities_cannot_choose_however_much_it_sends(hostile, current):
    honest = [named("abc", entity=f"player-{n}") for n in range(1000)]
    assert survey(*hostile, *honest, current=current) == ABC


def test_extra_names_are_not_adopted_if_they_would_make_events_with_nulls_unreadable():
    honest = [encode_event({"a": 1, "b": 1, "c": None if n % 5 else 1}) for n in range(1000)]
    assert survey(*honest, *[named("abcxyz")] * 60, current=ABC) == ABC


def test_a_new_feature_waits_until_it_costs_no_entities_but_one_account_cannot_block_it():
    updated = [named("abcd")] * 1000
    assert survey(*updated, *[ARRAY] * 20, current=ABC) == ABC
    assert survey(*updated, *[encode_event([1, 2, 3], entity="one")] * 500, current=ABC).width == 4


@pytest.mark.parametrize("named_share", [0.2, 0.8])
def test_names_take_the_order_of_the_arrays_that_come_beside_them(players, named_share):
    cut = int(named_share * len(players))
    maps = [dict(sorted(zip(game.FEATURES, row, strict=True))) for row in players[:cut].tolist()]
    names = survey(*map(encode_event, [*maps, *players[cut:]])).names
    assert names == game.FEATURES


@pytest.mark.parametrize("form", ["events", "flat"])
def test_a_hostile_account_does_not_get_its_own_model(form, players, rng):
    honest = [
        (n, dict(zip(game.FEATURES, row, strict=True))) for n, row in enumerate(players.tolist())
    ]
    hostile = [
        ("one", dict(zip(MADE_UP, row, strict=True))) for row in rng.random((3000, 40)).tolist()
    ]
    lines = (
        {"entity": entity, **({"features": features} if form == "events" else features)}
        for entity, features in [*honest, *hostile]
    )
    Path("day.jsonl").write_text("\n".join(map(json.dumps, lines)))
    for _ in range(2):
        outcome = run("train", "--from", "day.jsonl")
        assert outcome.code == 0, outcome.err
        assert ringfence.load().feature_names == game.FEATURES
