"""How ModernBERT's activations grow with the length of one row, as the allocator counts them."""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

from memory import COUNTS
from runs import describe_machine
from study import train

LARGEST_GROWTH = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="answerdotai/ModernBERT-base")
    parser.add_argument("--layers", type=int, default=22, help="fewer take its first ones")
    parser.add_argument("--length", type=int, default=1024, help="and then eight times this")
    args = parser.parse_args()

    print(f"{args.model}, its first {args.layers} layers, every third global; {describe_machine()}")
    sizes, lines = [], []
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("long.txt").write_text("word " * 8 * args.length + "\n")
        for length in (args.length, 8 * args.length):
            settings = {
                "task": "mlm",
                "mlm.long_documents": "truncate",
                "model.pretrained_model_name": args.model,
                "model.model_config": f"{{num_hidden_layers: {args.layers}}}",
                "train_loader.path": "long.txt",
                "max_seq_len": length,
                "global_train_batch_size": 1,
                "max_duration": "1ba",
                "log_level": "debug",
            }
            run = train(f"run-{length}", settings)
            log = next(Path(f"run-{length}").glob("logs/*/rank-0.log"))
            sizes.append(int(COUNTS.findall(log.read_text())[0][2]))
            lines.append(f"| {length:,} | {sizes[-1] / 1e6:.0f} MB | {run.step_seconds[0]:.1f} s |")
    print("| Tokens | Activations | Step |\n|---|---|---|", *lines, sep="\n")
    print(f"Eight times the tokens take {sizes[1] / sizes[0]:.2f} times the memory.")
    if sizes[1] >= LARGEST_GROWTH * sizes[0]:
        sys.exit(f"the activations grow {LARGEST_GROWTH}-fold or more")


if __name__ == "__main__":
    main()
