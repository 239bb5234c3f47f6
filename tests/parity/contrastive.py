"""What `task: contrastive` should compute, with padding, in file order."""

from pathlib import Path

import draws
import language
import reference
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy, leaky_relu, linear

HEADS = ("contrastive.", "bert.pooler.", "cls.seq_relationship.")


class Embedder(torch.nn.Module):
    """A masked language model, and the other heads that its folder holds."""

    def __init__(self, model, folder):
        super().__init__()
        self.model = model
        saved = {"contrastive.temperature": torch.tensor([1.0725])}
        saved |= load_file(Path(folder) / "model.safetensors")
        self.heads = {n: torch.nn.Parameter(it) for n, it in saved.items() if n.startswith(HEADS)}
        self.registered = torch.nn.ParameterList(self.heads.values())

    def state_dict(self):
        return self.model.state_dict() | self.heads

    def head(self, x, *names):
        name = next(name for name in names if f"{name}.weight" in self.heads)
        return linear(x, self.heads[f"{name}.weight"], self.heads[f"{name}.bias"])

    def states(self, batch):
        inputs = {name: values for name, values in batch.items() if name != "labels"}
        return self.model.base_model(**inputs).last_hidden_state

    def embed(self, states, positions):
        x = states[torch.arange(len(states)), positions]
        if "contrastive.projection.0.weight" in self.heads:
            x = leaky_relu(self.head(x, "contrastive.projection.0"), 0.01)
            x = self.head(x, "contrastive.projection.2")
        return x / x.norm(dim=1, keepdim=True).clamp(min=1)

    def next_segment(self, states):
        pooled = self.head(states[:, 0], "bert.pooler.dense", "contrastive.pooler").tanh()
        return self.head(pooled, "cls.seq_relationship", "contrastive.next_segment")

    def temperature(self):
        return self.heads["contrastive.temperature"][0].clamp(1e-4, 30)

    def contrast(self, first, second, pairs=(), matches=()):
        """With the `pairs` of texts, no copy of a text and none of the `matches` is a negative."""
        scores, diagonal = self.temperature() * first @ second.T, torch.arange(len(first))
        for i, (query, _) in enumerate(pairs):
            for j, (_, document) in enumerate(pairs):
                if i != j and (query == document or [query, document] in matches):
                    scores[i, j] = -torch.inf
        return (cross_entropy(scores, diagonal) + cross_entropy(scores.T, diagonal)) / 2


def read_pairs(path, config):
    columns = config["train_loader"].get("text_columns")
    if columns:
        return [[row[column] for column in columns] for row in reference.read_rows(path)]
    texts = [record["text"][:10_000] for record in language.read_records(path)]
    return [[text[: len(text) // 2], text[len(text) // 2 :]] for text in texts]


def wrap(texts, tokenizer, length):
    """One text or two, each cut as if it stood alone, and then together."""
    backend = tokenizer.backend_tokenizer
    backend.no_truncation()
    parts = [backend.encode(text, add_special_tokens=False) for text in texts]
    for part in parts:
        part.truncate(length - 2)
    backend.enable_truncation(length)
    whole = backend.post_process(*parts)
    row = {"input_ids": whole.ids, "token_type_ids": whole.type_ids}
    return {name: values for name, values in row.items() if name in tokenizer.model_input_names}


def separators(rows, tokenizer):
    return [row["input_ids"].index(tokenizer.sep_token_id) for row in rows]


def embed_pairs(model, tokenizer, pairs, config):
    for texts in zip(*pairs, strict=True):
        rows = [wrap([text], tokenizer, config["max_seq_len"]) for text in texts]
        yield model.embed(model.states(language.pad(rows, tokenizer)), separators(rows, tokenizer))


def pretraining_terms(model, tokenizer, pairs, step, config):
    settings = {"alpha": 0.4, "view_probability": 0.2} | config.get("contrastive", {})
    alpha, rows, keys, labels = settings["alpha"], [], [], []
    for place, row in enumerate(reference.batch_at(range(len(pairs)), step, config)):
        keys.append(draws.sample_key(step, place))
        other = draws.other_row(keys[-1], row, len(pairs))
        second = pairs[row][1] if other is None else pairs[other][0]
        rows.append(wrap([pairs[row][0], second], tokenizer, config["max_seq_len"]))
        labels.append(int(other is not None))

    rates = [config.get("mlm", {}).get("probability", 0.15), settings["view_probability"]]
    rates = rates[:1] if alpha == 1 else rates
    views = [
        row | draws.mask(row["input_ids"], key, rate, tokenizer, view)
        for view, rate in enumerate(rates)
        for row, key in zip(rows, keys, strict=True)
    ]
    batch = language.pad(views, tokenizer)
    states = model.states(batch)
    masked = model.model(**batch).loss
    segment = cross_entropy(model.next_segment(states), torch.tensor(labels * len(rates)))
    terms = {"train/mlm_loss": masked, "train/next_segment_loss": segment}
    if alpha == 1:
        # With a gradient of zero, and not none, weight decay still reaches the temperature.
        return terms | {"train/loss": masked + segment + 0 * model.temperature()}
    contrast = model.contrast(*model.embed(states, separators(rows * 2, tokenizer)).chunk(2))
    return terms | {
        "train/loss": alpha * (masked + segment) + (1 - alpha) * contrast,
        "train/contrastive_loss": contrast,
        "train/temperature": model.temperature(),
    }


def train(model, tokenizer, config):
    pairs = read_pairs(config["train_loader"]["path"], config)

    def terms_at(step):
        if "text_columns" not in config["train_loader"]:
            return pretraining_terms(model, tokenizer, pairs, step, config)
        batch = reference.batch_at(pairs, step, config)
        loss = model.contrast(*embed_pairs(model, tokenizer, batch, config), batch, pairs)
        return {"train/loss": loss, "train/temperature": model.temperature()}

    return reference.descend(model, config, terms_at)


@torch.no_grad()
def evaluate(model, tokenizer, config):
    pairs = read_pairs(config["eval_loader"]["path"], config)
    queries, targets = embed_pairs(model.eval(), tokenizer, pairs, config)
    scores = queries @ targets.T
    ranks = 1 + (scores > scores.diagonal()[:, None]).sum(1).double()
    return {
        "eval/loss": model.contrast(queries, targets).item(),
        "eval/recall_at_1": (ranks <= 1).double().mean().item(),
        "eval/recall_at_5": (ranks <= 5).double().mean().item(),
        "eval/mrr": (1 / ranks).mean().item(),
        "eval/temperature": model.temperature().item(),
    }
