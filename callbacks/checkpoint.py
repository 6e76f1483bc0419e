"""Lightning checkpoints as safetensors, so that resuming a run never unpickles anything."""

import json
from pathlib import Path
from typing import Any

from lightning.pytorch.plugins import TorchCheckpointIO
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from redraft.errors import RedraftError
from redraft.storage import write_bytes

SUFFIX = ".safetensors"


def _flatten(value: Any, tensors: dict[str, Tensor]) -> Any:
    """A JSON form of ``value``, whose tensors move to ``tensors``."""
    if isinstance(value, Tensor):
        tensors[name := str(len(tensors))] = value.detach().cpu().contiguous().clone()
        return {"tensor": name}
    if isinstance(value, dict):  # As pairs, since an optimizer's keys are integers.
        return {"pairs": [[key, _flatten(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_flatten(item, tensors) for item in value]
    return value


def _restore(value: Any, file: Any) -> Any:
    if isinstance(value, list):
        return [_restore(item, file) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return file.get_tensor(value["tensor"]).clone()
    return {key: _restore(item, file) for key, item in value["pairs"]}


class SafetensorsCheckpoints(TorchCheckpointIO):
    """For paths that end in ``SUFFIX``. A user's own ``.ckpt`` files stay Lightning's."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, *more: Any, **named: Any
    ) -> None:
        if Path(path).suffix != SUFFIX:
            return super().save_checkpoint(checkpoint, path, *more, **named)
        tensors: dict[str, Tensor] = {}
        layout = json.dumps(_flatten(checkpoint, tensors), default=str)
        write_bytes(Path(path), save(tensors, {"layout": layout}))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            with safe_open(path, "pt") as file:
                return _restore(json.loads(file.metadata()["layout"]), file)
        except SafetensorError as error:
            raise RedraftError(f"{path} is damaged. Delete it to train from the start.") from error
