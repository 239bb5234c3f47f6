"""What the memory savers save, and how well --dry-run foresees it."""

import json
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import torch
from runs import RECIPE, SST2, Run, lockstep_command, run_lockstep, run_trainer
from safetensors.torch import save_file
from study import Study, main
from transformers import LlamaConfig, LlamaForCausalLM

BERT = "google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
COUNTS = re.compile(r"(\d+) bytes of weights and gradients, (\d+) bytes of opt.*at most (\d+) more")
ESTIMATE = re.compile(r"Memory estimate per worker: ([\d.]+) ([kMG])B")
ONE_STEP = {"max_duration": "1ba", "log_level": "debug", "save_overwrite": "true"}
CHECKPOINTING = {"model.gradient_checkpointing": "true"}
LORA = {"model.lora.rank": 16}
NF4 = {"model.quantization": "nf4"}
SHARD = {"model.shard": "true"}
LLAMA_400M = {
    "vocab_size": 32000,
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "tie_word_embeddings": True,
}
LLAMA_3_8B = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "dtype": "bfloat16",
}


def measure(workers: int, settings: dict[str, Any]) -> tuple[Run, list[int], float]:
    """A step, rank 0's bytes of weights, optimizer state and the rest, and their estimated sum."""
    command = lockstep_command("train", RECIPE, ONE_STEP | settings)
    plan = subprocess.check_output(
        [*command, "--dry-run", f"--nproc-per-node={workers}"], text=True, stderr=subprocess.STDOUT
    )
    number, unit = ESTIMATE.findall(plan)[0]
    run = run_lockstep(Path("run"), workers, ONE_STEP | settings, RECIPE)
    counts = COUNTS.findall(Path("run/logs/attempt-0/rank-0.log").read_text())[0]
    shutil.rmtree("run")
    return run, [int(it) for it in counts], float(number) * {"k": 1e3, "M": 1e6, "G": 1e9}[unit]


def write_rows(name: str, row: dict[str, Any], other: dict[str, Any]) -> str:
    Path(name).write_text("".join(json.dumps(it) + "\n" for it in [row, row | other] * 4))
    return name


def savers(study: Study) -> bool:
    """One step of 8 rows of 128 tokens, as the tensor allocator counts it."""
    text, other = "word " * 200, "other " * 200
    labelled = write_rows("labelled.jsonl", {"text": text, "label": 0}, {"label": 1})
    plain = write_rows("plain.jsonl", {"text": "word " * 126 + "end"}, {})
    tagged = write_rows(
        "tagged.jsonl", {"tokens": text.split(), "ner_tags": ["O", "B-X"] * 100}, {}
    )
    pairs = write_rows(
        "pairs.jsonl", {"anchor": text, "positive": text}, {"anchor": other, "positive": other}
    )

    def task(name: str, model: str, rows: str) -> dict[str, Any]:
        return {"task": name, "model.pretrained_model_name": model, "train_loader.path": rows}

    bert, llama = task("classification", BERT, labelled), task("causal_lm", SMOLLM, plain)
    more = write_rows("more.jsonl", {"text": "more " * 126 + "end"}, {})
    twins = {"train_loader.path": f"[{plain}, {more}]"}
    cases: dict[str, tuple[int, dict[str, Any]]] = {
        "bert-base, `classification`": (1, bert),
        "with checkpointing": (1, bert | CHECKPOINTING),
        "with `optimizer.shard`, on two workers": (2, bert | {"optimizer.shard": "true"}),
        "with `model.shard`, on four workers": (4, bert | SHARD),
        "with `adamw_8bit`": (1, bert | {"optimizer.name": "adamw_8bit"}),
        "bert-base, `token_classification`": (1, task("token_classification", BERT, tagged)),
        "bert-base, `mlm`": (1, task("mlm", BERT, plain)),
        "MiniLM, `contrastive`": (1, task("contrastive", MINILM, pairs)),
        "SmolLM2-135M, `causal_lm`": (1, llama),
        "with `model.shard` and checkpointing, on four": (4, llama | SHARD | CHECKPOINTING),
        "with LoRA": (1, llama | LORA),
        "with LoRA and checkpointing": (1, llama | LORA | CHECKPOINTING),
        "with LoRA, checkpointing and NF4": (1, llama | LORA | CHECKPOINTING | NF4),
        "the same with `model.shard`, on two": (2, llama | LORA | CHECKPOINTING | NF4 | SHARD),
        "SmolLM2-135M, `reweight` with LoRA": (
            1,
            llama | LORA | twins | {"task": "reweight", "val_loader.path": plain},
        ),
    }
    print("| MB | Weights and gradients | Optimizer state | Activations | In all | Estimate |")
    errors = []
    for name, (workers, settings) in cases.items():
        _, counts, estimate = measure(
            workers, settings | {"global_train_batch_size": study.scaled(8)}
        )
        errors.append(estimate / sum(counts) - 1)
        sizes = " | ".join(f"{it / 1e6:,.0f}" for it in [*counts, sum(counts)])
        print(f"| {name} | {sizes} | {errors[-1]:+.0%} |", flush=True)
    return max(map(abs, errors)) <= 0.1


