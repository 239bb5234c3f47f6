"""What activation checkpointing and a sharded optimizer save, as the tensor allocator counts it."""

import argparse
import re
import tempfile
from pathlib import Path

from runs import describe_machine, run_lockstep

REPORT = re.compile(r"(\d+) bytes of optimizer state, and at most (\d+) more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--length", type=int, default=256)
    args = parser.parse_args()

    full = {"max_seq_len": args.length}
    short = {"max_seq_len": 16}
    cases: dict[str, tuple[int, dict[str, object]]] = {
        "plain": (1, {**full}),
        "model.gradient_checkpointing": (1, {**full, "model.gradient_checkpointing": "true"}),
        "two workers, 16 tokens": (2, {**short}),
        "the same with optimizer.shard": (2, {**short, "optimizer.shard": "true"}),
    }
    print(f"{args.model}, {args.batch} x {args.length} tokens; {describe_machine()}\n")
    print("| | Activations | Optimizer state, by rank | Peak resident memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch) / "rows.tsv"
        lines = [f"{'word ' * args.length}\t{row % 2}\n" for row in range(args.batch)]
        rows.write_text("text\tlabel\n" + "".join(lines))
        common = {
            "model.pretrained_model_name": args.model,
            "train_loader.path": rows,
            "global_train_batch_size": args.batch,
            "device_train_microbatch_size": args.batch,
            "max_duration": "1ba",
            "save_interval": "never",
            "log_level": "debug",
        }
        for number, (name, (workers, settings)) in enumerate(cases.items()):
            folder = Path(scratch) / f"run-{number}"
            run = run_lockstep(folder, workers, common | settings)
            logs = sorted(folder.glob("logs/*/rank-*.log"))
            sizes = [[int(it) / 1e6 for it in REPORT.findall(log.read_text())[0]] for log in logs]
            states = ", ".join(f"{state:.0f} MB" for state, _ in sizes)
            print(f"| {name} | {sizes[0][1]:.0f} MB | {states} | {run.peak_bytes / 1e6:.0f} MB |")


if __name__ == "__main__":
    main()
