"""``python -m benchmarks [SUITE ...]``. It runs on a GPU, in bfloat16, if there is one."""

import argparse
import platform
from pathlib import Path

import torch
import transformers

from benchmarks import features, infilling, repair, rollouts, shortcuts, workflows
from benchmarks.timing import DEVICE, matmul_rate

SPEED = (
    features.gidd,
    features.llada,
    features.scorers,
    shortcuts.stopping,
    shortcuts.heads,
    workflows.commands,
    workflows.grid,
    workflows.ranks,
)
OTHERS = (
    features.families,
    shortcuts.whole_llada,
    workflows.contention,
    workflows.scale,
    workflows.invariance,
    workflows.threshold,
    rollouts.memory,
    rollouts.savings,
    repair.repair,
    repair.repair_models,
    repair.repair_int8,
    repair.repair_answers,
    repair.repair_noise,
    repair.repair_scale,
    infilling.infilling,
)


def main() -> None:
    suites = {suite.__name__: suite for suite in (*SPEED, *OTHERS)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(suites)}; by default the first {len(SPEED)}"
    )
    parser.add_argument(
        "--folder", type=Path, default=Path("runs/benchmarks"), help="for the random checkpoints"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - suites.keys():
        parser.error(f"there is no suite {unknown.pop()}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    hardware = (
        torch.cuda.get_device_name()
        if DEVICE == "cuda"
        else f"{platform.machine()}, {torch.get_num_threads()} threads"
    )
    print(f"{hardware}, torch {torch.__version__}, matmul {matmul_rate() / 1e9:.0f} GFLOP/s")
    for name in arguments.suites or list(suites)[: len(SPEED)]:
        for row in suites[name](arguments.folder.resolve()):
            cells = (
                f"{key}: {value:.4g}" if isinstance(value, float) else f"{key}: {value}"
                for key, value in row.items()
                if key != "work"
            )
            print(f"{row['work']:<44}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
