"""One function from objects to all that decides their result: options, files and code."""

import hashlib
import inspect
import json
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from redraft.backbones import Backbone, hub
from redraft.hashing import digest
from redraft.plugins import Plugin, locate, targets
from redraft.runs.code import code_of
from redraft.settings import INTERNAL

Identity = dict[str, Any]
_PLAIN = (bool, int, float, str, type(None))
_CONTAINERS = (list, tuple, set, frozenset, dict)


def identify(**parts: Any) -> Identity:
    """``parts`` as JSON data, with the hash of each module that they rest on under ``code``.

    Equal identities give equal results. Under the key ``_code_``, a mapping lists further
    classes or modules whose code counts.

    Example:
        >>> from redraft.decoding.unmask import Unmask
        >>> identity = identify(sampler=Unmask(steps=8))
        >>> identity["sampler"]["steps"], "redraft.decoding.orders" in identity["code"]
        (8, True)
    """
    describer = _Describer()
    described = describer.describe(parts)
    return json.loads(json.dumps({**described, "code": code_of(describer.modules)}))


def file_digest(path: Path) -> str:
    """A hash of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _with_content(value: Any) -> Any:
    """A parameter that names a file or a model's folder counts by what that holds."""
    if isinstance(value, Mapping):
        return {name: _with_content(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_content, value))
    if isinstance(value, str | Path) and os.path.isfile(value):
        return f"{Path(value).name} {file_digest(Path(value))}"
    if isinstance(value, str | Path) and os.path.isfile(os.path.join(value, "config.json")):
        return f"{Path(value).name} {hub.fingerprint(Path(value), subfolders=True)}"
    return str(value) if isinstance(value, Path) else value


class _Describer:
    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.enclosing: list[int] = []

    def describe(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return value
        if id(value) in self.enclosing:
            return "itself"
        self.enclosing.append(id(value))
        described = self._compound(value)
        self.enclosing.pop()
        return described

    def _compound(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            self.modules |= {getattr(code, "__module__", code) for code in value.get("_code_", ())}
            return {str(k): self.describe(item) for k, item in value.items() if k != "_code_"}
        if isinstance(value, list | tuple | set | frozenset):
            items = value if isinstance(value, list | tuple) else sorted(value, key=repr)
            return [self.describe(item) for item in items]
        if isinstance(value, Plugin):
            paths = list(targets(value.node))
            homes = [locate("_target_", path).__module__ for path in paths]
            # The module that is named counts too, as it may only pass the object on.
            homes += [path.rpartition(".")[0] for path in paths if not path.startswith("redraft.")]
            name = self._named(paths[0], *homes)
            return self.describe(_with_content({**value.node, "_target_": name}))
        if isinstance(value, Path):
            return _with_content(value)
        if isinstance(value, torch.Tensor | np.ndarray):
            array = value.detach().cpu().double().numpy() if torch.is_tensor(value) else value
            return hashlib.sha256(array.tobytes()).hexdigest()[:32]
        if inspect.isclass(value):
            return self._named(f"{value.__module__}.{value.__qualname__}", value.__module__)
        return self.describe(self._parts(value))

    def _parts(self, value: Any) -> Any:
        """What an object that was made in Python consists of."""
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if inspect.isfunction(value):
            outer, name = inspect.getclosurevars(value), f"{value.__module__}.{value.__qualname__}"
            data = {k: v for k, v in outer.globals.items() if isinstance(v, _PLAIN + _CONTAINERS)}
            place = digest(*value.__code__.co_positions())  # The lambdas of a module share a name.
            given = value.__defaults__, value.__kwdefaults__, outer.nonlocals, data
            return self._named(name, value.__module__), place, *given
        if isinstance(value, Backbone):
            return value.checkpoint.on(value.device.type)
        if isinstance(value, torch.nn.Module):
            return {"_target_": type(value), "weights": digest(self.describe(value.state_dict()))}
        # Of a subclass that is no dataclass itself, the fields are not the whole state.
        if is_dataclass(value) and "__dataclass_fields__" in vars(type(value)):
            pairs = ((field, getattr(value, field.name)) for field in fields(value))
            state = {f.name: x for f, x in pairs if f.metadata != INTERNAL or x is not f.default}
            return {"_target_": type(value), **state}
        # With no attributes to go by, the address in its repr keeps it from matching by mistake.
        has_state = hasattr(value, "__dict__") and not inspect.ismodule(value)
        return {"_target_": type(value), **vars(value)} if has_state else repr(value)

    def _named(self, name: str, *modules: str) -> str:
        """A user's name carries a hash, so that a refusal names the option whose code changed."""
        self.modules.update(modules)
        return name if name.startswith("redraft.") else f"{name} {digest(code_of(modules))[:12]}"
