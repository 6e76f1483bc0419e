"""Bring what format version 1 stored to version 2, in memory.

Version 1 recorded options and files, but of our code nothing and of a user's too little. Work that
used built-ins alone is taken up where all that it did record agrees. A user's plug-in has another
hash now, so it never agrees.
"""

from collections.abc import Mapping
from typing import Any

from redraft.storage import differences

EXAMPLES = "examples (task.path, task.limit, task.prompt)"
# The graders whose verdicts are still those that version 1 stored as a planner's labels.
_GRADERS = {"Arithmetic 1": "redraft.tasks.arithmetic.Arithmetic"}


def _grader(version: str) -> dict[str, str]:
    return {"_target_": _GRADERS.get(version, version)}


def _sampler(options: dict[str, Any]) -> dict[str, Any]:
    """With the values that later options had in effect. No backbone had an exact cache then."""
    cache = {"cache": "auto"} if options.get("cache") == "none" else {}
    return options | cache | {"revise": "none", "guidance": 0.0, "top_p": 1.0}


def migrate_run(manifest: dict[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """A run's manifest. ``config`` holds the corrector's class, which version 1 left out."""
    settings = manifest["settings"] | {"trainer": None}
    if "task" in settings:
        settings["task"] = settings["task"] | {"reward": _grader(settings["task"]["reward"])}
        target = (config.get("correction") or {}).get("_target_")
        corrector = settings["correction"]
        settings["correction"] = corrector | {"_target_": target} if corrector else None
        settings["planner"].pop("_target_", None)
        if "pool" in settings["planner"]:  # A recipe, which could only be an opening's.
            settings["planner"]["_target_"] = "redraft.planning.recipe.Recipe"
        settings["sampler"] = settings["sampler"] and _sampler(settings["sampler"])
    if "study" in settings:
        settings["study"] = settings["study"] | {"plugins": None}
    scorers = {name: scorer | {"file": name} for name, scorer in manifest["scorers"].items()}
    return manifest | {"settings": settings, "scorers": scorers, "grader": None, "migrated": True}


def migrate_store(description: dict[str, Any]) -> dict[str, Any]:
    """A rollout store's ``store.json``, of either version."""
    if description["format_version"] > 1:
        return description
    settings = dict(description["settings"])
    sampler = _sampler(settings["sampler"]) | {"_target_": "redraft.decoding.unmask.Unmask"}
    reward = {"reward": _grader(settings["reward"])}
    return {"settings": settings | {"sampler": sampler, "trainer": None}, "reward": reward}


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """How two identities differ. A migrated one is held to what it recorded."""
    return differences(old, new) if "code" in old else differences(*_shared(old, new))


def _shared(old: Any, new: Any) -> tuple[Any, Any]:
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return old, new
    pairs = {name: _shared(old[name], new[name]) for name in old if name in new}
    return {k: pair[0] for k, pair in pairs.items()}, {k: pair[1] for k, pair in pairs.items()}
