"""What a Lockstep config should compute, in `transformers` and `torch.optim`, with padding."""

import math
from pathlib import Path

import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedTokenizerFast,
    get_scheduler,
)

NO_DROPOUT = {
    "bert": {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0},
    "roberta": {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0},
    "distilbert": {"dropout": 0, "attention_dropout": 0, "seq_classif_dropout": 0},
    "modernbert": {"embedding_dropout": 0, "attention_dropout": 0, "mlp_dropout": 0},
    "gpt2": {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0},
    "llama": {"attention_dropout": 0},
}
SCHEDULES = {"constant_with_warmup": "constant_with_warmup", "linear_decay_with_warmup": "linear"}
OPTIMIZERS = {
    "adamw": torch.optim.AdamW,
    "decoupled_adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
}


def read_rows(path):
    header, *lines = Path(path).read_text(encoding="utf-8").removesuffix("\n").split("\n")
    return [dict(zip(header.split("\t"), line.split("\t"), strict=True)) for line in lines]


def load(folder, kind=AutoModelForSequenceClassification, **options):
    model = kind.from_pretrained(folder, **options)
    # Beside a Qwen2 model, version 5 departs from tokenizer.json unless the config names a class.
    departs = model.config.model_type == "qwen2" and not getattr(
        model.config, "tokenizer_class", None
    )
    return model, (PreTrainedTokenizerFast if departs else AutoTokenizer).from_pretrained(folder)


@torch.no_grad()
def perturb(weights):
    """The usual small weights and zero biases would hide mistakes in attention and in the norms."""
    for weight in weights:
        weight.add_(torch.randn_like(weight), alpha=0.2)


def is_reranker(model):
    config = model.config
    return config.num_labels == 1 and config.problem_type == "multi_label_classification"


def encode(model, tokenizer, rows, config):
    loader = config["train_loader"]
    texts = [[row[column] for row in rows] for column in loader["text_columns"]]
    batch = tokenizer(
        *texts, truncation=True, max_length=config["max_seq_len"], padding=True, return_tensors="pt"
    )
    labels = [row[loader["label_column"]] for row in rows]
    if "label_separator" in loader:
        names = [model.config.id2label[id_] for id_ in range(model.config.num_labels)]
        lists = [label.split(loader["label_separator"]) for label in labels]
        return {**batch, "labels": torch.tensor([[float(n in it) for n in names] for it in lists])}
    if model.config.num_labels == 1:
        values = torch.tensor([float(label) for label in labels])
        return {**batch, "labels": values[:, None] if is_reranker(model) else values}
    ids = [int(label) if label.isdigit() else model.config.label2id[label] for label in labels]
    return {**batch, "labels": torch.tensor(ids)}


def make_optimizer(model, settings):
    settings = {"weight_decay": 0.0, **settings}
    name = settings.pop("name")
    settings.pop("shard", None)
    if name == "decoupled_adamw":  # weights shrink by decay * lr / initial lr
        settings = {"betas": (0.9, 0.95), **settings}
        settings["weight_decay"] /= settings["lr"]
    groups = [{"params": list(model.parameters())}]
    if factor := settings.pop("head_lr_factor", None):
        body = [it for name, it in model.named_parameters() if not name.startswith("classifier.")]
        head = {"params": list(model.classifier.parameters()), "lr": factor * settings["lr"]}
        groups = [{"params": body}, head]
    if settings.pop("filter_bias_norm_wd", False):
        named = dict(model.named_parameters())
        plain = [key for key in named if key.endswith("bias") or "LayerNorm" in key]
        groups = [
            {"params": [named[key] for key in named if key not in plain]},
            {"params": [named[key] for key in plain], "weight_decay": 0.0},
        ]
    return OPTIMIZERS[name](groups, **settings)


def make_schedule(optimizer, settings, steps):
    warmup = int(settings["t_warmup"].removesuffix("ba"))
    name, last = settings["name"], settings.get("alpha_f", 0.1)
    formulas = {
        "exponential": lambda t: last ** ((t - warmup) / (steps - warmup)),
        # transformers' own starts its warm-up at the final rate, and not at 0.
        "warmup_stable_decay": lambda t: min(
            1, last + (1 - last) * (steps - t) / int(settings["t_decay"].removesuffix("ba"))
        ),
    }
    if name in formulas:
        return torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda t: t / warmup if t < warmup else formulas[name](t)
        )
    options = {}
    if name == "cosine_with_warmup":
        name, options = "cosine_with_min_lr", {"min_lr_rate": settings["alpha_f"]}
    return get_scheduler(SCHEDULES.get(name, name), optimizer, warmup, steps, options)


