"""Whether memory, descriptors, threads or the step time grow over a long run with many saves."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil
from monitors import WATCHED
from runs import ROOT, describe_machine, lockstep_command

PARTS = 5
type Series = dict[str, list[float]]


def sample(job: psutil.Process, series: Series) -> None:
    for process in [job, *job.children(recursive=True)]:
        name = "Launcher" if process is job else f"Rank {process.environ().get('RANK')}"
        if name == "Rank None":
            continue
        series[f"{name}: resident MB"].append(process.memory_info().rss / 1e6)
        series[f"{name}: descriptors"].append(process.num_fds())
        series[f"{name}: threads"].append(process.num_threads())


def train(folder: Path, steps: int) -> Series:
    settings = WATCHED | {
        "max_duration": f"{steps}ba",
        "global_train_batch_size": 8,
        "save_interval": "20ba",
        "eval_interval": "100ba",
        "save_best.metric": "eval/loss",
        "save_folder": folder,
    }
    command = [
        *lockstep_command("train", ROOT / "configs/demo.yaml", settings),
        "--nproc-per-node=2",
    ]
    series: Series = defaultdict(list)
    with (log := folder.with_suffix(".log")).open("w") as output:
        environment = os.environ | {"WANDB_MODE": "offline"}
        job = psutil.Popen(
            command, cwd=ROOT, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
        while job.poll() is None:
            with contextlib.suppress(psutil.Error):
                sample(job, series)
            time.sleep(0.5)
    if job.returncode != 0:
        sys.exit(log.read_text()[-3000:])
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    series["Step, ms"] = [1e3 * it["time/step_seconds"] for it in rows if "train/loss" in it]
    return series


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    with tempfile.TemporaryDirectory() as scratch:
        series = train(Path(scratch) / "run", parser.parse_args().steps)
    print(f"{describe_machine()}; medians of each fifth of the run\n")
    print(f"| | {' | '.join(str(part + 1) for part in range(PARTS))} |\n{'|---' * (PARTS + 1)}|")
    for name, values in sorted(series.items()):
        size = len(values) // PARTS
        medians = (statistics.median(values[it * size : (it + 1) * size]) for it in range(PARTS))
        print(f"| {name} | {' | '.join(f'{it:.4g}' for it in medians)} |")


if __name__ == "__main__":
    main()
