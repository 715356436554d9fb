"""The quick MessagePack writers give what the plain ones give."""

import msgpack
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ringfence_schemas import packing
from ringfence_schemas.batch import Batch
from ringfence_schemas.layout import Layout
from ringfence_schemas.rows import features_of

NAMED = Layout.named(["a", "é" * 40, *map(str, range(15))])


def sent(value):
    return msgpack.unpackb(msgspec.msgpack.encode(value))


@pytest.mark.parametrize("layout", [Layout(1), Layout(17), NAMED, NAMED.with_origins([1e15] * 17)])
@given(data=st.data())
def test_packed_features_decode_as_the_plain_ones(layout, data):
    rows = data.draw(arrays(np.float32, (data.draw(st.integers(0, 4)), layout.width)))
    batch = Batch(rows, *[list(range(len(rows)))] * 5)
    assert sent(packing.packed_features(batch, layout)) == features_of(batch, layout)


def test_rows_are_packed_in_order_over_many_tables(rng):
    rows = rng.normal(size=(5000, 17)).astype(np.float32)
    batch = Batch(rows, *[list(range(len(rows)))] * 5)
    assert sent(packing.packed_features(batch, NAMED)) == features_of(batch, NAMED)


@pytest.mark.parametrize("count", [1, 16, 70_000])
def test_packed_numbers_keep_their_precision(rng, count):
    column = rng.normal(size=(count, 3))[:, 1]
    assert sent(packing.packed_numbers(column)) == column.tolist()