@torch.no_grad()
def clip(model, settings, norm):
    kind, threshold = settings.get("clipping_type", "norm"), settings["clipping_threshold"]
    if kind == "norm":
        torch.nn.utils.clip_grads_with_norm_(model.parameters(), threshold, norm)
    elif kind == "value":
        torch.nn.utils.clip_grad_value_(model.parameters(), threshold)
    else:
        for p in model.parameters():
            units = zip(p, p.grad, strict=True) if p.dim() > 1 else [(p, p.grad)]
            for weight, gradient in units:
                gradient *= min(1, threshold * max(weight.norm(), 1e-3) / gradient.norm())


def loss_of(model, batch, config):
    if "loss" not in config:
        return model(**batch).loss
    return torch.nn.functional.cross_entropy(
        model(**batch).logits.flatten(0, -2),
        batch["labels"].flatten(),
        weight=torch.tensor(config["loss"]["class_weights"], dtype=torch.float),
        label_smoothing=config["loss"]["label_smoothing"],
    )


def step_count(config):
    return int(config["max_duration"].removesuffix("ba"))


def batch_at(rows, step, config):
    """Step 1 has the first rows. An epoch's last batch may be short."""
    size = config["global_train_batch_size"]
    first = (step - 1) % math.ceil(len(rows) / size) * size
    return rows[first : first + size]


class Descent:
    """A model's optimizer, schedule, clipping and loss scale."""

    def __init__(self, model, config, **optimizer_changes):
        self.model = model
        self.optimizer = make_optimizer(model, config["optimizer"] | optimizer_changes)
        self.schedule = make_schedule(self.optimizer, config["scheduler"], step_count(config))
        self.clipping = config.get("algorithms", {}).get("gradient_clipping", {})
        self.scaler = torch.amp.GradScaler("cpu", enabled=config.get("precision") == "amp_fp16")

    def step(self, loss, rate_factor=1):
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        # clip_grad_norm_ sums in fp32, which over a large embedding table is off by more than 1e-4.
        norm = torch.stack([gradient.double().norm() for gradient in gradients]).norm().float()
        if self.clipping:
            clip(self.model, self.clipping, norm)
        row = {"train/grad_norm": norm.item(), "train/lr": self.schedule.get_last_lr()[0]}
        if self.scaler.is_enabled():
            row["train/loss_scale"] = self.scaler.get_scale()
        for group in self.optimizer.param_groups:
            group["lr"] *= rate_factor  # until the schedule sets it again
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.schedule.step()
        return row


def descend(model, config, terms_at):
    """Returns one row per step, named as in metrics.jsonl. `terms_at(step)` has `train/loss`."""
    descent = Descent(model, config)
    half = {"amp_bf16": torch.bfloat16, "amp_fp16": torch.float16}.get(config.get("precision"))
    model.train()
    history = []
    for step in range(1, step_count(config) + 1):
        with torch.autocast("cpu", half, enabled=half is not None):
            terms = terms_at(step)
        values = {name: term.item() for name, term in terms.items()}
        history.append(values | descent.step(terms["train/loss"]))
    return history


def train(model, tokenizer, config):
    """Trains a classifier in file order."""
    rows = read_rows(config["train_loader"]["path"])

    def terms_at(step):
        batch = encode(model, tokenizer, batch_at(rows, step, config), config)
        return {"train/loss": loss_of(model, batch, config)}

    return descend(model, config, terms_at)


@torch.no_grad()
def evaluate(model, tokenizer, config):
    model.eval()
    batch = encode(model, tokenizer, read_rows(config["eval_loader"]["path"]), config)
    output = model(**batch)
    result = {"eval/loss": output.loss.item(), "eval/samples": len(batch["labels"])}
    if is_reranker(model):
        logits, is_match = output.logits[:, 0], batch["labels"][:, 0] > 0.5
        wins = logits[is_match][:, None] > logits[~is_match]
        return result | {"eval/auc": wins.double().mean().item()}
    if model.config.num_labels == 1:
        pair = torch.stack([output.logits[:, 0], batch["labels"]]).double()
        return result | {"eval/pearson": torch.corrcoef(pair)[0, 1].item()}
    if model.config.problem_type == "multi_label_classification":
        predicted, actual = output.logits.sigmoid() > 0.5, batch["labels"].bool()
        right, wrong = (predicted & actual).sum(0).double(), (predicted ^ actual).sum(0).double()
        return result | {
            "eval/accuracy": (predicted == actual).all(1).double().mean().item(),
            "eval/f1_micro": (right.sum() / (right.sum() + wrong.sum() / 2)).item(),
            "eval/f1_macro": (right / (right + wrong / 2)).nan_to_num().mean().item(),
        }
    hits = output.logits.argmax(1) == batch["labels"]
    return result | {"eval/accuracy": hits.double().mean().item()}
