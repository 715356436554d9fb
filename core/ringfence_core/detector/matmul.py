"""Matrix products, most of a score's cost, by the quicker of torch's two CPU libraries."""

import torch
from torch import Tensor

# torch multiplies through MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses it.
USE_ONEDNN = (
    torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
)
# Kernels treat leftover rows with other instructions, which round differently.
ROW_GROUP = 16
# oneDNN is slow to start a call, and compiles for each new height. So it gets few, and tall ones.
TALL_ROWS, TALL_GROUP = 512, 128


def row_group(rows: int) -> int:
    """What so many rows should be padded to a multiple of."""
    return ROW_GROUP if rows < TALL_ROWS else TALL_GROUP


def product(matrix: Tensor, bias: Tensor | None, rows: Tensor) -> Tensor:
    """`rows @ matrix + bias`."""
    count = rows.shape[0]
    if count >= TALL_ROWS and not count % TALL_GROUP:
        return steady_product(matrix, bias, rows)
    return _ordinary_product(matrix, bias, rows)


def steady_product(matrix: Tensor, bias: Tensor | None, rows: Tensor) -> Tensor:
    """By one library at every height, for where the two's rounding would be magnified."""
    if not (USE_ONEDNN and rows.is_cpu and rows.numel() and matrix.numel()):
        return _ordinary_product(matrix, bias, rows)
    # A 1x1 convolution is the one public way to oneDNN that does not copy the rows.
    image, kernel = rows[None, :, None].permute(0, 3, 1, 2), matrix.T[:, :, None, None]
    return torch.mkldnn_convolution(image, kernel, bias, (0, 0), (1, 1), (1, 1), 1)[0, :, :, 0].T


def _ordinary_product(matrix: Tensor, bias: Tensor | None, rows: Tensor) -> Tensor:
    return rows.mm(matrix) if bias is None else torch.addmm(bias, rows, matrix)
