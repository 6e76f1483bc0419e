"""Turn ``name=value`` arguments into settings, and settings into objects. Hydra stays in here."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from redraft.errors import RedraftError
from redraft.plugins import resolve
from redraft.settings import checked

Config = dict[str, Any]

CONFIGS = Path(__file__).with_name("configs")
# Values that are a user's own text, in which commas, braces and dollars mean nothing.
_TEXT_OPTION = re.compile(r"[\w.]*(?:path|_dir|_file|\.prompt|\.prefill|\.model|\.url|\.name)")


def _compose(job: str, overrides: Sequence[str]) -> Config:
    with hydra.initialize_config_dir(str(CONFIGS.resolve()), version_base="1.3"):
        return cast(
            Config, OmegaConf.to_container(hydra.compose(job, list(overrides)), resolve=True)
        )


def _names(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in config.items():
        yield prefix + name
        if isinstance(value, Mapping):
            yield from _names(value, f"{prefix}{name}.")


def _check_choice(group: str, choice: str) -> None:
    choices = sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))
    if choice not in choices:
        hint = " For a folder or a Hub id, use backbone.path=." if group == "backbone" else ""
        raise RedraftError(
            f"There is no {group} '{choice}'. Choose from: {', '.join(choices)}.{hint}"
        )


def _check_name(name: str, known: Sequence[str]) -> None:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
        advice = f"Did you mean {close[0]}?" if close else "Add --show to see the options."
        raise RedraftError(f"There is no option '{name}' with these groups. {advice}")


def compose(job: str, overrides: Sequence[str]) -> Config:
    """The settings of ``job``, as plain dictionaries."""
    groups, values, texts = [], [], {}
    for override in overrides:
        name, equals, value = override.partition("=")
        # A W&B sweep writes null as Python's None.
        value = "null" if value == "None" else value
        if not equals:
            raise RedraftError(f"'{override}' is not of the form name=value.")
        if (CONFIGS / (group := name.lstrip("+"))).is_dir() and group.isidentifier():
            _check_choice(group, value)
            groups.append(f"{group}={value}")
        elif _TEXT_OPTION.fullmatch(name):
            texts[name] = (
                None if value == "null" else re.sub(r"""(?s)^(['"])(.*)\1$""", r"\2", value)
            )
        else:
            values.append(f"{name}={value}")
    try:
        known = list(_names(_compose(job, groups)))
        for name in [*texts, *(value.partition("=")[0] for value in values if value[0] != "+")]:
            _check_name(name, known)
        config = _compose(job, groups + values)
    except (HydraException, OmegaConfBaseException) as error:
        raise RedraftError(
            f"Cannot read the options {' '.join(overrides)}: {str(error).splitlines()[0]}"
        ) from error
    for name, text in texts.items():
        *parents, last = name.split(".")
        node = config
        for parent in parents:
            node = node[parent]
        node[last] = text
    return config


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def target(group: str, node: Mapping[str, Any]) -> Any:
    """The class that a node's ``_target_`` names."""
    return resolve(f"{group}._target_", node["_target_"], {})


def options(node: Mapping[str, Any]) -> dict[str, Any]:
    """A node's arguments."""
    return {name: value for name, value in node.items() if name != "_target_"}


def instantiate(group: str, node: Mapping[str, Any], **more: Any) -> Any:
    """Build a node's ``_target_``. A bad value is reported under the name that the user typed."""
    with checked(group):
        return target(group, node)(**options(node) | more)
