"""Turn ``name=value`` arguments into a job's options.

The files in ``configs/`` choose classes and hold what a preset changes. Every other default is
read from the class itself.
"""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import MISSING, fields, is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic_core import to_jsonable_python

from redraft.errors import RedraftError, no_such_option
from redraft.origin import inherited, refuse_untyped_code, stored_options
from redraft.plugins import PLUGGABLE, instantiate, locate
from redraft.settings import INTERNAL

Config = dict[str, Any]


class Composed(Config):
    """A job's options. ``typed`` holds the groups and options that the user gave, as given."""

    typed: Config
    only_plans: bool = False


CONFIGS = Path(__file__).with_name("configs")
# Values that are a user's own text, in which commas, braces and dollars mean nothing.
_TEXT_OPTION = re.compile(
    r"[\w.]*(?:path|_dir|_file|\.(?:model|url|name|base|baseline|revision|columns\.[^.]+))"
)
# The same, and quotes around them are part of the text too.
_WORDING = re.compile(r"[\w.]*\.(?:prompt|prefill|system)")
_JOBS = {"train": ("planner", "backbone"), "evaluate": ("evaluate",), "study": ("study",)}


@lru_cache(maxsize=256)
def _composed(job: str, choices: tuple[tuple[str, str], ...]) -> Config:
    """Hydra takes a fifth of a second, and a study asks again for each of its methods."""
    defaults = cast(Any, OmegaConf.load(CONFIGS / f"{job}.yaml")).defaults
    read = {name for default in defaults if not isinstance(default, str) for name in default}
    for group, choice in choices:
        if group not in read:
            raise RedraftError(f"{group}={choice} has no effect on `redraft {job}`.")
    with hydra.initialize_config_dir(str(CONFIGS.resolve()), version_base="1.3"):
        composed = hydra.compose(job, [f"{group}={choice}" for group, choice in choices])
    return cast(Config, OmegaConf.to_container(composed))


def _groups(job: str, choices: Mapping[str, str]) -> Config:
    """The options that the job's file and the chosen groups give."""
    for group, choice in choices.items():
        known = sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))
        if choice not in known:
            hint = " For a folder or a Hub id, use backbone.path=." if group == "backbone" else ""
            raise RedraftError(
                f"There is no {group} '{choice}'. Choose from: {', '.join(known)}.{hint}"
            )
    config = deepcopy(_composed(job, tuple(choices.items())))
    if config["job"] not in _JOBS[job]:
        raise RedraftError(f"experiment={choices['experiment']} is for `redraft train`.")
    if not config.pop("has_masks", True) and "sampler" not in choices:
        return _groups(job, {**choices, "sampler": "adaptive"})
    if not config.pop("corrects", True) and job == "evaluate" and "correction" not in choices:
        config["correction"] = {}
    return config


def _parse(name: str, text: str, config: Config) -> Any:
    if text in ("null", "None"):  # A W&B sweep writes null as Python's None.
        return None
    if _WORDING.fullmatch(name):
        return text
    if _TEXT_OPTION.fullmatch(name):
        return re.sub(r"""(?s)^(['"])(.*)\1$""", r"\2", text)
    override = OverridesParser.create().parse_override(f"value={text}")
    if override.is_sweep_override():
        raise RedraftError(f"{name} takes one value, not '{text}'. Write a list as [a,b].")
    value = override.value()
    if isinstance(value, str) and "${" in value:
        return OmegaConf.create({**config, "_value": value})["_value"]
    return value


def _assign(config: Config, name: str, value: Any) -> None:
    """Set a dotted option. A plug-in that gets a parameter becomes a ``_target_`` node."""
    *parents, last = name.split(".")
    node = config
    for parent in parents:
        if not isinstance(node.get(parent), dict):
            node[parent] = {"_target_": node[parent]} if isinstance(node.get(parent), str) else {}
        node = node[parent]
    old = node.get(last)
    target = value.get("_target_") if isinstance(value, dict) else value
    if isinstance(old, dict) and target == old.get("_target_") and isinstance(value, str):
        return  # Named again, a plug-in keeps its parameters.
    if isinstance(old, dict) and isinstance(value, dict) and target in (None, old.get("_target_")):
        for key, item in value.items():
            _assign(old, key, item)
    else:
        node[last] = value


def _defaults(cls: Any) -> dict[str, Any]:
    """The options of a class that have a default, as plain data."""
    cls = getattr(cls, "options", cls)
    if is_dataclass(cls):
        options = [field for field in fields(cls) if field.metadata != INTERNAL]
        made = {field.name: field.default for field in options}
        made |= {f.name: f.default_factory() for f in options if f.default_factory is not MISSING}
    else:
        parameters = inspect.signature(cls).parameters
        made = {name: p.default for name, p in parameters.items() if name != "backbone"}
    plain = (type(None), bool, int, float, str, tuple, list, dict)
    kept = {name: x for name, x in made.items() if type(x) in plain or is_dataclass(x)}
    return to_jsonable_python(kept)


