"""Seconds lost per failure, beside torchrun with the Trainer.

Both tune a classifier on the same SST-2 rows with two workers, save every 50 steps, and restart by
themselves. Each gets the same SIGKILLs, one between any two saves, of rank 0 and rank 1 in turn. A
failure costs the time from the kill to the end of the step that was in flight, less a median step.
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from runs import RECIPE, ROOT, STEP_LINE, TORCHRUN, cores, describe_machine, lockstep_command
from workloads import sst2, write_rows

SAVE_STEPS = 50
BATCH = 32
WORKERS = 2


def find_worker(launcher: psutil.Process, rank: int) -> psutil.Process:
    return next(it for it in launcher.children() if it.environ().get("RANK") == str(rank))


def seconds_lost(command: list[str], kills: list[int], log: Path) -> list[float]:
    """Kills a worker as soon as each of these steps is done."""
    variables = {
        "OMP_NUM_THREADS": str(max(1, cores() // WORKERS)),
        # Otherwise torchrun's restarted workers read the dead ones' addresses, and never meet.
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
    }
    process = psutil.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | variables,
        text=True,
    )
    first_ends: dict[int, float] = {}
    killed_at: dict[int, float] = {}
    with log.open("w") as output:
        for line in process.stdout:
            output.write(line)
            found = STEP_LINE.search(line)
            if not found or (step := int(found[1])) in first_ends:
                continue
            first_ends[step] = time.perf_counter()
            if step in kills:
                find_worker(process, len(killed_at) % WORKERS).kill()
                killed_at[step] = time.perf_counter()
    if process.wait() != 0 or len(killed_at) != len(kills):
        sys.exit(f"{' '.join(command)} failed:\n{log.read_text()[-3000:]}")
    usual = statistics.median(b - a for a, b in itertools.pairwise(first_ends.values()))
    return [
        min(end for later, end in first_ends.items() if later > step) - moment - usual
        for step, moment in killed_at.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with sst2/")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--kills", type=int, default=10)
    args = parser.parse_args()
    draw = random.Random(17)
    # Evenly spread between two saves, as failures are on average.
    offsets = [round(SAVE_STEPS * (kill + 0.5) / args.kills) for kill in range(args.kills)]
    draw.shuffle(offsets)
    kills = [SAVE_STEPS * (kill + 1) + offset for kill, offset in enumerate(offsets)]
    print(f"{describe_machine()}\n{args.model}, with kills after the steps {kills}", flush=True)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        rows = scratch / "rows.jsonl"
        write_rows(rows, sst2(args.data, None, BATCH * (kills[-1] + 3), draw))
        launch = [f"--nproc-per-node={WORKERS}", f"--max-restarts={args.kills}"]
        settings = {
            "task": "classification",
            "model.pretrained_model_name": args.model,
            "max_seq_len": 128,
            "train_loader.path": rows,
            "token_cache": scratch / "tokens",
            "global_train_batch_size": BATCH,
            "max_duration": "1ep",
            "save_interval": f"{SAVE_STEPS}ba",
            "save_folder": scratch / "run",
            "console_log_interval": "1ba",
        }
        (scratch / "trainer").mkdir()
        peer = [str(ROOT / "benchmarks/peer.py"), f"--model={args.model}", f"--train={rows}"]
        peer += [f"--batch={BATCH}", f"--save-steps={SAVE_STEPS}", f"--folder={scratch}/trainer"]
        commands = {
            "Lockstep": lockstep_command("train", RECIPE, settings) + launch,
            "torchrun and Trainer": [*TORCHRUN, *launch, *peer, f"--output={scratch}/result.json"],
        }
        means = []
        for title, command in commands.items():
            lost = seconds_lost(command, kills, scratch / "log")
            means.append(statistics.mean(lost))
            each = " ".join(f"{seconds:.1f}" for seconds in lost)
            print(f"{title}: {means[-1]:.2f} s per failure ({each})", flush=True)
    print(f"Lockstep loses {means[0] / means[1]:.3f} of the peer's time")


if __name__ == "__main__":
    main()
