"""Matrix products, through oneDNN where it is faster than torch's default library."""

import torch
from torch import Tensor

# torch's default, MKL, does not use AVX-512 on AMD processors, and oneDNN does.
USE_ONEDNN = (
    torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
)
# CPU kernels take rows in blocks and round leftover rows differently, so batches are padded to a
# multiple of this. A larger value covers larger blocks, but wastes more work on a small batch.
ROW_MULTIPLE = 16
# oneDNN has a high cost per call, so only batches of at least this many rows use it. With a larger
# value, more batches avoid that cost, but they also miss the faster product.
MIN_ONEDNN_ROWS = 512
# oneDNN compiles a kernel for each row count, so tall batches are padded to a multiple of this.
# A larger value means fewer compilations and more padding.
TALL_ROW_MULTIPLE = 128


def row_multiple(count: int) -> int:
    """A batch of `count` rows should be padded to a multiple of the returned number."""
    return ROW_MULTIPLE if count < MIN_ONEDNN_ROWS else TALL_ROW_MULTIPLE


def matmul(rows: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `rows @ matrix + bias`. Only tall, padded batches use oneDNN."""
    count = rows.shape[0]
    if count >= MIN_ONEDNN_ROWS and not count % TALL_ROW_MULTIPLE:
        return consistent_matmul(rows, matrix, bias)
    return _ordinary_matmul(rows, matrix, bias)


def consistent_matmul(rows: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """Like `matmul`, but the choice of library does not depend on the number of rows.

    The libraries round differently. Use this where a later step would magnify the difference.
    """
    if USE_ONEDNN and rows.is_cpu and rows.numel() and matrix.numel():
        return _onednn_matmul(rows, matrix, bias)
    return _ordinary_matmul(rows, matrix, bias)


def _onednn_matmul(rows: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    # A 1x1 convolution is torch's only public route to oneDNN that does not copy the rows.
    image, kernel = rows[None, :, None].permute(0, 3, 1, 2), matrix.T[:, :, None, None]
    return torch.mkldnn_convolution(image, kernel, bias, (0, 0), (1, 1), (1, 1), 1)[0, :, :, 0].T


def _ordinary_matmul(rows: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    return rows.mm(matrix) if bias is None else torch.addmm(bias, rows, matrix)
