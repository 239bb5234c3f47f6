"""Starts Lockstep and the Trainer as a user would, and measures them from outside."""

import json
import os
import platform
import re
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build")).resolve()
SST2 = ROOT / "configs/sst2.yaml"
RECIPE = ROOT / "benchmarks/recipe.yaml"
STEP_LINE = re.compile(r"\bstep +(\d+)/\d+")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


@dataclass
class Run:
    peak_bytes: int = 0  # the sum of its processes' peak resident memory
    largest_peak_bytes: int = 0  # that of one process
    seconds: float = 0  # from the command to its end
    step_ends: list[float] = field(default_factory=list)  # from the command to each step's line
    step_seconds: list[float] = field(default_factory=list)
    step_tokens: list[int] = field(default_factory=list)  # only Lockstep counts them
    parameters: int = 0  # only the Trainer counts them
    loss: float | None = None  # the mean over its training, likewise
    evaluation: dict[str, float] = field(default_factory=dict)

    @property
    def accuracy(self) -> float | None:
        return self.evaluation.get("eval/accuracy")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return (
        f"{cores()} cores of {names[0] if names else platform.machine()}; "
        f"PyTorch {version('torch')}, transformers {version('transformers')}"
    )


def execute(command: list[str], log: Path, threads: int | None = None) -> Run:
    peaks: dict[int, int] = {}
    run, began = Run(), time.perf_counter()
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    with log.open("w") as output:
        process = psutil.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, text=True
        )

        def copy_lines() -> None:
            for line in process.stdout:
                if STEP_LINE.search(line):
                    run.step_ends.append(time.perf_counter() - began)
                output.write(line)

        reader = threading.Thread(target=copy_lines)
        reader.start()
        while process.poll() is None:
            try:
                for member in [process, *process.children(recursive=True)]:
                    for line in Path(f"/proc/{member.pid}/status").read_text().splitlines():
                        if line.startswith("VmHWM:"):
                            peaks[member.pid] = int(line.split()[1]) * 1024
            except (psutil.NoSuchProcess, OSError):
                pass
            time.sleep(0.25)
        reader.join()
    run.seconds = time.perf_counter() - began
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{log.read_text()[-3000:]}")
    run.peak_bytes = sum(peaks.values())
    run.largest_peak_bytes = max(peaks.values(), default=0)
    return run


def lockstep_command(verb: str, recipe: Path, settings: dict[str, Any]) -> list[str]:
    overrides = [f"{key}={value}" for key, value in ({"device": "cpu"} | settings).items()]
    return [str(BUILD / "bin/lockstep"), verb, str(recipe), *overrides]


def run_lockstep(
    folder: Path,
    workers: int,
    settings: dict[str, Any],
    recipe: Path = SST2,
    threads: int | None = None,
) -> Run:
    """Trains the recipe with these overrides into `folder`."""
    command = lockstep_command("train", recipe, settings)
    command += [f"save_folder={folder}", f"--nproc-per-node={workers}"]
    run = execute(command, folder.with_suffix(".log"), threads)
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    steps = [row for row in rows if "time/step_seconds" in row]
    run.step_seconds = [row["time/step_seconds"] for row in steps]
    run.step_tokens = [row["train/tokens"] for row in steps]
    run.evaluation = rows[-1]
    return run


def run_trainer(result: Path, workers: int, flags: list[str], script: str = "peer.py") -> Run:
    """Runs a peer's script, under torchrun for several workers, with the cores shared evenly."""
    command = [sys.executable]
    # Alone, the Trainer would spread itself over all GPUs.
    if workers > 1 or "--gpu" in flags:
        command = [*TORCHRUN, f"--nproc-per-node={workers}"]
    command += [str(ROOT / "benchmarks" / script), f"--output={result}", *flags]
    run = execute(command, result.with_suffix(".log"), max(1, cores() // workers))
    return read_trainer_result(result, run)


def read_trainer_result(result: Path, run: Run | None = None) -> Run:
    return replace(run or Run(), **json.loads(result.read_text()))
