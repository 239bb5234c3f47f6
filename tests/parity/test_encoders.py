"""Masked language models and the newer encoders, beside `transformers` and encoders.py."""

import json
from pathlib import Path

import encoders
import language
import pytest
import reference
import tasks
from checks import (
    STAND_STILL,
    assert_loads_in_transformers,
    assert_refused_by_transformers,
    assert_same,
    assert_same_training,
    from_saved_start,
    last_row,
)
from safetensors.torch import load_file, load_model
from transformers import AutoTokenizer

pytestmark = pytest.mark.usefixtures("in_language_fixtures")
HEADS = ["mlm", "classification"]
PARALLEL = {"bert_layer": "parallel_prenorm", "mlp_layer": "parallel_glu"}
FLEX_OPTIONS = {
    "defaults": {},
    "modern": {
        "attention_layer": "rope",
        "mlp_layer": "glu",
        "norm_kwargs": {"eps": 1e-2, "bias": False},
        "embedding_layer": "sans_pos",
        "final_norm": True,
        "skip_first_prenorm": True,
        "sliding_window": 8,
        "global_attn_every_n_layers": 2,
        "rotary_emb_base": 900,
        "local_attn_rotary_emb_base": 20,
        "pooling_type": "mean",
        "head_class_act": "gelu",
        "head_class_norm": True,
        "head_pred_act": "gelu",
    },
    "postnorm": {
        "bert_layer": "postnorm",
        "normalization": "rmsnorm",
        "norm_kwargs": {"eps": 1e-2},
        "hidden_act": "gelu_new",
        "embed_norm": False,
        "sliding_window": 7,
        "attn_qkv_bias": True,
        "mlp_in_bias": True,
        "pooling_type": "max",
        "decoder_bias": False,
        "head_class_bias": True,
        "head_pred_norm": False,
    },
    "parallel": PARALLEL
    | {
        "attention_layer": "parallel",
        "hidden_act": "silu",
        "attn_out_bias": True,
        "final_norm": True,
        "head_pred_bias": True,
        "padding": "padded",
        "use_fa2": False,
    },
    "rope_parallel": PARALLEL
    | {
        "attention_layer": "rope_parallel",
        "normalization": "rmsnorm",
        "skip_first_prenorm": True,
        "sliding_window": 6,
        "global_attn_every_n_layers": 3,
        "rotary_emb_base": 50,
        "attn_qkv_bias": True,
        "mlp_in_bias": True,
        "mlp_out_bias": True,
    },
    "one_initial_layer": PARALLEL
    | {
        "attention_layer": "rope_parallel",
        "initial_attention_layer": "rope",
        "initial_bert_layer": "prenorm",
        "initial_mlp_layer": "glu",
    },
    "two_initial_layers": {
        "attention_layer": "rope",
        "mlp_layer": "glu",
        "hidden_act": "relu",
        "initial_attention_layer": "base",
        "initial_bert_layer": "postnorm",
        "initial_mlp_layer": "mlp",
        "num_initial_layers": 2,
    },
}


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert"])
def test_masked_models_train_alike_and_load_in_transformers(family, lockstep):
    config = tasks.make_config("mlm", family)
    final = assert_same_training(lockstep, config, "--nproc-per-node", "2")
    assert_loads_in_transformers(final, config)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert"])
def test_masked_models_load_in_transformers_4(family, lockstep, in_transformers_4):
    config = tasks.make_config("mlm", family)
    final = lockstep(config)[0] / "final"
    assert_same(last_row(final), in_transformers_4(final, config))


@pytest.mark.parametrize("task", HEADS)
@pytest.mark.parametrize(
    "options",
    [
        {"classifier_pooling": "cls"},
        {"classifier_pooling": "mean", "classifier_activation": "silu", "decoder_bias": False}
        | dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "classifier_bias"], True),
    ],
    ids=["plain", "biased"],
)
def test_modernbert_trains_alike_and_loads_in_transformers(task, options, lockstep):
    options = reference.NO_DROPOUT["modernbert"] | options
    config = tasks.make_config(task, "modernbert", model_config=options, use_pretrained=False)
    config = from_saved_start(lockstep, config)
    assert_loads_in_transformers(assert_same_training(lockstep, config), config)