def write_random_llama(folder: Path, config: LlamaConfig) -> None:
    """A file for each tensor, so that the model is never in memory here either."""
    config.save_pretrained(folder)
    with torch.device("meta"):
        shapes = {name: it.shape for name, it in LlamaForCausalLM(config).named_parameters()}
    pool = (torch.randn(1 << 24) * 0.02).bfloat16()
    for name, shape in shapes.items():
        values = pool.roll(len(name)).repeat(-(-shape.numel() // pool.numel()))[: shape.numel()]
        tensor = values.view(shape) if len(shape) == 2 else torch.ones(shape).bfloat16()
        save_file({name: tensor}, folder / f"{name}.safetensors", {"format": "pt"})
    index = {"metadata": {}, "weight_map": {name: f"{name}.safetensors" for name in shapes}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def large(study: Study) -> bool:
    """LoRA on a row of 64 tokens, with random weights of Llama-3-8B's shape."""
    layers = {"num_hidden_layers": study.scaled(32)}
    write_random_llama(Path("llama"), LlamaConfig(**(LLAMA_3_8B | layers)))
    settings: dict[str, Any] = {
        "task": "causal_lm",
        "model.pretrained_model_name": "llama",
        "tokenizer_name": "bytes",
        "train_loader.path": write_rows("rows.jsonl", {"text": "word " * 12 + "end"}, {}),
        "max_seq_len": 64,
        "global_train_batch_size": 1,
        "save_interval": "1ba",
        "save_dtype": "bf16",
    }
    fits = True
    for name, more, limit in [("bf16", {}, 18e9), ("NF4", NF4, 7.5e9)]:
        began = time.monotonic()
        run, counts, estimate = measure(1, settings | LORA | CHECKPOINTING | more)
        print(
            f"{name}: {run.peak_bytes / 1e9:.2f} GB resident, {sum(counts) / 1e9:.2f} of tensors, "
            f"estimated {estimate / 1e9:.1f}; the step took {run.step_seconds[0]:.0f} s "
            f"of {time.monotonic() - began:.0f}",
            flush=True,
        )
        fits = fits and run.peak_bytes < limit
    return fits


def sharded(study: Study) -> bool:
    """Full tuning of a Llama of 398M random weights: alone, sharded over four, and under FSDP2."""
    layers = {"num_hidden_layers": study.scaled(24)}
    write_random_llama(Path("llama"), LlamaConfig(**(LLAMA_400M | layers)))

    def settings(length: int, batch: int, steps: int) -> dict[str, Any]:
        return {
            "task": "causal_lm",
            "model.pretrained_model_name": "llama",
            "tokenizer_name": "bytes",
            "train_loader.path": write_rows("rows.jsonl", {"text": "w" * (length - 1)}, {}),
            "max_seq_len": length,
            "global_train_batch_size": batch,
            "max_duration": f"{steps}ba",
        }

    sizes = []
    for workers in (1, 4):  # on short rows, which leave little but the state
        run, counts, _ = measure(workers, settings(16, 4, 2) | SHARD | {"save_interval": "1ba"})
        sizes.append((counts[0] + counts[1], run.largest_peak_bytes))
        print(
            f"{workers} worker(s): {sizes[-1][0] / 1e9:.2f} GB of state; the largest peak, with "
            f"saves, is {sizes[-1][1] / 1e9:.2f} GB resident",
            flush=True,
        )
    ratios = [four / one for one, four in zip(*sizes, strict=True)]
    print(f"ratios: {ratios[0]:.3f} and {ratios[1]:.3f}")

    length, batch, steps = 128, 8, 4
    ours, _, _ = measure(4, settings(length, batch, steps) | SHARD)
    flags = ["--model=llama", f"--batch={batch}", f"--length={length}", f"--steps={steps}"]
    theirs = run_trainer(Path("result.json"), 4, flags, "fsdp_peer.py")
    medians = [statistics.median(run.step_seconds[1:]) for run in (ours, theirs)]
    for name, run, median in zip(("Lockstep", "FSDP2"), (ours, theirs), medians, strict=True):
        print(f"{name}: {median:.1f} s a step, {run.largest_peak_bytes / 1e9:.2f} GB in one worker")
    print(f"A step has {ours.step_tokens[0]} tokens.")
    return max(ratios) <= 0.35 and medians[0] <= medians[1]


def accuracy(study: Study) -> bool:
    """MiniLM's accuracy after a third of an epoch of SST-2, with AdamW in 32 and in 8 bits."""
    settings = {
        "model.pretrained_model_name": study.model or MINILM,
        "train_loader.path": "data/sst2/train.tsv",
        "eval_loader.path": "data/sst2/dev.tsv",
        "optimizer.lr": 5e-5,
        "max_duration": f"{study.scaled(700)}ba",
        "eval_interval": "1dur",
        "save_interval": "never",
    }
    scores = []
    for name in ("adamw", "adamw_8bit"):
        run = run_lockstep(Path(name), 1, settings | {"optimizer.name": name}, SST2)
        scores.append(run.evaluation["eval/accuracy"])
        print(f"{name}: {scores[-1]:.2%}, after {sum(run.step_seconds):.0f} s of steps", flush=True)
    return scores[1] >= scores[0] - 0.01


if __name__ == "__main__":
    main(__doc__, [savers, large, sharded, accuracy])
