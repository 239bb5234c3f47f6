"""What a run costs beside its steps: starting, a second worker, and a checkpoint."""

import argparse
import random
import statistics
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from huggingface_hub import snapshot_download
from runs import Run, describe_machine
from turns import Setup, take_turn
from workloads import WORKLOADS, Row, Workload

PROGRAMS = ("Lockstep", "Trainer")
SAVE_STEP = 10


def draw(workload: Workload, data: Path, steps: int) -> list[Row]:
    return workload.draw(data, None, steps * workload.batch, random.Random(0))


def start(data: Path) -> str:
    """Both read the model from a folder, and tokenise ten batches."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    folder = snapshot_download(name, allow_patterns=["*.json", "vocab.txt", "model.safetensors"])
    workload = replace(WORKLOADS["sst2"], model=folder)
    rows = draw(workload, data, 10)
    turns = [
        [take_turn(Setup(program, 2), workload, rows).step_ends[0] for program in PROGRAMS]
        for _ in range(3)
    ]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    return f"| To the end of step 1 | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f} |"


def scaling(data: Path) -> str:
    """Workers of one thread each. The first step is not timed."""
    workload = replace(WORKLOADS["ragged"], batch=32)
    rows = draw(workload, data, 3)
    one, two = (
        sum(take_turn(Setup("Lockstep", count, threads=1), workload, rows).step_seconds[1:])
        for count in (1, 2)
    )
    speeds = f"{2 * workload.batch / two:.2f} against {2 * workload.batch / one:.2f} samples/s"
    return f"| Two workers against one | {speeds} | | {one / two:.2f} |"


def delays(run: Run) -> tuple[float, float]:
    """How long the steps stand still for the save, and all the time that it costs them."""
    gaps = [later - earlier for earlier, later in pairwise(run.step_ends)]
    before, after = gaps[1 : SAVE_STEP - 1], gaps[SAVE_STEP - 1 :]
    # Lockstep's step times leave the save out. The Trainer's next step includes it.
    following = run.step_seconds[SAVE_STEP] if run.step_tokens else statistics.mean(before)
    return after[0] - following, sum(after) - len(after) * statistics.mean(before)


def checkpoint(data: Path) -> str:
    """bert-base with its optimizer's state, amid equal steps of one row."""
    workload = replace(WORKLOADS["sst2"], batch=1)
    (row,) = draw(workload, data, 1)
    rows = [row | {"label": step % 2} for step in range(2 * SAVE_STEP - 1)]
    turns = [
        [delays(take_turn(Setup(program), workload, rows, SAVE_STEP)) for program in PROGRAMS]
        for _ in range(3)
    ]
    lines = []
    for kind, name in enumerate(["A checkpoint's pause", "The same with the steps that it slows"]):
        ours, theirs = (statistics.median(turn[it][kind] for turn in turns) for it in (0, 1))
        lines.append(f"| {name} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f} |")
    return "\n".join(lines)


def main() -> None:
    parts = {part.__name__: part for part in (start, scaling, checkpoint)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts), help="default: all")
    parser.add_argument("--data", type=Path, required=True, help="has sst2/train.tsv")
    args = parser.parse_args()
    print(f"{describe_machine()}\n\n| | Lockstep | Trainer | Ratio |\n|---|---|---|---|")
    for name in args.parts or parts:
        print(parts[name](args.data), flush=True)


if __name__ == "__main__":
    main()
