"""Starts Lockstep and the Trainer as a user would, and measures them from outside."""

import json
import os
import platform
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build")).resolve()
SST2 = ROOT / "configs/sst2.yaml"


@dataclass
class Run:
    step_seconds: list[float]
    peak_bytes: int
    evaluation: dict[str, float]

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


def execute(command: list[str], log: Path, environment: dict[str, str] | None = None) -> int:
    """Runs a command, and returns the sum of its processes' peak resident memory."""
    peaks: dict[int, int] = {}
    with log.open("w") as output:
        process = psutil.Popen(
            command, stdout=output, stderr=subprocess.STDOUT, env=os.environ | (environment or {})
        )
        while process.poll() is None:
            try:
                for member in [process, *process.children(recursive=True)]:
                    for line in Path(f"/proc/{member.pid}/status").read_text().splitlines():
                        if line.startswith("VmHWM:"):
                            peaks[member.pid] = int(line.split()[1]) * 1024
            except (psutil.NoSuchProcess, OSError):
                pass
            time.sleep(0.25)
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{log.read_text()[-3000:]}")
    return sum(peaks.values())


def lockstep_command(verb: str, recipe: Path, settings: dict[str, Any]) -> list[str]:
    overrides = [f"{key}={value}" for key, value in ({"device": "cpu"} | settings).items()]
    return [str(BUILD / "bin/lockstep"), verb, str(recipe), *overrides]


def run_lockstep(folder: Path, workers: int, settings: dict[str, Any], recipe: Path = SST2) -> Run:
    """Trains the recipe with these overrides into `folder`."""
    command = lockstep_command("train", recipe, settings)
    command += [f"save_folder={folder}", f"--nproc-per-node={workers}"]
    peak = execute(command, folder.with_suffix(".log"))
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    seconds = [row["time/step_seconds"] for row in rows if "time/step_seconds" in row]
    return Run(seconds, peak, rows[-1])


def run_trainer(result: Path, workers: int, flags: list[str]) -> Run:
    """Runs peer.py, under torchrun for several workers, with the cores shared evenly."""
    command = [sys.executable]
    # Alone, the Trainer would spread itself over all GPUs.
    if workers > 1 or "--gpu" in flags:
        command += ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        command += [f"--nproc-per-node={workers}"]
    command += [str(ROOT / "benchmarks/peer.py"), f"--output={result}", *flags]
    threads = {"OMP_NUM_THREADS": str(max(1, cores() // workers))}
    return read_trainer_result(result, execute(command, result.with_suffix(".log"), threads))


def read_trainer_result(result: Path, peak_bytes: int = 0) -> Run:
    values = json.loads(result.read_text())
    return Run(values["step_seconds"], peak_bytes, values["evaluation"])
