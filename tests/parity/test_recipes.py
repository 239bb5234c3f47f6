"""Each optimizer, schedule, clipping, loss and metric beside its reference, on 1 and 3 workers."""

import csv
import subprocess

import numpy
import pytest
import reference
import torch
from checks import FIXTURES, RECORDED, assert_same, assert_same_steps, load_whole
from scipy import stats
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight

BERT = RECORDED["bert_adamw"]["config"] | {"max_duration": "12ba"}
WARM = {"t_warmup": "2ba"}


def clipping(kind, threshold):
    return {"gradient_clipping": {"clipping_type": kind, "clipping_threshold": threshold}}


RECIPES = {
    "adamw, filtered, cosine, by norm": {
        "optimizer": {"name": "adamw", "lr": 2e-3, "weight_decay": 3, "filter_bias_norm_wd": True},
        "scheduler": {"name": "cosine_with_warmup", "alpha_f": 0.2} | WARM,
    },
    "decoupled_adamw, stable then decaying": {
        "optimizer": {"name": "decoupled_adamw", "lr": 2e-3, "weight_decay": 0.01},
        "scheduler": {"name": "warmup_stable_decay", "t_decay": "5ba"} | WARM,
    },
    "adamw, with a faster head": {
        "optimizer": {"name": "adamw", "lr": 5e-4, "weight_decay": 1, "head_lr_factor": 10},
    },
    "adam, exponential": {
        "optimizer": {"name": "adam", "lr": 2e-3, "weight_decay": 0.05},
        "scheduler": {"name": "exponential", "alpha_f": 0.05} | WARM,
    },
    "adagrad, linear, by value": {
        "optimizer": {"name": "adagrad", "lr": 5e-3, "weight_decay": 0.01},
        "algorithms": clipping("value", 0.02),
    },
    "sgd, constant, adaptive, weighted and smoothed": {
        "optimizer": {"name": "sgd", "lr": 0.2, "momentum": 0.5},
        "scheduler": {"name": "constant_with_warmup"} | WARM,
        "algorithms": clipping("adaptive", 0.05),
        "loss": {"class_weights": [0.5, 1, 4], "label_smoothing": 0.1},
    },
}


@pytest.fixture(autouse=True)
def in_fixtures(monkeypatch):
    monkeypatch.chdir(FIXTURES)


def load_start(config):
    model, tokenizer = reference.load("bert", **config["model"]["model_config"])
    model.config.label2id = {name: id_ for id_, name in model.config.id2label.items()}
    return model, tokenizer


@pytest.mark.parametrize("name", RECIPES)
def test_recipes_train_as_pytorch_does(name, lockstep):
    config = BERT | RECIPES[name]
    history = reference.train(*load_start(config), config)
    for workers in ("1", "3"):
        _, rows = lockstep(
            config, "optimizer.shard=true", "--nproc-per-node", workers, name=workers
        )
        assert_same_steps(rows, history)
        rates = [row["train/lr"] for row in rows if "train/lr" in row]
        assert rates == pytest.approx([row["train/lr"] for row in history], rel=1e-9)


def test_balanced_weights_are_scikit_learns(lockstep):
    names = ["water", "bird", "stone"]
    labels = [names.index(row["kind"]) for row in reference.read_rows("train.tsv")]
    weights = compute_class_weight("balanced", classes=numpy.arange(3), y=labels).tolist()
    config = BERT | {"loss": {"class_weights": weights, "label_smoothing": 0}}
    _, rows = lockstep(config, "loss.class_weights=balanced")
    assert_same_steps(rows, reference.train(*load_start(config), config))


@torch.no_grad()
def logits_and_labels(folder, config):
    model, tokenizer = load_whole(folder)
    batch = reference.encode(model, tokenizer, reference.read_rows("train.tsv"), config)
    return model.float()(**batch).logits.double(), batch["labels"], model.config.id2label


def expected_metrics(logits, labels, names):
    if len(names) == 1:
        losses = (logits[:, 0] - labels).square().numpy()
        scores = {
            "pearson": stats.pearsonr(logits[:, 0], labels).statistic,
            "spearman": stats.spearmanr(logits[:, 0], labels).statistic,
        }
    else:
        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none").numpy()
        pair = labels, logits.argmax(1)
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(*pair, zero_division=0)
        scores = {
            "accuracy": metrics.accuracy_score(*pair),
            "f1_macro": metrics.f1_score(*pair, average="macro"),
            "matthews": metrics.matthews_corrcoef(*pair),
            **({"f1": f1[1]} if len(names) == 2 else {}),
            **{f"precision/{name}": precision[id_] for id_, name in names.items()},
            **{f"recall/{name}": recall[id_] for id_, name in names.items()},
        }
        assert 0 < scores["matthews"] < 1
    return scores | {
        "loss": losses.mean(),
        "loss_min": losses.min(),
        "loss_max": losses.max(),
        "loss_std": losses.std(),
        "samples": len(losses),
    }


@pytest.mark.parametrize("workers", ["1", "3"])
@pytest.mark.parametrize("case", ["bert_adamw", "distilbert_adamw", "roberta_adamw"])
def test_metrics_are_scikit_learns_and_scipys(case, workers, lockstep):
    sets = {"eval_loader": {"path": "train.tsv"}, "test_loader": {"path": "train.tsv"}}
    config = RECORDED[case]["config"] | sets | {"max_duration": "30ba"}
    folder, rows = lockstep(config, "--nproc-per-node", workers)
    expected = expected_metrics(*logits_and_labels(folder / "final", config))
    for kind, row in zip(("eval", "test"), rows[-2:], strict=True):
        assert set(row) == {"step"} | {f"{kind}/{name}" for name in expected}
        assert_same(row, {f"{kind}/{name}": value for name, value in expected.items()})


@pytest.mark.parametrize(("case", "dtype"), [("bert_adamw", "bf16"), ("roberta_adamw", "fp16")])
def test_predictions_of_a_16_bit_model_are_transformers(case, dtype, lockstep, build_dir, tmp_path):
    config = RECORDED[case]["config"] | {"save_dtype": dtype}
    folder, _ = lockstep(config)
    assert (
        load_whole(folder / "final")[0].dtype == {"bf16": torch.bfloat16, "fp16": torch.half}[dtype]
    )
    output = tmp_path / "out.csv"
    command = [build_dir / "bin/lockstep", "predict", folder, "train.tsv", "--output", output]
    subprocess.run(command, check=True)

    logits, _, names = logits_and_labels(folder / "final", config)
    with output.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    columns = (
        [f"probability_{name}" for name in names.values()] if len(names) > 1 else ["prediction"]
    )
    ours = torch.tensor([[float(row[column]) for column in columns] for row in rows]).double()
    assert torch.allclose(ours, logits.softmax(1) if len(names) > 1 else logits, atol=1e-5)
    assert [row["first"] for row in rows] == [
        row["first"] for row in reference.read_rows("train.tsv")
    ]
