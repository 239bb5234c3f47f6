"""StarEncoder's recipe beside contrastive.py, with the negatives of all ranks and micro-batches."""

import pytest
import tasks
import torch
from checks import assert_same_training, from_saved_start
from safetensors.torch import load_file, save_file
from transformers import BertForPreTraining

pytestmark = pytest.mark.usefixtures("in_language_fixtures")
SPREAD = ["device_train_microbatch_size=3", "--nproc-per-node", "2"]


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {"alpha": 0.7, "view_probability": 0.5, "projection": True}),
        ("bert", {"alpha": 1}),
        ("roberta", {}),
        ("modernbert", {"projection": True}),
    ],
)
def test_one_column_trains_like_plain_pytorch(family, settings, lockstep):
    config = tasks.make_config("contrastive", family) | {"contrastive": settings}
    assert_same_training(lockstep, from_saved_start(lockstep, config), *SPREAD)


@pytest.mark.parametrize(("family", "projection"), [("bert", False), ("distilbert", True)])
def test_pairs_train_like_plain_pytorch(family, projection, lockstep):
    config = tasks.make_config("contrastive", family) | tasks.PAIRS
    config["contrastive"] = config["contrastive"] | {"projection": projection}
    assert_same_training(lockstep, from_saved_start(lockstep, config), *SPREAD)


def test_short_embeddings_stay_short_and_a_high_temperature_is_clamped(lockstep):
    config = tasks.make_config("contrastive", "bert") | tasks.PAIRS
    config["contrastive"] = config["contrastive"] | {"projection": True}
    config = from_saved_start(lockstep, config)
    path = f"{config['load_path']}/model.safetensors"
    weights = load_file(path)
    weights["contrastive.temperature"] = torch.tensor([45.0])
    weights["contrastive.projection.2.weight"] *= 0.1
    weights["contrastive.projection.2.bias"] *= 0.1
    save_file(weights, path, {"format": "pt"})
    assert_same_training(lockstep, config)


def test_a_bert_keeps_the_heads_of_bert_for_pretraining(lockstep):
    final = assert_same_training(lockstep, tasks.make_config("contrastive", "bert"))
    _, report = BertForPreTraining.from_pretrained(final, output_loading_info=True)
    assert not report["missing_keys"]
    assert set(report["unexpected_keys"]) == {"contrastive.temperature"}
