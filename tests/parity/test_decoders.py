"""Causal models, LoRA, LISA and reweighting, beside `transformers`, PEFT and plain PyTorch."""

import json
from pathlib import Path

import language
import pytest
import reference
import tasks
import torch
from checks import (
    STAND_STILL,
    assert_loads_in_transformers,
    assert_same,
    assert_same_steps,
    assert_same_training,
    from_saved_start,
    last_row,
    load_whole,
)
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

pytestmark = pytest.mark.usefixtures("in_language_fixtures")
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
VARIANTS = {
    "linear_rope": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0}}),
    "llama3_rope": ("llama", {"rope_parameters": LLAMA3 | {"rope_theta": 100.0}}),
    "wide_heads": (
        "llama",
        {"head_dim": 12, "num_key_value_heads": 1, "tie_word_embeddings": True},
    ),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "mistral": ("mistral", {"sliding_window": 6}),
}


def write_variant(name, folder, dtype=torch.float32, shard_size="1GB", **changes):
    """A model of the Llama family with the fixture's tokenizer. Returns its folder."""
    family, options = VARIANTS[name]
    tokenizer = AutoTokenizer.from_pretrained("llama")
    ids = {it: getattr(tokenizer, it) for it in ("bos_token_id", "eos_token_id", "pad_token_id")}
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), **ids | SIZES | options | changes
    )
    torch.manual_seed(17)
    model = AutoModelForCausalLM.from_config(config)
    reference.perturb(model.parameters())
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    tokenizer.save_pretrained(folder)
    return str(folder)


def model_folder(name, tmp_path):
    return write_variant(name, tmp_path / "model") if name in VARIANTS else name


@pytest.mark.parametrize("data", [{}, tasks.TEXT], ids=["instructions", "text"])
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_causal_models_train_alike_and_load_in_transformers(family, data, lockstep):
    config = tasks.make_config("causal_lm", family) | data
    spread = ["device_train_microbatch_size=1", "--nproc-per-node", "2"]
    assert_loads_in_transformers(assert_same_training(lockstep, config, *spread), config)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_llama_family_trains_alike_and_loads_in_transformers(
    name, lockstep, tmp_path, in_transformers_4
):
    config = tasks.make_config("causal_lm", model_folder(name, tmp_path))
    final = assert_same_training(lockstep, config)
    assert_loads_in_transformers(final, config)
    assert_same(last_row(final), in_transformers_4(final, config))


@pytest.mark.parametrize("name", ["gpt2", "llama", "qwen2", "mistral"])
@pytest.mark.parametrize("label", ["kind", "score"])
def test_classifiers_train_alike_and_load_in_transformers(name, label, lockstep, tmp_path):
    config = tasks.make_config("classification", model_folder(name, tmp_path))
    config["train_loader"] = config["train_loader"] | {"label_column": label}
    config = from_saved_start(lockstep, config)
    spread = ["device_train_microbatch_size=3", "--nproc-per-node", "2"]
    assert_loads_in_transformers(assert_same_training(lockstep, config, *spread), config)


def test_sharded_bf16_weights_with_an_older_config_train_alike(lockstep, tmp_path):
    folder = write_variant("llama3_rope", tmp_path / "model", torch.bfloat16, "20kB")
    assert len(list(Path(folder).glob("*.safetensors"))) > 2
    path = Path(folder) / "config.json"
    saved = json.loads(path.read_text())
    theta = saved.pop("rope_parameters")["rope_theta"]
    saved["torch_dtype"] = saved.pop("dtype")
    path.write_text(json.dumps(saved | {"rope_theta": theta, "rope_scaling": LLAMA3}))
    config = tasks.make_config("causal_lm", folder)
    final = assert_same_training(
        lockstep,
        config,
        load=lambda _: reference.load(folder, AutoModelForCausalLM, dtype="float32"),
    )
    assert_loads_in_transformers(final, config)


