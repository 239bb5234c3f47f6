"""What the comparisons of training share."""

import json
from pathlib import Path

import pytest
import reference
import tasks
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "training"
RECORDED = json.loads((FIXTURES / "expected.json").read_text())
STAND_STILL = {"optimizer": {"name": "sgd", "lr": 0}, "max_duration": "1ba"}


def assert_same(ours, theirs):
    for name, expected in theirs.items():
        assert abs(ours[name] - expected) <= 1e-4 * max(1, abs(expected)), (name, ours, theirs)


def assert_same_steps(rows, history):
    steps = [row for row in rows if "train/loss" in row]
    pairs = list(zip(steps, history, strict=True))
    for name in ("train/loss", "train/grad_norm"):
        worst = max(abs(a[name] - b[name]) / max(1, abs(b[name])) for a, b in pairs)
        print(f"largest difference in {name}: {worst:.1e}")
    for ours, theirs in pairs:
        assert_same(ours, theirs)


def load_whole(folder, kind=AutoModelForSequenceClassification):
    """Loads a saved model, which must have every weight and no other."""
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model, AutoTokenizer.from_pretrained(folder)


def from_saved_start(lockstep, config):
    """The config, loading weights that Lockstep made and saved, and that are then perturbed."""
    folder, _ = lockstep(config | STAND_STILL, name="start")
    path = folder / "final" / "model.safetensors"
    weights = load_file(path)
    torch.manual_seed(17)
    reference.perturb(weights.values())
    save_file(weights, path, {"format": "pt"})
    for copy in path.parent.glob("*_Dense/model.safetensors"):
        copy.unlink()
    return config | {"load_path": str(path.parent)}


def assert_same_gradients(lockstep, config, load):
    """One step of SGD at the rate 1 leaves each gradient in the saved weights."""
    algorithms = {k: it for k, it in config["algorithms"].items() if k != "gradient_clipping"}
    config = config | {
        "optimizer": {"name": "sgd", "lr": 1},
        "scheduler": {"name": "constant_with_warmup", "t_warmup": "0ba"},
        "algorithms": algorithms,
        "max_duration": "1ba",
    }
    folder, _ = lockstep(config, name="gradients")
    model, tokenizer = load(config)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    tasks.TRAIN[config["task"]](model, tokenizer, config)
    after, errors = model.state_dict(), {}
    for name, ours in load_file(folder / "final" / "model.safetensors").items():
        # The floor is for gradients that are zero, and lost in the rounding of their weights.
        scale = max((after[name] - before[name]).abs().max().item(), 0.01)
        errors[name] = (ours - after[name]).abs().max().item() / scale
    print(f"largest difference in a gradient: {max(errors.values()):.1e}")
    assert {name: error for name, error in errors.items() if not error <= 1e-4} == {}


def assert_same_training(lockstep, config, *arguments, load=tasks.load):
    """Compares each parameter's gradient, every step, and the evaluation. Returns final/."""
    assert_same_gradients(lockstep, config, load)
    folder, rows = lockstep(config, *arguments)
    model, tokenizer = load(config)
    assert_same_steps(rows, tasks.TRAIN[config["task"]](model, tokenizer, config))
    assert_same(rows[-1], tasks.EVALUATE[config["task"]](model, tokenizer, config))
    return folder / "final"


def last_row(final):
    return json.loads((final.parent / "metrics.jsonl").read_text().splitlines()[-1])


def assert_loads_in_transformers(final, config):
    """With no weight missing or left over, and to the run's last evaluation."""
    model, tokenizer = load_whole(final, tasks.KINDS[config["task"]])
    assert_same(last_row(final), tasks.EVALUATE[config["task"]](model, tokenizer, config))


def assert_refused_by_transformers(final):
    with pytest.raises(ValueError, match="does not recognize this architecture"):
        AutoModel.from_pretrained(final)
