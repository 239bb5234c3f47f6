"""The peer: Hugging Face's Trainer for one epoch, with the recipe of configs/sst2.yaml.

It trains a classifier on SST-2-style rows, a masked model on texts, a causal model on the responses
of Alpaca rows, or a token classifier, whose config names its tags, on a CoNLL file. It runs in
fp32, or on GPUs in bf16, with dynamic padding and fused AdamW, alone or under torchrun. Rank 0
writes each step's duration, and the dev score if asked, as JSON.
"""

import argparse
import json
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from references import language, tagging
from transformers import (
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    DataCollatorWithPadding,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)
from transformers.trainer_utils import get_last_checkpoint

WARMUP_FRACTION = 0.06


class StepTimer(TrainerCallback):  # type: ignore[misc]
    """Records the wall time from the end of one step to the end of the next."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.last = 0.0

    def on_train_begin(self, *_args: Any, **_kwargs: Any) -> None:
        self.last = time.perf_counter()

    def on_step_end(self, _args: Any, state: Any, _control: Any, **_kwargs: Any) -> None:
        now = time.perf_counter()
        if state.is_world_process_zero:
            print(f"step {state.global_step}/{state.max_steps}", flush=True)
        self.seconds.append(now - self.last)
        self.last = now


def load_rows(
    path: Path, tokenizer: Any, task: str, length: int, model: Any = None
) -> list[dict[str, Any]]:
    """Tokenises JSON lines, a CoNLL file, or a TSV of `sentence<TAB>label` rows under a header."""
    if task == "causal_lm":
        return list(language.causal_rows(path, tokenizer, {"max_seq_len": length}))
    if task == "token_classification":
        return list(tagging.tagged_rows(path, model, tokenizer, {"max_seq_len": length}))
    if task == "mlm":
        pieces = language.masked_rows(path, tokenizer, {"max_seq_len": length})
        return [{"input_ids": ids} for ids in pieces]
    if path.suffix == ".tsv":
        cells = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()[1:]]
    else:
        cells = [[row["sentence"], row["label"]] for row in language.read_records(path)]
    encoded = tokenizer([text for text, _ in cells], truncation=True, max_length=length)
    return [
        {"input_ids": ids, "label": int(label)}
        for ids, (_, label) in zip(encoded["input_ids"], cells, strict=True)
    ]


def load_model(name: str, task: str, tokenizer: Any) -> tuple[Any, Any]:
    """With the collator that suits it."""
    if task == "causal_lm":
        model = AutoModelForCausalLM.from_pretrained(name, dtype="float32", use_cache=False)
        return model, partial(language.pad, tokenizer=tokenizer)
    if task == "token_classification":
        model = AutoModelForTokenClassification.from_pretrained(name, dtype="float32")
        return model, partial(language.pad, tokenizer=tokenizer)
    if task == "mlm":
        model = AutoModelForMaskedLM.from_pretrained(name, dtype="float32")
        return model, DataCollatorForLanguageModeling(tokenizer)
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=2, dtype="float32")
    return model, DataCollatorWithPadding(tokenizer)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--dev", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--batch", type=int, default=32, help="the global batch size")
    parser.add_argument("--lr", type=float, default=2e-5)
    parser.add_argument("--in-order", action="store_true", help="do not shuffle the rows")
    tasks = ["classification", "mlm", "causal_lm", "token_classification"]
    parser.add_argument("--task", choices=tasks, default=tasks[0])
    parser.add_argument("--max-seq-len", type=int, default=128)
    parser.add_argument("--save-steps", type=int, default=0, help="0 for no checkpoints")
    parser.add_argument("--folder", help="keeps the checkpoints, and resumes from the newest")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--liger", action="store_true")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--seed", type=int, default=17)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    set_seed(args.seed)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model, collate = load_model(args.model, args.task, tokenizer)
    load = partial(
        load_rows, model=model, tokenizer=tokenizer, task=args.task, length=args.max_seq_len
    )
    timer = StepTimer()
    with tempfile.TemporaryDirectory() as scratch:
        trainer = Trainer(
            model=model,
            args=TrainingArguments(
                output_dir=args.folder or scratch,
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
                torch_compile=args.compile,
                use_liger_kernel=args.liger,
                save_strategy="steps" if args.save_steps else "no",
                save_steps=args.save_steps,
                save_total_limit=3 if args.folder else None,
                logging_steps=50,
                disable_tqdm=True,
                report_to=[],
                seed=args.seed,
            ),
            train_dataset=load(args.train),
            data_collator=collate,
            callbacks=[timer],
        )
        # On several CPU workers the Trainer resumes onto "cpu:0", a place that torch.load lacks.
        torch.serialization.register_package(
            0, lambda _: None, lambda storage, place: storage if place == "cpu:0" else None
        )
        checkpoint = get_last_checkpoint(args.folder) if args.folder else None
        loss = trainer.train(resume_from_checkpoint=checkpoint).training_loss
        result = {"step_seconds": timer.seconds, "loss": loss, "parameters": model.num_parameters()}
        scorers = {"causal_lm": language.evaluate_causal, "token_classification": tagging.evaluate}
        if args.dev and args.task in scorers:
            config = {"max_seq_len": args.max_seq_len, "eval_loader": {"path": args.dev}}
            result["evaluation"] = scorers[args.task](model, tokenizer, config)
        elif args.dev:
            output = trainer.predict(load(args.dev))
            hits = output.predictions.argmax(-1) == output.label_ids
            result["evaluation"] = {"eval/accuracy": float(hits.mean())}
        if trainer.is_world_process_zero():
            args.output.write_text(json.dumps(result))


if __name__ == "__main__":
    main()
