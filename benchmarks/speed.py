"""Samples per second and peak memory of Lockstep and the Trainer, taking turns on the same cores.

Both train on the same batches: a seeded sample of SST-2's training rows, in file order.
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

from runs import Run, describe_machine, run_lockstep, run_trainer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with SST-2's train.tsv")
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--warmup", type=int, default=2, help="steps that are not timed")
    parser.add_argument("--steps", type=int, default=6, help="timed steps in each turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    return parser.parse_args()


def write_sample(source: Path, target: Path, count: int, seed: int) -> None:
    header, *rows = source.read_text(encoding="utf-8").splitlines()
    sample = random.Random(seed).sample(rows, count)
    target.write_text("\n".join([header, *sample]) + "\n", encoding="utf-8")


def take_turn(name: str, workers: int, rows: Path, args: argparse.Namespace) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        if name == "Trainer":
            flags = [f"--model={args.model}", f"--train={rows}", f"--batch={args.batch}"]
            return run_trainer(Path(scratch) / "result.json", workers, [*flags, "--in-order"])
        settings = {
            "model.pretrained_model_name": args.model,
            "train_loader.path": rows,
            "train_loader.shuffle": "false",
            "global_train_batch_size": args.batch,
            "max_duration": "1ep",
            "save_interval": "never",
        }
        return run_lockstep(Path(scratch) / "run", workers, settings)


def main() -> None:
    args = parse_arguments()
    entries = [(name, workers) for workers in args.workers for name in ("Lockstep", "Trainer")]
    seconds: dict[tuple[str, int], list[float]] = {entry: [] for entry in entries}
    peaks = dict.fromkeys(entries, 0)
    samples = args.steps * args.batch
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch) / "rows.tsv"
        for round_ in range(args.rounds):
            count = (args.warmup + args.steps) * args.batch
            write_sample(args.data / "train.tsv", rows, count, seed=round_)
            for entry in entries:
                run = take_turn(*entry, rows, args)
                assert len(run.step_seconds) == args.warmup + args.steps
                seconds[entry].append(sum(run.step_seconds[args.warmup :]))
                peaks[entry] = max(peaks[entry], run.peak_bytes)
                print(f"{entry}: {samples / seconds[entry][-1]:.2f} samples/s", flush=True)

    print(f"\n{args.model}, batch {args.batch}; {describe_machine()}\n")
    print("| | Workers | Samples/s | By round | Peak memory |\n|---|---|---|---|---|")
    rates = {entry: samples / statistics.mean(seconds[entry]) for entry in entries}
    for entry in entries:
        rounds = ", ".join(f"{samples / turn:.2f}" for turn in seconds[entry])
        cells = [*map(str, entry), f"{rates[entry]:.2f}", rounds, f"{peaks[entry] / 1e9:.2f} GB"]
        print(f"| {' | '.join(cells)} |")
    ours, theirs = (
        max((entry for entry in entries if entry[0] == name), key=rates.__getitem__)
        for name in ("Lockstep", "Trainer")
    )
    print(
        f"\nFastest against fastest: {rates[ours] / rates[theirs]:.2f}x the samples per second, "
        f"in {peaks[ours] / peaks[theirs]:.2f}x the memory"
    )


if __name__ == "__main__":
    main()
