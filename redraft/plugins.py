"""The one way from a name in an option to an object, built-in or a user's own.

An option takes a built-in's name, ``module.name``, or ``{_target_: module.name, ...}`` with
parameters. A class is called with them. A function gets them as keywords on every call.
"""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from hydra import utils as hydra
from hydra.errors import InstantiationException
from pydantic import AfterValidator

from redraft.errors import RedraftError
from redraft.settings import checked


class Pluggable(NamedTuple):
    """An option that takes plug-ins: its built-ins, and what builds and checks a value."""

    built_in: Mapping[str, Any]
    check: Callable[[Any], Any]


PLUGGABLE: dict[str, Pluggable] = {}


@dataclass(frozen=True)
class Plugin:
    """What a user named, and the object that it gave."""

    node: Mapping[str, Any] = field(hash=False)
    built: Any = field(compare=False, repr=False)


def targets(value: Any) -> Iterator[str]:
    """Every ``_target_`` within nested options."""
    if isinstance(value, Mapping):
        yield from [str(value["_target_"])] if "_target_" in value else []
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from targets(item)


def locate(option: str, path: Any) -> Any:
    """The object that ``module.name`` names."""
    # The installed command, unlike a script, does not look for modules in the working folder.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return hydra.instantiate({"_target_": str(path)}, _partial_=True).func
    except InstantiationException as error:
        cause = str(error.__cause__ or error).splitlines()[:2]
        raise RedraftError(f"{option}: cannot import '{path}': {' '.join(cause)}") from error


def nested(option: str, value: Any) -> Any:
    """``value``, with each ``_target_`` in it built by Hydra."""
    if not [locate(option, path) for path in targets(value)]:
        return value  # Hydra would read the dollars and braces in a user's text.
    try:
        return hydra.instantiate({"value": value}, _convert_="all")["value"]
    except InstantiationException as error:
        raise RedraftError(f"{option}: {error.__cause__ or error}") from error


def instantiate(option: str, node: Mapping[str, Any], call: bool = True, **more: Any) -> Any:
    """Build a node's ``_target_``. Without ``call``, a function is only given its parameters."""
    if "_target_" not in node:
        raise RedraftError(f"{option} needs a _target_, which names its class or function.")
    target = locate(option, node["_target_"])
    parameters = {name: value for name, value in node.items() if name != "_target_"}
    for name, value in parameters.items():
        # Our own settings build their plug-ins themselves, since they know which kind they need.
        if f"{option}.{name}" not in PLUGGABLE and not target.__module__.startswith("redraft."):
            parameters[name] = nested(f"{option}.{name}", value)
    parameters |= more
    try:
        with checked(option):
            if call or inspect.isclass(target):
                return target(**parameters)
        inspect.signature(target).bind_partial(**parameters)
    except (TypeError, ValueError) as error:
        raise RedraftError(f"{option}: cannot build {node['_target_']}: {error}") from error
    return partial(target, **parameters)


def pluggable(option: str, built_in: Mapping[str, Any], base: type | None = None) -> Any:
    """The annotation of a setting that takes a plug-in: an instance of ``base``, or a function.

    The setting then holds a built-in's name, a ``Plugin``, or an object that was given in Python.
    """
    wanted = f"{''.join(f'{name}, ' for name in built_in)}{'or ' * bool(built_in)}your own"

    def check(value: Any) -> Any:
        given, node = value, {"_target_": value} if isinstance(value, str) else value
        if isinstance(value, str) and value in built_in:
            return value
        if isinstance(node, Mapping):
            if known := built_in.get(str(node.get("_target_"))):
                node = {**node, "_target_": f"{known.__module__}.{known.__name__}"}
            if "." in str(node.get("_target_", ".")):
                value = Plugin(node, instantiate(option, node, call=base is not None))
        elif inspect.isclass(value):
            value = value()
        built = value.built if isinstance(value, Plugin) else value
        if not (isinstance(built, base) if base else callable(built)):
            kind = f"subclass of {base.__name__}" if base else "function"
            raise RedraftError(f"{option} is {given!r}; give {wanted} {kind}, as module.name.")
        return value

    PLUGGABLE[option] = Pluggable(built_in, check)
    return AfterValidator(check)


def resolve(value: Any, built_in: Mapping[str, Any]) -> Any:
    """The object behind a ``pluggable`` setting."""
    if isinstance(value, str):
        return built_in[value]() if inspect.isclass(built_in[value]) else built_in[value]
    return value.built if isinstance(value, Plugin) else value
