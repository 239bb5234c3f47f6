"""The peers of DPO and generation: TRL's trainer, and `generate()` in `transformers`, in fp32."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peer import StepTimer
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast
from trl import DPOConfig, DPOTrainer


def read_pairs(path: Path) -> Dataset:
    return Dataset.from_list([json.loads(line) for line in path.read_text().splitlines()])


def train_dpo(args: argparse.Namespace, model: Any, tokenizer: Any) -> dict[str, Any]:
    timer = StepTimer()
    with tempfile.TemporaryDirectory() as scratch:
        trainer = DPOTrainer(
            model,
            ref_model=AutoModelForCausalLM.from_pretrained(args.model, dtype="float32"),
            args=DPOConfig(
                output_dir=scratch,
                use_cpu=True,
                bf16=False,
                gradient_checkpointing=False,
                max_length=args.length,
                per_device_train_batch_size=args.batch,
                per_device_eval_batch_size=args.batch,
                num_train_epochs=1,
                train_sampling_strategy="sequential",
                learning_rate=args.lr,
                lr_scheduler_type="constant",
                optim="adamw_torch_fused",
                save_strategy="no",
                disable_tqdm=True,
                report_to=[],
            ),
            train_dataset=read_pairs(args.rows),
            eval_dataset=read_pairs(args.dev),
            processing_class=tokenizer,
            callbacks=[timer],
        )
        trainer.train()
        return {
            "step_seconds": timer.seconds,
            "evaluation": {"eval/loss": trainer.evaluate()["eval_loss"]},
        }


def generate(args: argparse.Namespace, model: Any, tokenizer: Any) -> dict[str, Any]:
    """All texts in one padded batch. Writes the new texts beside the result."""
    texts = [json.loads(line)["text"] for line in args.rows.read_text().splitlines()]
    began = time.perf_counter()
    batch = tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
    with torch.inference_mode():
        ids = model.generate(**batch, max_new_tokens=args.length, do_sample=False)
    new = tokenizer.batch_decode(ids[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)
    seconds = time.perf_counter() - began
    args.output.with_suffix(".texts").write_text(json.dumps(new))
    return {"step_seconds": [seconds]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["dpo", "generate"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--rows", type=Path, required=True)
    parser.add_argument("--dev", type=Path)
    parser.add_argument("--length", type=int, required=True, help="of a row, or of its new text")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--lr", type=float)
    args = parser.parse_args()
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32")
    # The class that SmolLM2 names would drop a step of its tokenizer.json.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(args.model)
    work = train_dpo if args.work == "dpo" else generate
    args.output.write_text(json.dumps(work(args, model, tokenizer)))


if __name__ == "__main__":
    main()