def _with_defaults(option: str, node: Any) -> Any:
    """``node``, with the defaults of every class that it or its members name."""
    if not isinstance(node, dict):
        return node
    if "_target_" not in node:
        return {k: _with_defaults(f"{option}.{k}".lstrip("."), v) for k, v in node.items()}
    filled = {"_target_": None, **_defaults(locate(f"{option}._target_", node["_target_"]))}
    for name, value in node.items():
        default = filled.get(name)
        if isinstance(value, dict) and isinstance(default, str):  # Parameters of a built-in.
            default = {"_target_": default}
        merges = isinstance(value, dict) and isinstance(default, dict)
        filled[name] = default | value if merges else value
    return filled


def _names(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in config.items():
        yield prefix + name
        if isinstance(value, Mapping):
            yield from _names(value, f"{prefix}{name}.")


def _check_name(word: str, composed: Config, config: Config) -> None:
    """Refuse a name that nothing would read. After a +, a class is left to refuse it itself."""
    name = word.lstrip("+")
    group, known = name.partition(".")[0], set(_names(composed)) - {"job"}
    # Only this group's classes are imported, so that a typing mistake is answered soon.
    nodes = [(group, composed.get(group)), (group, config[group])] if group in known else []
    if group == "metrics" and isinstance(config[group], dict):
        nodes += [(f"metrics.{key}", node) for key, node in config[group].items()]
    for option, node in nodes:
        if isinstance(node, dict) and "_target_" in node:
            defaults = _with_defaults(option, {"_target_": node["_target_"]})
            known |= {option, *_names(defaults, f"{option}.")}
    open_ended = ("trainer.", "task.columns.", *(f"{option}." for option in PLUGGABLE))
    classes = tuple(name.removesuffix("_target_") for name in known if name.endswith("._target_"))
    if name not in known and not name.startswith(open_ended + classes * (name != word)):
        raise no_such_option(name, known)


def check_values(config: Composed) -> None:
    """Refuse a wrong value before Lightning is imported. A user's code is left for the job."""
    for group in {name.partition(".")[0] for name in config.typed if "." in name}:
        node = config[group] if isinstance(config[group], dict) else {}
        plugins = (value for name, value in node.items() if f"{group}.{name}" in PLUGGABLE)
        is_ours = str(node.get("_target_")).startswith("redraft.")
        if is_ours and not any("." in str(value) for value in plugins):
            instantiate(group, node)


def varied(config: Config, options: Mapping[str, Any]) -> Composed:
    """A study's ``config`` with a method's groups and dotted options, which count as typed."""
    choices = {name: str(value) for name, value in options.items() if "." not in name}
    corrects = config["correction"] or not any(name.startswith("correction.") for name in options)
    choices = choices if corrects else {"correction": "nll", **choices}
    chosen = _groups("study", choices) if choices else {}
    base = deepcopy({**config, **{group: chosen[group] for group in choices}})
    changed = deepcopy(base)
    for name in sorted(options.keys() - choices.keys(), key=lambda name: name.count(".")):
        _assign(changed, name, options[name])
        _check_name(name, base, changed)
    complete = Composed(_with_defaults("", changed))
    complete.typed = dict(options)
    return complete


def compose(job: str, overrides: Sequence[str], origin: Path | None = None) -> Composed:
    """The options of ``job`` as plain dictionaries. ``origin`` is a run to take them from."""
    choices, values = {}, {}
    for override in overrides:
        name, equals, text = override.partition("=")
        if not equals:
            raise RedraftError(f"'{override}' is not of the form name=value.")
        if (group := name.lstrip("+")).isidentifier() and (CONFIGS / group).is_dir():
            choices[group] = text
        else:
            values[name] = text
    if origin and job == "train" and stored_options(origin)["job"] == "backbone":
        choices.setdefault("experiment", "backbone")
    try:
        config, typed = deepcopy(composed := _groups(job, choices)), {}
        if origin:
            # A group that is typed, or that a typed preset changes, is not taken from the run.
            typed_groups = {g: c for g, c in choices.items() if f"{g}={c}" in overrides}
            plain = _groups(job, {g: c for g, c in choices.items() if g not in typed_groups})
            changed = (name for name in composed if composed[name] != plain.get(name))
            config = inherited(origin, config, {*typed_groups, *changed})
        # Shorter names first, so that a plug-in's parameters may stand before its name.
        for name in sorted(values, key=lambda name: name.count(".")):
            typed[name.lstrip("+")] = value = _parse(name.lstrip("+"), values[name], config)
            _assign(config, name.lstrip("+"), value)
    except (HydraException, OmegaConfBaseException, RecursionError, ValueError) as error:
        given, cause = " ".join(overrides), str(error).partition("\n")[0]
        raise RedraftError(f"Cannot read the options {given:.200}: {cause:.200}") from error
    if origin:
        refuse_untyped_code(origin, config, typed, CONFIGS)
    for word in values:
        _check_name(word, composed, config)
    complete = Composed(_with_defaults("", config))
    complete.typed = choices | typed
    return complete
