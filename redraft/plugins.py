"""Look up a built-in by name, or a user's own object by its import path."""

import inspect
import os
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from redraft.errors import RedraftError
from redraft.hashing import digest


def resolve(option: str, name: Any, built_in: Mapping[str, Any]) -> Any:
    """``built_in[name]``, or the object that ``module.attribute`` names. Objects pass through."""
    if not isinstance(name, str):
        return name
    if name in built_in:
        return built_in[name]
    if "." not in name and ":" not in name:
        choices = "".join(f"{choice}, " for choice in built_in)
        raise RedraftError(f"{option} is '{name}'; give {choices}or your own module.name.")
    # The installed command, unlike a script, does not look for modules in the working folder.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise RedraftError(f"{option}: cannot import '{name}': {error}") from error


def version(option: str, name: Any) -> Any:
    """A built-in's name, or an import path with a hash of its module."""
    if not isinstance(name, str) or name.isidentifier():
        return name
    resolve(option, name, {})
    module = pkgutil.resolve_name(name.replace(":", ".").rpartition(".")[0])
    return f"{name} {digest(Path(inspect.getfile(module)).read_bytes())[:12]}"


def with_versions(group: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """``options``, with the ``version`` of each that can name a user's code."""
    code = ("order", "schedule", "selector")
    return {k: version(f"{group}.{k}", v) if k in code else v for k, v in options.items()}
