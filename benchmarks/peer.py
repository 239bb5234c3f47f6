"""The peer: Hugging Face's Trainer for one epoch, with the recipe of configs/sst2.yaml.

It trains a classifier on an SST-2-style file, or a causal model on the responses of Alpaca rows.
It runs in fp32, or on GPUs in bf16, with dynamic padding and fused AdamW, alone or under torchrun.
Rank 0 writes each step's duration, the mean loss, and the dev score if asked, to a JSON file.
"""

import argparse
import json
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from references import language
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

MAX_SEQ_LEN = 128
WARMUP_FRACTION = 0.06


class StepTimer(TrainerCallback):  # type: ignore[misc]
    """Records the wall time from the end of one step to the end of the next."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.last = 0.0

    def on_train_begin(self, *_args: Any, **_kwargs: Any) -> None:
        self.last = time.perf_counter()

    def on_step_end(self, *_args: Any, **_kwargs: Any) -> None:
        now = time.perf_counter()
        self.seconds.append(now - self.last)
        self.last = now


def load_rows(path: Path, tokenizer: Any) -> list[dict[str, Any]]:
    """Tokenises a TSV of `sentence<TAB>label` rows under a header."""
    cells = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()[1:]]
    encoded = tokenizer([text for text, _ in cells], truncation=True, max_length=MAX_SEQ_LEN)
    return [
        {"input_ids": ids, "label": int(label)}
        for ids, (_, label) in zip(encoded["input_ids"], cells, strict=True)
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--dev", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--batch", type=int, default=32, help="the global batch size")
    parser.add_argument("--lr", type=float, default=2e-5)
    parser.add_argument("--in-order", action="store_true", help="do not shuffle the rows")
    parser.add_argument("--instructions", action="store_true", help="the files hold Alpaca rows")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--seed", type=int, default=17)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    set_seed(args.seed)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    config = {"max_seq_len": MAX_SEQ_LEN, "eval_loader": {"path": args.dev}}
    if args.instructions:
        model = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32")
        rows = language.causal_rows(args.train, tokenizer, config)
        collate = partial(language.pad, tokenizer=tokenizer)
    else:
        model = AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=2)
        rows, collate = load_rows(args.train, tokenizer), DataCollatorWithPadding(tokenizer)
    timer = StepTimer()
    with tempfile.TemporaryDirectory() as scratch:
        trainer = Trainer(
            model=model,
            args=TrainingArguments(
                output_dir=scratch,
                use_cpu=not args.gpu,
                bf16=args.gpu,
                dataloader_num_workers=2 if args.gpu else 0,
                per_device_train_batch_size=args.batch // int(os.environ.get("WORLD_SIZE", "1")),
                num_train_epochs=1,
                train_sampling_strategy="sequential" if args.in_order else "random",
                learning_rate=args.lr,
                warmup_steps=WARMUP_FRACTION,
                optim="adamw_torch_fused",
                max_grad_norm=1.0,
                ddp_find_unused_parameters=False,
                save_strategy="no",
                logging_steps=50,
                disable_tqdm=True,
                report_to=[],
                seed=args.seed,
            ),
            train_dataset=rows,
            data_collator=collate,
            callbacks=[timer],
        )
        loss = trainer.train().training_loss
        result: dict[str, Any] = {"step_seconds": timer.seconds, "loss": loss, "evaluation": {}}
        if args.dev and args.instructions:
            result["evaluation"] = language.evaluate_causal(model, tokenizer, config)
        elif args.dev:
            output = trainer.predict(load_rows(args.dev, tokenizer))
            hits = output.predictions.argmax(-1) == output.label_ids
            result["evaluation"] = {"eval/accuracy": float(hits.mean())}
        if trainer.is_world_process_zero():
            args.output.write_text(json.dumps(result))


if __name__ == "__main__":
    main()
