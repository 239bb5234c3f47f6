"""What the masked, causal and reweighting tasks should compute, with padding, in file order."""

import copy
import json
import math
import re
from pathlib import Path

import draws
import reference
import torch
from torch.nn.functional import cross_entropy


def read_records(path):
    text = Path(path).read_text(encoding="utf-8")
    if Path(path).suffix == ".txt":
        return [{"text": paragraph} for paragraph in text.strip().split("\n\n")]
    return [json.loads(line) for line in text.splitlines()]


def pad(rows, tokenizer):
    """Rows of `input_ids`, and perhaps `labels` and `token_type_ids`, as one batch."""
    rows = [row | {"attention_mask": [1] * len(row["input_ids"])} for row in rows]
    fill = {"input_ids": tokenizer.pad_token_id or 0, "labels": -100}
    return {
        name: torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(row[name]) for row in rows], True, fill.get(name, 0)
        )
        for name in rows[0]
    }


def pieces(ids, length):
    return [ids[first : first + length] for first in range(0, len(ids), length)]


def masked_rows(path, tokenizer, config):
    texts = [record["text"] for record in read_records(path)]
    return [
        [tokenizer.cls_token_id, *piece, tokenizer.sep_token_id]
        for ids in tokenizer(texts, add_special_tokens=False)["input_ids"]
        for piece in pieces(ids, config["max_seq_len"] - 2)
    ]


def train_masked(model, tokenizer, config):
    rows = masked_rows(config["train_loader"]["path"], tokenizer, config)
    probability = config.get("mlm", {}).get("probability", 0.15)

    def terms_at(step):
        batch = [
            draws.mask(ids, draws.sample_key(step, place), probability, tokenizer)
            for place, ids in enumerate(reference.batch_at(rows, step, config))
        ]
        return {"train/loss": model(**pad(batch, tokenizer)).loss}

    return reference.descend(model, config, terms_at)


@torch.no_grad()
def evaluate_masked(model, tokenizer, config):
    model.eval()
    rows = [
        draws.mask(ids, draws.evaluation_key(row), 0.15, tokenizer)
        for row, ids in enumerate(masked_rows(config["eval_loader"]["path"], tokenizer, config))
    ]
    total = hits = count = 0
    for part in pieces(rows, 8):
        batch = pad(part, tokenizer)
        labels = batch.pop("labels")
        logits, labels = model(**batch).logits[labels >= 0], labels[labels >= 0]
        total += cross_entropy(logits, labels, reduction="sum").item()
        hits += (logits.argmax(1) == labels).sum().item()
        count += len(labels)
    return {
        "eval/loss": total / count,
        "eval/perplexity": math.exp(total / count),
        "eval/masked_accuracy": hits / count,
    }


def instruction_row(record, tokenizer, length):
    prompt = f"### Instruction:\n{record['instruction']}\n\n"
    prompt += f"### Input:\n{record['input']}\n\n" if record.get("input") else ""
    prompt += "### Response:\n"
    encoded = tokenizer(prompt + record["output"], return_offsets_mapping=True)
    tokens = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
    labels = [id_ if begin >= len(prompt) else -100 for id_, (begin, _) in tokens]
    return {
        "input_ids": [*encoded["input_ids"], tokenizer.eos_token_id][:length],
        "labels": [*labels, tokenizer.eos_token_id][:length],
    }


def causal_rows(path, tokenizer, config):
    records, length = read_records(path), config["max_seq_len"]
    if "instruction" in records[0]:
        return [instruction_row(record, tokenizer, length) for record in records]
    end = [tokenizer.eos_token_id]
    return [
        {"input_ids": piece, "labels": piece}
        for ids in tokenizer([record["text"] for record in records])["input_ids"]
        for piece in pieces(ids if ids[-1:] == end else ids + end, length)
        if len(piece) > 1
    ]


