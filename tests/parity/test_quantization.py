"""NF4 and 8-bit AdamW, beside bitsandbytes."""

import bitsandbytes
import pytest
import reference
import tasks
import torch
from checks import STAND_STILL, assert_same, from_saved_start, load_whole
from peft import PeftModel
from safetensors.torch import load_file
from test_lora import assert_trains_like_peft, load_base, make_config
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

pytestmark = pytest.mark.usefixtures("in_language_fixtures")
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load_in_nf4(folder, kind=AutoModelForCausalLM, **options):
    settings = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", **options)
    return kind.from_pretrained(folder, quantization_config=settings, device_map="cpu")


def decoded_weights(quantized):
    """The blocks' matrices, as the model's files would have them."""
    weights = {}
    for name, module in quantized.named_modules():
        if isinstance(module, bitsandbytes.nn.Linear4bit) and any(map(str.isdigit, name)):
            state = module.weight.quant_state
            values = bitsandbytes.functional.dequantize_4bit(module.weight.data, state).float()
            is_transposed = quantized.config.model_type == "gpt2"
            weights[name + ".weight"] = values.T if is_transposed else values
    assert weights
    return weights


def assert_has_weights(run, expected):
    saved = load_file(run / "final" / "model.safetensors")
    assert [name for name, values in expected.items() if not saved[name].equal(values)] == []


@pytest.mark.parametrize(
    ("task", "family"),
    [
        ("causal_lm", "llama"),
        ("causal_lm", "gpt2"),
        ("classification", "bert"),
        ("mlm", "modernbert"),
    ],
)
def test_qlora_has_bitsandbytes_weights_and_trains_like_peft(task, family, lockstep):
    config = make_config(task, family, {})
    config["model"]["quantization"] = "nf4"
    weights = decoded_weights(load_in_nf4(family, tasks.KINDS[task]))
    assert_has_weights(lockstep(config | STAND_STILL, name="still")[0], weights)

    def load(config, run):
        base, tokenizer = load_base(config, run)
        assert not base.load_state_dict(weights, strict=False).unexpected_keys
        adapter = run / "final" / "adapter"
        return PeftModel.from_pretrained(base, adapter, is_trainable=True), tokenizer

    run, last = assert_trains_like_peft(lockstep, config, load)
    merged, tokenizer = load_whole(run / "final", tasks.KINDS[task])
    assert_same(last, tasks.EVALUATE[task](merged, tokenizer, config))


def test_a_published_model_in_bf16_gets_bitsandbytes_weights(lockstep, hub_folder):
    folder = hub_folder(SMOLLM, weights=True)
    config = make_config("causal_lm", str(folder), {}) | STAND_STILL | {"save_interval": "never"}
    config["model"]["quantization"] = "nf4"
    assert_has_weights(lockstep(config)[0], decoded_weights(load_in_nf4(folder)))


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("lora", [False, True])
def test_a_model_that_is_stored_in_nf4_loads(family, nested, lora, lockstep, tmp_path):
    quantized = load_in_nf4(family, bnb_4bit_use_double_quant=nested)
    quantized.save_pretrained(tmp_path / "nf4", max_shard_size="20KB")
    AutoTokenizer.from_pretrained(family).save_pretrained(tmp_path / "nf4")
    config = (
        make_config("causal_lm", family, {}) if lora else tasks.make_config("causal_lm", family)
    )
    run, rows = lockstep(config | STAND_STILL | {"load_path": str(tmp_path / "nf4")})
    assert_has_weights(run, decoded_weights(quantized))
    model, tokenizer = load_whole(run / "final", AutoModelForCausalLM)
    assert_same(rows[-1], tasks.EVALUATE["causal_lm"](model, tokenizer, config))


def test_8_bit_adamw_follows_bitsandbytes(lockstep, monkeypatch):
    # Its CPU kernel looks codes up on a coarse grid. This takes the nearest, as it does on a
    # GPU, but like Lockstep rounds no second moment down to zero.
    def encode(values, levels, scales, codes, block):
        blocks = torch.nn.functional.pad(values.flatten(), (0, -values.numel() % block)).view(
            -1, block
        )
        scales.copy_(blocks.abs().amax(1))
        shares = (blocks / scales.clamp(min=1e-38)[:, None]).flatten()[: values.numel()]
        nearest = torch.bucketize(shares, (levels[1:] + levels[:-1]) / 2)
        codes.copy_(nearest.maximum((shares > 0).long()).view_as(codes))

    config = tasks.make_config("causal_lm", "llama", use_pretrained=False)
    config["model"]["model_config"] = config["model"]["model_config"] | {"intermediate_size": 200}
    config = from_saved_start(lockstep, config)
    config["optimizer"] = config["optimizer"] | {"name": "adamw_8bit"}
    _, rows = lockstep(config, "optimizer.shard=true", "--nproc-per-node", "2")

    def largest_difference(config):
        model, tokenizer = tasks.load(config)
        # As the Trainer sets it up.
        manager = bitsandbytes.optim.GlobalOptimManager.get_instance()
        manager.register_module_override(model.get_input_embeddings(), "weight", {"optim_bits": 32})
        history = tasks.TRAIN["causal_lm"](model, tokenizer, config)
        pairs = zip([row for row in rows if "train/loss" in row], history, strict=True)
        return max(abs(a["train/loss"] - b["train/loss"]) / b["train/loss"] for a, b in pairs)

    monkeypatch.setitem(reference.OPTIMIZERS, "adamw_8bit", bitsandbytes.optim.AdamW8bit)
    as_shipped = largest_difference(config)
    monkeypatch.setattr("bitsandbytes.backends.cpu.ops._quant_blockwise_fp32_direct", encode)
    with_nearest = largest_difference(config)
    in_fp32 = largest_difference(config | {"optimizer": config["optimizer"] | {"name": "adamw"}})
    print(f"as shipped {as_shipped:.1e}, nearest codes {with_nearest:.1e}, fp32 {in_fp32:.1e}")
    assert max(as_shipped, with_nearest) <= 1e-4
    assert with_nearest < in_fp32 / 10
