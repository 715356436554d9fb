"""Brings a version that an earlier release stored up to the present format, as it is loaded."""

import math
from collections.abc import Mapping

from torch import Tensor

from ringfence_core.store.documents import Manifest


def migrate(manifest: Manifest, tensors: Mapping[str, Tensor]) -> None:
    if manifest.format == 1:
        # Format 1 has no such field. Its curve starts at the p-value size / (size + 1).
        first_score = tensors["calibration.0"][1, 0].item()
        manifest.calibration_size = round(1 / math.expm1(first_score * math.log(10)))
