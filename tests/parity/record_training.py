"""Writes tests/fixtures/training: generated rows, a tiny model of each family, and what
`transformers` and `torch.optim` compute from them. Run it with `make fixtures`."""

import json
import os
import random
from pathlib import Path

import reference
import torch
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    BertTokenizer,
    DistilBertTokenizer,
    RobertaTokenizer,
)

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "training"
WORDS = (
    "the a red slow river carries stones past old mills and nobody counts them Café Ünder "
    "bridges , . ! 42 herons wait"
)
ENCODER = {
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
MODELS = {
    "bert": ENCODER | {"id2label": {0: "water", 1: "bird", 2: "stone"}},
    "roberta": ENCODER | {"num_labels": 1, "type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "distilbert": {"dim": 24, "hidden_dim": 40, "n_layers": 2, "n_heads": 2},
}
COLUMNS = {
    "bert": (["first", "second"], "kind"),
    "roberta": (["first", "second"], "score"),
    "distilbert": (["first"], "flag"),
}
RECIPES = {
    "adamw": {
        "optimizer": {"name": "adamw", "lr": 2e-3, "betas": [0.8, 0.95], "weight_decay": 0.5},
        "scheduler": {"name": "linear_decay_with_warmup", "t_warmup": "3ba"},
        "algorithms": {"gradient_clipping": {"clipping_threshold": 2.0}},
    },
    "sgd": {
        "optimizer": {"name": "sgd", "lr": 0.01, "momentum": 0.8, "weight_decay": 0.05},
        "scheduler": {"name": "constant_with_warmup", "t_warmup": "2ba"},
    },
    "clipped_sgd": {
        "optimizer": {"name": "sgd", "lr": 0.05},
        "scheduler": {"name": "constant_with_warmup", "t_warmup": "0ba"},
        "algorithms": {"gradient_clipping": {"clipping_threshold": 0.5}},
    },
}


def write_rows(path, count, rng):
    """Rows of very unequal lengths, some too long, some with a padding token in the text."""
    words = [*WORDS.split(), "[PAD]", "<pad>"]
    lines = ["first\tsecond\tkind\tflag\tscore"]
    for _ in range(count):
        texts = [" ".join(rng.choices(words, k=rng.choice([1, 2, 4, 9, 30]))) for _ in range(2)]
        labels = [rng.choice(["water", "bird", "stone"]), rng.choice("01"), f"{rng.random():.2f}"]
        lines.append("\t".join(texts + labels))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def make_tokenizer(family):
    if family == "roberta":
        bpe = ByteLevelBPETokenizer()
        specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        bpe.train_from_iterator([WORDS] * 2, 300, special_tokens=specials, show_progress=False)
        trained = json.loads(bpe.to_str())["model"]
        return RobertaTokenizer(trained["vocab"], [tuple(pair) for pair in trained["merges"]])
    pieces = BertWordPieceTokenizer()
    pieces.train_from_iterator([WORDS] * 2, 80, show_progress=False)
    kind = BertTokenizer if family == "bert" else DistilBertTokenizer
    return kind(pieces.get_vocab())


def write_model(family):
    tokenizer = make_tokenizer(family)
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), max_position_embeddings=50, **MODELS[family]
    )
    model = AutoModelForSequenceClassification.from_config(config)
    reference.perturb(model.parameters())
    model.save_pretrained(family)
    tokenizer.save_pretrained(family)


def record_case(family, recipe):
    texts, label = COLUMNS[family]
    config = {
        "model": {"pretrained_model_name": family, "model_config": reference.NO_DROPOUT[family]},
        "max_seq_len": 40,
        "train_loader": {
            "path": "train.tsv",
            "text_columns": texts,
            "label_column": label,
            "shuffle": False,
        },
        "eval_loader": {"path": "dev.tsv"},
        "global_train_batch_size": 8,
        "max_duration": "10ba",
        **RECIPES[recipe],
    }
    labels = MODELS[family].get("id2label", {})
    names = {"label2id": {name: id_ for id_, name in labels.items()}} if labels else {}
    model, tokenizer = reference.load(family, **reference.NO_DROPOUT[family], **names)
    steps = reference.train(model, tokenizer, config)
    return {"config": config, "steps": steps, "eval": reference.evaluate(model, tokenizer, config)}


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    os.chdir(FOLDER)
    torch.manual_seed(17)
    rng = random.Random(17)
    write_rows(Path("train.tsv"), 41, rng)
    write_rows(Path("dev.tsv"), 7, rng)
    for family in MODELS:
        write_model(family)
    cases = {f"{f}_{recipe}": record_case(f, recipe) for f in MODELS for recipe in RECIPES}
    lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in cases.items()]
    Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
