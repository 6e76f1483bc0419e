"""Run jobs on CPU tensors that claim to be on a GPU, and fail where a GPU would.

A tensor is "on the GPU" if its storage carries a mark. All arithmetic is real.
"""

import sys
from contextlib import nullcontext
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
# They take tensors from both sides on a real GPU too.
_MAY_MIX = {
    "copy_",
    "__set__",
    "_has_compatible_shallow_copy_type",
    "backward",
    "expand_as",
    "view_as",
}


def _on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _device(value):
    return torch.device(value).type if isinstance(value, str | torch.device) else None


class FakeGpu(TorchFunctionMode):
    operations = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        on_gpu = any(map(_on_gpu, tensors))
        if name == "__get__" and on_gpu:
            claims = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if func.__self__.__name__ in claims:
                return claims[func.__self__.__name__]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, *args, **kwargs)
        if name in ("numpy", "__array__") and on_gpu:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("__getitem__", "__setitem__"):  # An index may be on the CPU.
            tensors = [x for x in (args[0], *args[2:]) if isinstance(x, torch.Tensor)]
        is_move = name in ("tensor", "as_tensor") or name.startswith("new_")
        if on_gpu and name not in _MAY_MIX and not is_move:
            FakeGpu.operations += 1
            if any(not _on_gpu(x) and x.ndim for x in tensors):
                raise RuntimeError(f"{name}: found two devices, cuda:0 and cpu")
        if asked := _device(kwargs.get("device")):
            on_gpu = asked == "cuda"
            kwargs["device"] = CPU if on_gpu else kwargs["device"]
        result = func(*args, **kwargs)
        for tensor in tree_leaves(result) if on_gpu and name != "copy_" else ():
            if isinstance(tensor, torch.Tensor):
                tensor.untyped_storage().on_gpu = True
        return result

    def _move(self, name, tensor, *args, **kwargs):
        target, dtype = name if name in ("cpu", "cuda") else None, tensor.dtype
        for given in (*args, *kwargs.values()):
            if isinstance(given, torch.Tensor):
                target, dtype = "cuda" if _on_gpu(given) else "cpu", given.dtype
            target, dtype = _device(given) or target, given if type(given) is torch.dtype else dtype
        if target == "meta":
            return tensor.to("meta", dtype)
        on_gpu = _on_gpu(tensor) if target is None else target == "cuda"
        moved = tensor.to(dtype, copy=on_gpu != _on_gpu(tensor) or kwargs.get("copy", False))
        moved.untyped_storage().on_gpu = on_gpu
        return moved


def main(jobs):
    import sentence_transformers  # noqa: F401 (At import, libraries ask a GPU for more.)
    from support import run

    import redraft.jobs.evaluate  # noqa: F401

    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "set_device": None,
        "get_device_name": "a fake",
        "get_device_capability": (7, 0),
        "get_rng_state_all": [],
        "set_rng_state_all": None,
        "is_current_stream_capturing": False,
        "device": nullcontext(),
    }
    for name, answer in answers.items():
        patch.object(torch.cuda, name, lambda *_, answer=answer, **__: answer).start()
    with FakeGpu():
        for job in jobs:
            before = FakeGpu.operations
            command, options = job.split(" ", 1)
            run(command, f"trainer.accelerator=cuda run_dir=null {options}")
            assert FakeGpu.operations > before + 100, job


if __name__ == "__main__":
    main(sys.argv[1:])
