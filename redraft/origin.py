"""``--from RUN``: take a run's options, and run no code just because its folder names some."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from redraft.errors import RedraftError
from redraft.plugins import PLUGGABLE, locate, targets

Config = dict[str, Any]


def _load(path: Path) -> Any:
    try:
        return yaml.safe_load(path.expanduser().read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise RedraftError(f"--from: cannot read {path}: {' '.join(str(error).split())}") from error


def stored_options(run: Path) -> Config:
    """The ``config.yaml`` of a run."""
    stored = _load(run / "config.yaml")
    if not isinstance(stored, dict) or not {"job", "backbone", "planner"} <= stored.keys():
        raise RedraftError(f"--from: {run / 'config.yaml'} is not the config of a run.")
    return stored


def inherited(run: Path, composed: Config, replaced: Collection[str]) -> Config:
    """``composed``, with the run's options in place of all its own but the ``replaced`` ones."""
    stored = stored_options(run)
    if stored["job"] == "backbone" != composed["job"]:
        raise RedraftError(f"--from: {run} trained a backbone. Use backbone.path={run}/backbone.")
    if stored["job"] == "planner" != composed["job"]:
        stored["planner"]["path"] = str(run / "planner")
    elif stored["job"] != composed["job"] and not stored["planner"].get("path"):
        del stored["planner"]  # A recipe with no trained planner means nothing to another job.
    for name in stored.keys() & {"backbone", "model"} & composed.keys():
        stored[name] = composed[name] | stored[name]  # Format 1 named no class for these.
    kept = stored.keys() - {"job", "run_dir", *replaced}
    return {name: stored[name] if name in kept else value for name, value in composed.items()}


def _foreign(value: Any, option: str = "") -> Iterator[tuple[str, str]]:
    """Each option that names code or another machine, with that name."""
    last = option.rpartition(".")[2]
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _foreign(item, f"{option}.{name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _foreign(item, option)
    elif option == "study.path" and value is not None:
        yield from _foreign(_load(Path(str(value))), option="study.path:")
    elif last == "_target_" or any(name.endswith(f".{last}") for name in PLUGGABLE):
        yield from [(option, str(value))] if value is not None else []
    elif last == "url" and urlsplit(str(value)).hostname not in ("localhost", "127.0.0.1", "::1"):
        yield option, str(value)  # It would get the texts, and the judge's key.


def refuse_untyped_code(run: Path, config: Config, typed: Config, configs: Path) -> None:
    """Raise unless all code that ``config`` names is ours, or is in the ``typed`` options too."""
    trusted = {path for file in configs.rglob("*.yaml") for path in targets(_load(file))}
    classes = (value for name, value in typed.items() if name.endswith("._target_"))
    for path in [*trusted, *(path for path in classes if "." in str(path))]:
        locate("_target_", path)  # A class declares which of its options take plug-ins.
    trusted.update(*(option.built_in for option in PLUGGABLE.values()))
    trusted.update(name for _, name in _foreign(typed))
    untyped = {
        f"study.path={config['study']['path']}"
        if option.startswith("study.path:")
        else f"{option}={name}"
        for option, name in _foreign(config)
        if name not in trusted
    }
    if untyped:
        raise RedraftError(
            f"{run} names code or a server that is not Redraft's. To use it, type it again: "
            + " ".join(sorted(untyped))
        )
