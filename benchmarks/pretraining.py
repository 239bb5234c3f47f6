"""Masked training of encoders, on wikitext2/ and sst2/."""

import json
from pathlib import Path

from huggingface_hub import snapshot_download
from references import language
from study import Study, evaluate, main, train
from transformers import AutoModelForMaskedLM, AutoTokenizer

DISTILBERT = "distilbert/distilbert-base-uncased"
SMALL = {
    "hidden_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 512,
}


def masked_loss_in_transformers(folder: str, path: str) -> float:
    model, tokenizer = (
        AutoModelForMaskedLM.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )
    config = {"max_seq_len": 128, "eval_loader": {"path": path}}
    return float(language.evaluate_masked(model, tokenizer, config)["eval/loss"])


def masked(study: Study) -> bool:
    """An encoder's loss on WikiText-2's test.txt, before and after training on valid.txt."""
    folder = study.model or DISTILBERT
    if not Path(folder).is_dir():
        files = ["config.json", "tokenizer*.json", "vocab.*", "merges.txt", "model.safetensors"]
        folder = snapshot_download(folder, allow_patterns=files)
    Path("pretrained").symlink_to(folder)
    lines = [
        line.strip() for line in Path("data/wikitext2/test.txt").read_text("utf-8").split("\n")
    ]
    paragraphs = [line for line in lines if line and not line.startswith("=")]
    held_out = paragraphs[::25][: study.scaled(80)]
    Path("held-out.txt").write_text("\n\n".join(held_out) + "\n", "utf-8")

    settings = {
        "task": "mlm",
        "load_path": "pretrained",
        "train_loader.path": "data/wikitext2/valid.txt",
        "train_loader.sample_by": "line",
        "eval_loader.path": "held-out.txt",
    }
    before = evaluate(settings)
    after = train("adapted", settings | {"max_duration": f"{study.scaled(30)}ba"}).evaluation
    print(f"{study.model or DISTILBERT}, on {len(held_out)} paragraphs")
    print("| | Lockstep | `transformers`, same masks | Masked accuracy |\n|---|---|---|---|")
    gaps = []
    for name, ours, saved in (("Before", before, "pretrained"), ("After", after, "adapted/final")):
        theirs = masked_loss_in_transformers(saved, "held-out.txt")
        loss, accuracy = ours["eval/loss"], ours["eval/masked_accuracy"]
        gaps.append(abs(loss / theirs - 1))
        print(f"| {name} | {loss:.5f} | {theirs:.5f} | {accuracy:.1%} |")
    return max(gaps) <= 1e-4 and after["eval/loss"] < before["eval/loss"]


def mosaic(study: Study) -> bool:
    """A small MosaicBERT, pre-trained on WikiText-2 and fine-tuned on SST-2, beside a fresh one."""
    model = {
        "model.name": "mosaic_bert",
        "model.pretrained_model_name": study.model or "google-bert/bert-base-uncased",
        "model.model_config": json.dumps(SMALL),
    }
    settings = model | {
        "task": "mlm",
        "mlm.probability": 0.3,
        "train_loader.path": "[data/wikitext2/valid.txt, data/wikitext2/test.txt]",
        "train_loader.sample_by": "line",
        "eval_loader.fraction": 0.02,
        "optimizer.lr": 2e-3,
        "max_duration": f"{study.scaled(900)}ba",
    }
    pretraining = train("pretraining", settings)
    tuning = model | {
        "train_loader.path": "data/sst2/train.tsv",
        "eval_loader.path": "data/sst2/dev.tsv",
        "global_train_batch_size": 64,
        "optimizer.lr": 1e-3,
        "max_duration": f"{study.scaled(600)}ba",
    }
    runs = {
        "Pre-trained": train(
            "tuned", tuning | {"model.pretrained_checkpoint": "pretraining/final"}
        ),
        "Fresh": train("fresh", tuning),
    }
    scores = pretraining.evaluation
    print(
        f"Pre-training: {sum(pretraining.step_seconds):.0f} s, held-out loss "
        f"{scores['eval/loss']:.3f}, masked accuracy {scores['eval/masked_accuracy']:.1%}"
    )
    print("| Start | SST-2 dev accuracy | Loss | Steps took |\n|---|---|---|---|")
    for name, run in runs.items():
        loss = run.evaluation["eval/loss"]
        print(f"| {name} | {run.accuracy:.1%} | {loss:.3f} | {sum(run.step_seconds):.0f} s |")
    return runs["Pre-trained"].evaluation["eval/accuracy"] > 0.7


if __name__ == "__main__":
    main(__doc__, [masked, mosaic])
