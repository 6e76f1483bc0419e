"""The ``redraft`` command. It imports nothing heavy until a job starts."""

import argparse
import gc
import io
import os
import sys
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from redraft import __version__
from redraft.errors import RedraftError, printable

_COMMANDS = {
    "train": "train a planner, or with experiment=backbone a small backbone",
    "evaluate": "denoise, correct and score",
    "study": "compare many settings on one backbone",
    "report": "rebuild a run's report.html, or compare several runs",
    "harness": "run lm-evaluation-harness, with its own arguments, on a Redraft pipeline",
}
_EXAMPLES = """

single options, for example:
  run_dir=runs/first seed=1 batch_size=8 task.path=notes.txt sampler.steps=32

Add --show to a command to see all of its options and their values, or --plan for its cost."""


def _options() -> str:
    lines = ["groups and presets:"]
    for folder in sorted(Path(__file__).with_name("configs").iterdir()):
        if folder.name != "sweeps" and (names := sorted(p.stem for p in folder.glob("*.yaml"))):
            lines.append(f"  {folder.name}={'|'.join(names)}")
    return "\n".join(lines) + _EXAMPLES


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "epilog": _options(),
    }
    about = "Better openings and self-correction for diffusion language models."
    parser = argparse.ArgumentParser("redraft", description=about, **style)
    parser.add_argument("--version", action="version", version=f"redraft {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, title="commands", metavar="COMMAND"
    )
    for name, summary in _COMMANDS.items():
        if name == "report":
            command = commands.add_parser(name, help=summary, description=summary)
            command.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder")
            command.add_argument(
                "--output", type=Path, metavar="FILE", help="where to write the page"
            )
        elif name == "harness":
            commands.add_parser(name, help=summary, add_help=False)
        else:
            command = commands.add_parser(name, help=summary, description=summary, **style)
            command.add_argument("overrides", nargs="*", metavar="NAME=VALUE")
            command.add_argument(
                "--from",
                dest="origin",
                type=Path,
                metavar="RUN",
                help="start from the options of this run",
            )
            command.add_argument("--show", action="store_true", help="print the settings and stop")
            command.add_argument(
                "--plan", action="store_true", help="print the settings and their cost, and stop"
            )
    return parser


def _silence_libraries() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("WANDB_SILENT", "true")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("once", module="redraft", category=UserWarning)
        warnings.formatwarning = lambda message, *_, **__: printable(f"warning: {message}\n")


def _share_cores() -> None:
    # An idle OpenMP thread spins for milliseconds, which on busy cores starves the one that it
    # waits for. Torch reads this as it is imported.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")


def _last_import(name: str) -> ModuleType:
    module = import_module(name)
    gc.freeze()
    gc.enable()
    return module


def _harness(words: list[str]) -> None:
    if find_spec("lm_eval") is None:
        raise RedraftError("This needs lm-evaluation-harness: pip install 'redraft[harness]'")
    _last_import("redraft.harness")
    typed = {word.partition("=")[0] for word in words}
    runs = bool(words) and words[0] not in ("ls", "validate")
    if runs and not typed & {"--model", "-M"}:
        words = [*words, "--model", "redraft"]
    # The harness's own default is a GPU, whether or not there is one.
    is_ours = {"redraft", "--model=redraft"} & set(words)
    if is_ours and not typed & {"--device", "--config", "-C"}:
        words = [*words, "--device", "auto"]
    sys.argv[1:] = words
    import_module("lm_eval.__main__").cli_evaluate()


def _run(arguments: argparse.Namespace) -> None:
    # The imports make a million objects that all stay. Searching them for garbage costs a second.
    gc.disable()
    if arguments.command == "harness":
        return _harness(sys.argv[sys.argv.index("harness") + 1 :])
    if arguments.command == "report":
        _last_import("redraft.jobs.report").run(arguments.runs, arguments.output)
        return
    import yaml

    from redraft.config import check_values, compose

    config = compose(arguments.command, arguments.overrides, arguments.origin)
    config.only_plans = arguments.plan
    if arguments.show or arguments.plan:
        print(yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True), end="", flush=True)
    if arguments.plan or not arguments.show:
        check_values(config)
        _last_import(f"redraft.jobs.{config['job']}").run(config)


def main(command: str | None = None) -> None:
    """Run the command line. ``sys.argv`` stays as it is: Lightning starts each rank with it."""
    parser = _parser()
    arguments, rest = parser.parse_known_args([command, *sys.argv[1:]] if command else sys.argv[1:])
    # argparse takes one run of positionals, and options may stand on both sides of a flag.
    is_stray = any(word.startswith("-") or arguments.command == "report" for word in rest)
    if is_stray and arguments.command != "harness":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.overrides = getattr(arguments, "overrides", []) + rest
    _silence_libraries()
    _share_cores()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        _run(arguments)
    except (RedraftError, OSError) as error:
        sys.exit(printable(f"error: {error}"))
    except (KeyboardInterrupt, SystemExit) as stop:
        # Lightning answers Ctrl-C with an exit of its own.
        if not any(isinstance(cause, KeyboardInterrupt) for cause in (stop, stop.__context__)):
            raise
        print("\nStopped. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)
