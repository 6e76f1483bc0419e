"""Exact speed-ups for frozen float32 models on an x86 CPU."""

import ctypes
import mmap
import platform

import torch
from torch import Tensor, nn

# Below this many weights, the call costs more than it saves.
_SMALLEST = 256 * 256
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MADV_PAGEOUT = 21
HAS_ONEDNN = platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()


class PackedLinear(nn.Linear):
    """A linear layer whose weight is laid out once for oneDNN, as ``torch.compile`` would do.

    The default kernel lays it out again on every call, which for a vocabulary head and a few
    rows takes longer than the product.
    """

    def forward(self, input: Tensor) -> Tensor:
        if input.numel() == 0:
            return input.new_empty(*input.shape[:-1], self.out_features)
        input = input.float()  # Autocast hands it half precision.
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


def pack_linear_layers(model: nn.Module) -> None:
    """Pack the large layers of a model that will stay on the CPU, and never be trained or saved."""
    if not HAS_ONEDNN:
        return
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.weight.numel() >= _SMALLEST:
            weight = layer.weight.detach()
            if weight.is_cpu and weight.dtype == torch.float32:
                packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)
                layer.weight, layer.__class__ = nn.Parameter(packed, False), PackedLinear


def page_out(weight: Tensor) -> None:
    """Give back all freed pages, and a weight's, which Linux can read from its file again."""
    if platform.libc_ver()[0] == "glibc":
        libc, start = ctypes.CDLL(None), weight.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(weight.nbytes), _MADV_PAGEOUT)
        libc.malloc_trim(0)


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors. By default it returns them, and every page faults anew.

    This holds for the whole process, so only the command line asks for it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
