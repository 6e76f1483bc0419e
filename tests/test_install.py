"""Each install goes into a new environment, which borrows only the dependencies of this one."""

import shutil
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from support import ROOT, shell

from redraft import __version__

PACKAGED = ("redraft", "callbacks", "configs", "datamodules", "lightning_modules")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in PACKAGED:
        shutil.copytree(
            ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for step in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m all"):
        shell(["git", *step.split()], cwd=folder)
    return folder


def files(folder):
    return {
        path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.mark.parametrize("kind", ["wheel", "git", "editable"])
def test_the_installed_command_runs_outside_the_checkout(source, tmp_path, kind):
    clone, pip = (
        shutil.copytree(source, tmp_path / "clone", symlinks=True),
        [sys.executable, "-m", "pip"],
    )
    target = {"git": [f"git+{clone.as_uri()}"], "editable": ["--editable", clone]}.get(kind)
    if kind == "wheel":
        shell([*pip, "wheel", "--no-deps", clone])
        (wheel,) = target = list(tmp_path.glob("*.whl"))
        tracked = (p.relative_to(source) for name in PACKAGED for p in files(source / name))
        assert {f"redraft/{p}".replace("redraft/redraft/", "redraft/") for p in tracked} <= set(
            zipfile.ZipFile(wheel).namelist()
        )
    venv.create("env", symlinks=True)
    shell([*pip, "--python", "env/bin/python", "install", "--no-deps", *target])
    (packages,) = Path("env/lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    before, redraft = files(Path("env")) | files(clone), tmp_path / "env/bin/redraft"

    where = shell(["env/bin/python", "-c", "import redraft; print(redraft.__file__)"]).stdout
    assert where.startswith(str(tmp_path))
    assert shell([redraft, "--version"]).stdout == f"redraft {__version__}\n"
    assert all(
        word in shell([redraft, "--help"]).stdout
        for word in ("experiment=backbone|", "high_quality", "cpu_ddp")
    )
    if kind == "wheel":
        train = [redraft, "train", "planner=default", "task.limit=5", "planner.epochs=1"]
        assert "best untrained" in shell(train).stdout
    ranks = ["trainer=cpu_ddp"] * (kind == "wheel")
    assert "self_ppl" in shell([redraft, "evaluate", "task.limit=5", *ranks]).stdout
    assert files(Path("env")) | files(clone) == before


def test_help_imports_nothing_heavy_and_errors_show_no_traceback():
    imports = shell([sys.executable, "-X", "importtime", "-m", "redraft", "--help"]).stderr
    assert "argparse" in imports and "torch" not in imports and "hydra" not in imports
    error = shell([sys.executable, ROOT / "evaluate.py", "tusk=text"], code=1).stderr
    assert error.startswith("error: There is no option 'tusk'") and len(error.splitlines()) == 1


def test_make_refuses_an_old_python_before_it_builds_anything():
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, name)
    assert "needs Python 3.11" in shell(["make", "run", "PYTHON=false"], code=2).stdout
    assert not Path(".venv").exists()
