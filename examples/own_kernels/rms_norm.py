"""RMSNorm in Triton, with one program for each row."""

import torch
import triton
import triton.language as tl


@triton.jit
def _rms_norm_row(x, gain, y, d, BLOCK: tl.constexpr):
    start, columns = tl.program_id(0) * d, tl.arange(0, BLOCK)
    inside = columns < d
    row = tl.load(x + start + columns, mask=inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / d + 1e-6)
    weights = tl.load(gain + columns, mask=inside).to(tl.float32)
    tl.store(y + start + columns, row * scale * weights, mask=inside)


def rms_norm(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    n, d = x.shape
    y = torch.empty_like(x)
    _rms_norm_row[(n,)](x, gain, y, d, BLOCK=triton.next_power_of_2(d))
    return y
