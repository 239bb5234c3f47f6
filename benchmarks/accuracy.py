"""One epoch of SST-2 with Lockstep and with the Trainer, under the same settings.

With --published, it trains DistilBERT, and its authors' score takes the Trainer's place.

It then loads Lockstep's final/ in `transformers`, and checks that both predict the same class for
every dev row. Finished parts in --output are not run again.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import torch
from runs import describe_machine, read_trainer_result, run_lockstep, run_trainer
from transformers import AutoModelForSequenceClassification, AutoTokenizer

DISTILBERT = {
    "model": "distilbert/distilbert-base-uncased",
    "lr": "3e-5",
    "workers": 1,
    "output": Path("runs/accuracy-published"),
}
PUBLISHED_ACCURACY = 0.913
LARGEST_GAP = 0.015


def predict(folder: Path, texts: list[str]) -> list[int]:
    model = AutoModelForSequenceClassification.from_pretrained(folder).eval()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    predictions: list[int] = []
    with torch.no_grad():
        for first in range(0, len(texts), 32):
            batch = tokenizer(texts[first : first + 32], padding=True, return_tensors="pt")
            predictions += model(**batch).logits.argmax(1).tolist()
    return predictions


def agreement(final: Path, texts: list[str], predictions: list[int]) -> float | None:
    """Lockstep's accuracy with these predictions as the labels, after one step at the rate 0."""
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch) / "rows.tsv"
        lines = [f"{text}\t{label}" for text, label in zip(texts, predictions, strict=True)]
        rows.write_text("\n".join(["sentence\tlabel", *lines]) + "\n", encoding="utf-8")
        settings = {
            "model.pretrained_model_name": final,
            "train_loader.path": rows,
            "eval_loader.path": rows,
            "optimizer.lr": 0,
            "max_duration": "1ba",
            "save_interval": "never",
        }
        return run_lockstep(Path(scratch) / "run", 2, settings).accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has sst2/")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--lr", default="5e-5")
    parser.add_argument("--workers", type=int, default=2, help="Lockstep's")
    parser.add_argument("--published", action="store_true")
    parser.add_argument("--output", type=Path, default=Path("runs/accuracy"))
    if parser.parse_args().published:
        parser.set_defaults(**DISTILBERT)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    train, dev = args.data / "sst2/train.tsv", args.data / "sst2/dev.tsv"

    settings = {
        "model.pretrained_model_name": args.model,
        "train_loader.path": train,
        "eval_loader.path": dev,
        "optimizer.lr": args.lr,
        "max_duration": "1ep",
    }
    ours = run_lockstep(args.output / "lockstep", args.workers, settings).accuracy
    result = args.output / "peer.json"
    if not args.published and not result.exists():
        flags = [f"--model={args.model}", f"--train={train}", f"--dev={dev}", f"--lr={args.lr}"]
        run_trainer(result, 1, flags)
    theirs = PUBLISHED_ACCURACY if args.published else read_trainer_result(result).accuracy

    final = args.output / "lockstep" / "final"
    texts = [line.split("\t")[0] for line in dev.read_text(encoding="utf-8").splitlines()[1:]]
    same = agreement(final, texts, predict(final, texts))
    assert ours is not None and theirs is not None and same is not None
    print(f"{args.model}; {describe_machine()}")
    peer = "the published score" if args.published else "the Trainer"
    print(f"Dev accuracy: Lockstep {ours:.2%}, {peer} {theirs:.2%}")
    print(f"Same prediction from final/ in transformers: {same * len(texts):.0f} of {len(texts)}")
    if abs(ours - theirs) > LARGEST_GAP or same != 1:
        sys.exit(f"Lockstep differs from {peer}, or from transformers")


if __name__ == "__main__":
    main()