@pytest.mark.parametrize(
    ("name", "targets", "layers"),
    [
        ("gpt2", [], 4),
        ("gpt2", ["c_attn"], 1),
        ("llama", [], 7),
        ("llama", ["q_proj", "v_proj"], 2),
        ("qwen2", [], 7),
        ("mistral", ["k_proj", "up_proj", "down_proj"], 3),
    ],
)
def test_lora_trains_like_peft_which_loads_the_adapter(name, targets, layers, lockstep, tmp_path):
    lora = {"rank": 4, "alpha": 12, "dropout": 0, "target_modules": targets}
    config = tasks.make_config("causal_lm", model_folder(name, tmp_path), lora=lora)

    def load_adapter(run):
        base, tokenizer = tasks.load(config)
        model = PeftModel.from_pretrained(base, run / "final" / "adapter", is_trainable=True)
        return model, tokenizer

    start, _ = lockstep(config | STAND_STILL, name="start")
    model, tokenizer = load_adapter(start)
    trained = {key: it for key, it in model.named_parameters() if it.requires_grad}
    assert len(trained) == 2 * layers * model.config.num_hidden_layers
    assert all(bool(weight.any()) == ("lora_A" in key) for key, weight in trained.items())
    assert model.peft_config["default"].lora_alpha == 12

    folder, rows = lockstep(config, "--nproc-per-node", "2")
    assert_same_steps(rows, language.train_causal(model, tokenizer, config))
    adapted, _ = load_adapter(folder)
    merged, _ = load_whole(folder / "final", AutoModelForCausalLM)
    batch = language.pad(language.causal_rows("dev.jsonl", tokenizer, config), tokenizer)
    for other in (adapted, merged):
        assert_same(rows[-1], language.evaluate_causal(other, tokenizer, config))
        expected = model.eval()(**batch).logits
        torch.testing.assert_close(other(**batch).logits, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("layers", "interval"), [(1, 2), (2, 3)])
def test_lisa_trains_like_plain_pytorch(layers, interval, lockstep, tmp_path):
    folder = write_variant("biases", tmp_path / "model", num_hidden_layers=4)
    config = tasks.make_config("causal_lm", folder, lisa={"layers": layers, "interval": interval})
    assert_same_training(lockstep, config | {"max_duration": "20ba"}, "--nproc-per-node", "2")


@pytest.mark.parametrize(
    ("family", "model", "settings", "optimizer"),
    [
        ("gpt2", {}, {}, None),
        ("llama", {}, {"outer_iterations": 4, "tau": 1.5}, None),
        ("llama", {"lisa": {"layers": 1, "interval": 3}}, {}, None),
        # Unlike Adam, this shows a gradient of the wrong scale.
        (
            "gpt2",
            {},
            {"outer_iterations": 2, "tau": 2, "lr_weights": 1},
            {"name": "sgd", "lr": 0.01},
        ),
    ],
    ids=["plain", "outer_iterations", "lisa", "sgd"],
)
def test_reweighting_follows_plain_pytorch(family, model, settings, optimizer, lockstep):
    config = tasks.make_config("reweight", family, **model) | {"max_duration": "20ba"}
    config["reweight"] = config["reweight"] | settings
    if optimizer:
        config |= {"optimizer": optimizer, "algorithms": {}}
    folder, rows = lockstep(config, "device_train_microbatch_size=3", "--nproc-per-node", "2")

    w, tokenizer = tasks.load(config)
    history, weights = language.train_reweighted(w, tokenizer, config)
    assert abs(weights["noisy.jsonl"] - 0.5) > 0.01
    assert_same_steps(rows, history)
    assert_same(json.loads((folder / "final" / "weights.json").read_text()), weights)
    assert_same(rows[-1], language.evaluate_causal(w, tokenizer, config))
    assert_loads_in_transformers(folder / "final", config)


def test_transformers_loads_a_checkpoint_that_three_ranks_wrote(lockstep):
    config = tasks.make_config("causal_lm", "llama", shard=True) | {"save_interval": "10ba"}
    folder, _ = lockstep(config, "--nproc-per-node", "3")
    checkpoint = folder / "checkpoints" / "step-00000010"
    assert len(list(checkpoint.glob("model-*.safetensors"))) == 3
    parts, whole = (
        load_whole(it, AutoModelForCausalLM)[0].state_dict()
        for it in (checkpoint, folder / "final")
    )
    assert [name for name, values in whole.items() if not parts[name].equal(values)] == []
