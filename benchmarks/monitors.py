"""What all five monitors and both trackers together add to a bert-base step.

Noise between runs of a large model is as large as that cost. So this takes turns with and without
them on steps of one short row, which leaves the cost per step as it is, and sets that against
the real steps of the same run of this script.
"""

import argparse
import os
import random
import statistics
import tempfile
from pathlib import Path

from runs import describe_machine, run_lockstep
from workloads import sst2, write_rows

WATCHED = {
    "callbacks": "{lr_monitor: , speed_monitor: , memory_monitor: , runtime_estimator: , "
    "optimizer_monitor: }",
    "loggers": "{tensorboard: , wandb: {log_gradients: true}}",
}
WARMUP = 2


def mean_step(data: Path, batch: int, steps: int, settings: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch) / "rows.jsonl"
        write_rows(rows, sst2(data, None, batch * (WARMUP + steps), random.Random(0)))
        plan = {
            "train_loader.path": rows,
            "global_train_batch_size": batch,
            "max_duration": "1ep",
            "save_interval": "never",
        }
        run = run_lockstep(Path(scratch) / "run", 1, plan | settings)
    return statistics.mean(run.step_seconds[WARMUP:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has sst2/train.tsv")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    os.environ["WANDB_MODE"] = "offline"

    # 100 steps have the norms ten times, and the histograms once.
    costs = [
        mean_step(args.data, 1, 100, WATCHED) - mean_step(args.data, 1, 100, {})
        for _ in range(args.rounds)
    ]
    step = mean_step(args.data, 32, 10, {})
    print(f"bert-base; {describe_machine()}")
    print(f"Cost per step, by round: {', '.join(f'{1e3 * cost:.1f} ms' for cost in costs)}")
    print(f"A step of 32 rows takes {step:.2f} s: {statistics.mean(costs) / step:.2%}")


if __name__ == "__main__":
    main()