def assert_same_as_plain(lockstep, kind, task, name, options):
    config = tasks.make_config(task, "bert", name=name, model_config=options | {"vocab_size": 83})
    config = from_saved_start(lockstep, config)
    sizes = json.loads(Path("bert/config.json").read_text())

    def load(config):
        return kind(config["load_path"], task, sizes | options), AutoTokenizer.from_pretrained(
            "bert"
        )

    final = assert_same_training(lockstep, config, load=load)
    assert len(load_file(final / "model.safetensors")[kind.WORDS]) == 88
    assert_refused_by_transformers(final)


@pytest.mark.parametrize("task", HEADS)
@pytest.mark.parametrize("heads", [2, 12])
def test_mosaic_bert_trains_like_plain_pytorch(task, heads, lockstep):
    options = {"hidden_dropout_prob": 0, "num_attention_heads": heads}
    assert_same_as_plain(lockstep, encoders.MosaicBert, task, "mosaic_bert", options)


@pytest.mark.parametrize("task", HEADS)
@pytest.mark.parametrize("case", FLEX_OPTIONS)
def test_flex_bert_trains_like_plain_pytorch(task, case, lockstep):
    options = FLEX_OPTIONS[case] | {"num_hidden_layers": 3}
    assert_same_as_plain(lockstep, encoders.FlexBert, task, "flex_bert", options)


@pytest.mark.parametrize(
    ("task", "family", "algorithms"),
    [
        ("mlm", "bert", {"alibi": {"max_sequence_length": 64}}),
        ("mlm", "roberta", {"alibi": {"max_sequence_length": 64}}),
        ("causal_lm", "gpt2", {"alibi": {"max_sequence_length": 64}}),
        ("mlm", "bert", {"gated_linear_units": {}}),
        ("mlm", "bert", {"gated_linear_units": {"gated_layer_bias": True}}),
        (
            "classification",
            "bert",
            {"alibi": {}, "gated_linear_units": {"non_gated_layer_bias": True}},
        ),
    ],
)
def test_algorithms_train_like_a_changed_model_of_transformers(task, family, algorithms, lockstep):
    config = tasks.make_config(task, family)
    config = from_saved_start(lockstep, config | {"algorithms": config["algorithms"] | algorithms})

    def load(config):
        model, tokenizer = reference.load(family, tasks.KINDS[task], **reference.NO_DROPOUT[family])
        if "gated_linear_units" in algorithms:
            encoders.add_gates(model, **algorithms["gated_linear_units"])
        missing, unexpected = load_model(model, f"{config['load_path']}/model.safetensors", False)
        assert len(missing) == ("alibi" in algorithms) and not unexpected, (missing, unexpected)
        if "alibi" in algorithms:
            encoders.add_alibi(model)
        return model, tokenizer

    assert_refused_by_transformers(assert_same_training(lockstep, config, load=load))


def test_the_real_modernbert_has_the_same_masked_loss(hub_folder, lockstep, tmp_path):
    folder = str(hub_folder("answerdotai/ModernBERT-base", weights=True))
    path = tmp_path / "long.txt"
    paragraphs = [record["text"] for record in language.read_records("dev.txt")]
    path.write_text(" ".join(paragraphs) + "\n\n" + paragraphs[0], encoding="utf-8")
    config = tasks.make_config("mlm", folder) | STAND_STILL
    config |= {"eval_loader": {"path": str(path)}, "max_seq_len": 200, "global_train_batch_size": 1}
    _, rows = lockstep(config, "save_interval=never")
    scores = language.evaluate_masked(*tasks.load(config), config)
    assert_same(rows[-1], {name: scores[name] for name in ("eval/loss", "eval/masked_accuracy")})
