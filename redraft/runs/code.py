"""Hash the source of some modules, and of all that they import from Redraft or from the user."""

import ast
import importlib.util
import sys
import uuid
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from redraft.hashing import digest

# Plumbing and analysis, which decide no stored result.
_NEUTRAL = (
    "redraft.backbones.hub",
    "redraft.errors",
    "redraft.metrics.intervals",
    "redraft.plugins",
    "redraft.settings",
    "redraft.storage",
    "redraft.studies.curves",
    "redraft.studies.pareto",
    "redraft.studies.results",
    "redraft.studies.traces",
    "redraft.studies.tradeoff",
)
# Parts that a module can work without. They count where a stage is given one, and only there.
_OPTIONAL = {
    "redraft.runs.rounds": ("redraft.runs",),
    "redraft.pipeline": ("redraft.planning", "redraft.decoding.correct", "redraft.editing"),
    "redraft.studies.base": ("redraft.planning",),
    "redraft.lightning_modules.decoding": ("redraft.studies", "redraft.tasks"),
    "redraft.lightning_modules.rollouts": (
        "redraft.pipeline",
        "redraft.planning.opening_planner",
        "redraft.planning.recipe",
    ),
}
_LIBRARIES = {
    "lightning",
    "numpy",
    "torch",
    "torchmetrics",
    "transformers",
    *sys.stdlib_module_names,
}


def _file(module: str) -> Path | None:
    """Where a module's source lies. Nothing is imported to find out."""
    if module in sys.modules:
        origin = getattr(sys.modules[module], "__file__", None)
    else:
        top, *rest = module.split(".")
        spec = importlib.util.find_spec(top) if top != "__main__" else None
        for name in rest:
            spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or []))
        origin = spec and spec.origin
    return Path(origin) if origin and origin.endswith(".py") and Path(origin).is_file() else None


def _syntax(node: Any) -> Any:
    """A tree as plain data: the same under any layout, comments, docstrings and Python."""
    if isinstance(node, list):
        return [
            _syntax(n) for n in node if not (type(n) is ast.Expr and type(n.value) is ast.Constant)
        ]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = ((name, getattr(node, name, None)) for name in node._fields)
    return [type(node).__name__, *((k, _syntax(v)) for k, v in fields if v is not None and v != [])]


def _imports(tree: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """Each imported module, with the name that is taken from it, if any."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((source, alias.name) for alias in node.names)
        elif isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant):
            called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            if called in ("import_module", "__import__") and (name := str(node.args[0].value)):
                yield importlib.util.resolve_name(name, package or name), ""


def _sources(module: str, name: str) -> list[str]:
    """The modules that decide what ``from module import name`` gives."""
    parts = module.split(".")
    if parts[0] != "redraft":  # Importing a user's module runs each package above it.
        return [".".join([*parts, name][:n]) for n in range(1, len(parts) + 1 + bool(name))]
    path = _file(module)
    if name and path and path.stem == "__init__":
        # Our packages only pass names on, and one name must not bring in all of its neighbours.
        if _file(f"{module}.{name}"):
            return [f"{module}.{name}"]
        return [getattr(getattr(import_module(module), name, None), "__module__", module)]
    return [module]


@lru_cache(maxsize=1024)
def _parsed(source: bytes, package: str) -> tuple[str, list[tuple[str, str]]]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # A module that is imported only in a branch that never runs.
        return digest(source), []
    return digest(_syntax(tree))[:12], list(_imports(tree, package))


@cache
def _read(module: str, path: Path) -> tuple[str, set[str]]:
    """A module's hash, and the modules that it imports."""
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    hashed, imports = _parsed(path.read_bytes(), package)
    imported = {found for pair in imports for found in _sources(*pair)}
    optional = _OPTIONAL.get(module, ())
    return hashed, {name for name in imported if not name.startswith(optional)}


def read_sources_afresh() -> None:
    """Call this as a job starts. It then sees one version of each file, however long it runs."""
    _read.cache_clear()


def code_of(modules: Iterable[str]) -> dict[str, str]:
    """A hash of each of ``modules``, and of each local module that they import, however deep.

    An installed package counts only if it holds one of ``modules``.
    """
    waiting = {found for module in modules for found in _sources(module, "")}
    own = {"redraft", *(module.partition(".")[0] for module in waiting)}
    hashes, seen = {}, set(_NEUTRAL)
    while waiting := waiting - seen:
        seen.add(module := waiting.pop())
        if (top := module.partition(".")[0]) in _LIBRARIES:
            continue
        if (path := _file(module)) is None:
            if module == "__main__":  # A notebook has no source, so nothing of it is ever reused.
                hashes[module] = uuid.uuid4().hex[:12]
        elif top in own or not {"site-packages", "dist-packages"} & set(path.parts):
            hashes[module], imported = _read(module, path.absolute())
            waiting |= imported
    return dict(sorted(hashes.items()))