def freeze_blocks(model, step, layers, interval):
    """LISA. torch.optim skips a parameter without a gradient."""
    active = draws.active_blocks(step, model.config.num_hidden_layers, layers, interval)
    for name, parameter in model.named_parameters():
        if block := re.search(r"\.(?:h|layers)\.(\d+)\.", name):
            parameter.requires_grad_(int(block[1]) in active)


def train_causal(model, tokenizer, config):
    rows = causal_rows(config["train_loader"]["path"], tokenizer, config)

    def terms_at(step):
        if lisa := config["model"].get("lisa"):
            freeze_blocks(model, step, **lisa)
        return {"train/loss": model(**pad(reference.batch_at(rows, step, config), tokenizer)).loss}

    return reference.descend(model, config, terms_at)


@torch.no_grad()
def evaluate_causal(model, tokenizer, config):
    model.eval()
    total = count = 0
    for part in pieces(causal_rows(config["eval_loader"]["path"], tokenizer, config), 16):
        batch = pad(part, tokenizer)
        total += model(**batch, num_items_in_batch=1).loss.item()
        count += (batch["labels"][:, 1:] >= 0).sum().item()
    return {"eval/loss": total / count, "eval/perplexity": math.exp(total / count)}


def source_losses(model, batch, sources, count):
    """For each source, the mean over its rows of the row's mean loss per supervised token."""
    logits = model(batch["input_ids"], attention_mask=batch["attention_mask"]).logits[:, :-1]
    labels = batch["labels"][:, 1:]
    tokens = (labels >= 0).sum(1)
    means = cross_entropy(logits.mT, labels, reduction="none").sum(1) / tokens.clamp(min=1)
    members = ((torch.arange(count)[:, None] == sources) & (tokens > 0)).float()
    return members @ means / members.sum(1).clamp(min=1)


def train_reweighted(w, tokenizer, config):
    """Returns the steps' rows, and the final weight of each file."""
    paths, settings = sorted(config["train_loader"]["path"]), config["reweight"]
    names = [Path(path).name for path in paths]
    pooled = [
        (row, source)
        for source, path in enumerate(paths)
        for row in causal_rows(path, tokenizer, config)
    ]
    target = causal_rows(config["val_loader"]["path"], tokenizer, config)
    u, z = copy.deepcopy(w.train()), torch.nn.ParameterList([torch.zeros(len(paths))])
    descend_w = reference.Descent(w, config)
    descend_u = reference.Descent(u, config, lr=settings.get("lr_u", config["optimizer"]["lr"]))
    descend_z = reference.Descent(z, config, lr=settings["lr_weights"], weight_decay=0)

    steps, history = reference.step_count(config), []
    for step in range(1, steps + 1):
        if lisa := config["model"].get("lisa"):
            freeze_blocks(w, step, **lisa)
            freeze_blocks(u, step, **lisa)
        growth = settings.get("tau", 1) ** (
            (step - 1) * settings.get("outer_iterations", 1) // steps
        )
        alpha, p = settings["alpha"] * growth, z[0].detach().softmax(0)
        rows, sources = zip(*reference.batch_at(pooled, step, config), strict=True)
        batch = pad(rows, tokenizer), torch.tensor(sources), len(paths)
        of_w, of_u = source_losses(w, *batch), source_losses(u, *batch)
        validation = w(**pad(reference.batch_at(target, step, config), tokenizer)).loss

        descend_u.step(alpha * p @ of_u, 1 / growth)
        norm = descend_w.step(alpha * p @ of_w + validation, 1 / growth)["train/grad_norm"]
        descend_z.step(alpha * z[0].softmax(0) @ (of_w - of_u).detach(), 1 / growth)
        history.append(
            {
                "train/loss": (p @ of_w).item(),
                "train/loss_u": (p @ of_u).item(),
                "train/val_loss": validation.item(),
                "train/grad_norm": norm,
                **{f"weights/{name}": it for name, it in zip(names, p.tolist(), strict=True)},
            }
        )
    return history, dict(zip(names, z[0].softmax(0).tolist(), strict=True))
