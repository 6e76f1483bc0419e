"""Look up a built-in by name, or a user's own object by its import path."""

import os
import pkgutil
import sys
from collections.abc import Mapping
from typing import Any

from redraft.errors import RedraftError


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
