"""Find a model's files, in a folder or on the Hugging Face Hub, and tell versions apart."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tqdm import tqdm

from redraft.errors import RedraftError

# Code and pickled weights are never fetched.
_SAFE_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"]
_EXPORTS = ["onnx/*", "openvino/*", "coreml/*"]
_HASHED_WHOLE = 64 << 20


class _LateBar(tqdm):
    """Appears only if a download takes a while, which a look at the cache does not."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.pop("name", None)
        super().__init__(*args, **options | {"delay": 3, "disable": None})


@cache
def _download(name: str, revision: str | None) -> Path:
    try:
        folder = snapshot_download(
            name,
            revision=revision,
            allow_patterns=_SAFE_FILES,
            ignore_patterns=_EXPORTS,
            tqdm_class=_LateBar,
        )
        return Path(str(folder))
    except Exception as error:  # The Hub client raises HTTP, OS and validation errors alike.
        cause = str(error).strip().splitlines()[0]
        raise RedraftError(
            f"'{name}' is not a folder, and the Hugging Face Hub did not serve it: {cause}"
        ) from error


def locate(name: str | Path, revision: str | None = None) -> Path:
    """The folder of a model, which is downloaded first if ``name`` is a Hub id."""
    path = Path(name).expanduser()
    if path.is_dir():
        if revision is not None:
            raise RedraftError(f"backbone.revision is for a Hub id, and {path} is a folder.")
        return path
    if path.is_file():
        raise RedraftError(f"{path} is a file; give the folder that holds the model.")
    if path.is_absolute() or str(name).startswith("."):
        raise RedraftError(f"The model folder {path} does not exist.")
    return _download(str(name), revision)


def fingerprint(folder: Path, subfolders: bool = False) -> str:
    """A hash of a model's files, wherever they lie.

    Of a file above 64 MB it reads 4 kB in every MB, which any training run alters.
    """
    total = hashlib.blake2b(digest_size=16)
    find = folder.rglob if subfolders else folder.glob
    for path in sorted(path for pattern in _SAFE_FILES for path in find(pattern)):
        size = path.stat().st_size
        total.update(f"{path.name}:{size}".encode())
        stride = 1 << 20
        with path.open("rb") as file:
            for offset in range(0, size, stride):
                file.seek(offset)
                total.update(file.read(stride if size <= _HASHED_WHOLE else 4096))
    return total.hexdigest()


def revision(folder: Path) -> str:
    """The Hub commit of a model, or the fingerprint of a local folder."""
    return folder.name if folder.parent.name == "snapshots" else fingerprint(folder)
