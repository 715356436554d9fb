from unittest.mock import patch

import numpy as np

from ringfence_schemas.decoding import Decoder, reader
from tests.harness import records_of


def assert_fast_reading_changes_nothing(values, layout, roles=None):
    """Compare the general reader with a decoder that has learned the records' shapes."""
    records = records_of(*values)
    with patch.object(reader, "SHAPES_PER_CALL", 0):
        slow = Decoder(roles).decode(records, layout)
    decoder = Decoder(roles)
    for _ in range(3):
        fast = decoder.decode(records, layout)
        np.testing.assert_array_equal(fast.features, slow.features)
        assert vars(fast) | {"features": None} == vars(slow) | {"features": None}
    return slow
