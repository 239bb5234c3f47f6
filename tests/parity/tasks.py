"""A config for each task on tests/fixtures/language, and the reference that follows it."""

import contrastive
import language
import record_training
import reference
import tagging
from transformers import (
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)

FOLDER = record_training.FOLDER.parent / "language"
KINDS = {
    "classification": AutoModelForSequenceClassification,
    "token_classification": AutoModelForTokenClassification,
    "mlm": AutoModelForMaskedLM,
    "contrastive": AutoModelForMaskedLM,
    "causal_lm": AutoModelForCausalLM,
    "reweight": AutoModelForCausalLM,
}
TRAIN = {
    "classification": reference.train,
    "token_classification": tagging.train,
    "mlm": language.train_masked,
    "contrastive": contrastive.train,
    "causal_lm": language.train_causal,
    "reweight": lambda *arguments: language.train_reweighted(*arguments)[0],
}
EVALUATE = {
    "classification": reference.evaluate,
    "token_classification": tagging.evaluate,
    "mlm": language.evaluate_masked,
    "contrastive": contrastive.evaluate,
    "causal_lm": language.evaluate_causal,
    "reweight": language.evaluate_causal,
}


def loaders(path, held_out, **columns):
    return {
        "train_loader": {"path": path, "shuffle": False, **columns},
        "eval_loader": {"path": held_out},
    }


TEXT = loaders("text.txt", "dev.txt")
TABLES = "../training/train.tsv", "../training/dev.tsv"
PAIRS = loaders(*TABLES, text_columns=["first", "second"], ignore_fields=["score", "flag"])
PAIRS["contrastive"] = {"pooling": "separator", "scale": "learned", "both_directions": True}
SETTINGS = {
    "classification": loaders(*TABLES, text_columns=["first", "second"], label_column="flag"),
    "token_classification": loaders("tagged.conll", "dev.conll"),
    "mlm": TEXT,
    "contrastive": TEXT,
    "causal_lm": loaders("instructions.jsonl", "dev.jsonl"),
    "reweight": loaders(["instructions.jsonl", "noisy.jsonl"], "dev.jsonl")
    | {
        "val_loader": {"path": "dev.jsonl"},
        "reweight": {"alpha": 2, "lr_weights": 0.1, "lr_u": 3e-3},
    },
}


def make_config(task, folder, **model):
    """Ten steps without dropout. Its paths start at FOLDER."""
    no_dropout = reference.NO_DROPOUT.get(folder, {})
    if task == "token_classification" and folder in ("gpt2", "llama"):
        no_dropout = no_dropout | {"classifier_dropout": 0}
    return {
        "task": task,
        "model": {"pretrained_model_name": folder, "model_config": no_dropout} | model,
        "max_seq_len": 40,
        "global_train_batch_size": 8,
        "max_duration": "10ba",
        **record_training.RECIPES["adamw"],
        **SETTINGS[task],
    }


def load(config):
    """The model that a run starts from, in `transformers`, and its tokenizer."""
    folder = config.get("load_path", config["model"]["pretrained_model_name"])
    overrides = config["model"]["model_config"]
    model, tokenizer = reference.load(folder, KINDS[config["task"]], **overrides)
    if config["task"] == "contrastive":
        model = contrastive.Embedder(model, folder)
    return model, tokenizer
