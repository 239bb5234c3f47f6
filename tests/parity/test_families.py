"""Qwen3, Gemma 3, Phi, SmolLM3, XLM-RoBERTa and MPNet, tiny, beside `transformers` and PEFT."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import reference
import tasks
import torch
from checks import (
    assert_loads_in_transformers,
    assert_same,
    assert_same_gradients,
    assert_same_steps,
    last_row,
)
from test_decoders import SIZES
from test_lora import assert_trains_like_peft
from transformers import AutoConfig, AutoTokenizer

pytestmark = pytest.mark.usefixtures("in_language_fixtures")
LONGROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0, 1.1, 1.3],
    "long_factor": [1.5, 3.0, 7.0],
    "partial_rotary_factor": 0.75,
}
DECODERS = {
    "qwen3": {
        "head_dim": 16,
        "use_sliding_window": True,
        "sliding_window": 6,
        "max_window_layers": 1,
        "rope_parameters": {
            "rope_type": "yarn",
            "factor": 4.0,
            "rope_theta": 100.0,
            "original_max_position_embeddings": 32,
        },
    },
    "gemma3_text": {
        "head_dim": 16,
        "query_pre_attn_scalar": 10,
        "sliding_window": 6,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 3.0, "rope_theta": 300.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
        },
    },
    "phi3": {"rope_parameters": LONGROPE, "original_max_position_embeddings": 64},
    "smollm3": {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 6},
}
ENCODERS = ["xlm-roberta", "mpnet"]
TASKS = dict.fromkeys(DECODERS, "causal_lm") | dict.fromkeys(ENCODERS, "mlm")


def write_model(family, folder, task=None, **changes):
    """With the tokenizer of a fixture. Returns the config of a run on it."""
    task = task or TASKS[family]
    source = "llama" if family in DECODERS else "roberta"
    tokenizer = AutoTokenizer.from_pretrained(source)
    options = {
        it: getattr(tokenizer, it) for it in ("bos_token_id", "eos_token_id", "pad_token_id")
    }
    options |= SIZES | DECODERS.get(family, reference.NO_DROPOUT["bert"]) | changes
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), tokenizer_class=type(tokenizer).__name__, **options
    )
    torch.manual_seed(17)
    model = tasks.KINDS[task].from_config(config)
    reference.perturb(model.parameters())
    model.save_pretrained(folder)
    for path in Path(source).glob("token*.json"):
        shutil.copy(path, folder)
    return tasks.make_config(task, str(folder))


@pytest.fixture
def on_simulated_gpu(build_dir):
    return [
        "--worker",
        build_dir / "tests/bin/lockstep-worker-simulated",
        "device=gpu",
        "precision=fp32",
    ]


@pytest.mark.parametrize("family", TASKS)
def test_a_family_trains_alike_and_loads_in_transformers(
    family, lockstep, tmp_path, in_transformers_4, on_simulated_gpu
):
    config = write_model(family, tmp_path / "model")
    assert_same_gradients(lockstep, config, tasks.load)
    history = tasks.TRAIN[config["task"]](*tasks.load(config), config)
    sharded = ["--nproc-per-node=2", "model.shard=true", "model.gradient_checkpointing=true"]
    for name, arguments in {
        "reference": ["fused_kernels=false"],
        "gpu": on_simulated_gpu,
        "sharded": sharded,
    }.items():
        folder, rows = lockstep(config, *arguments, name=name)
        assert_same_steps(rows, history)
    assert_loads_in_transformers(folder / "final", config)
    assert_same(last_row(folder / "final"), in_transformers_4(folder / "final", config))


@pytest.mark.parametrize("family", TASKS)
def test_a_family_trains_like_peft(family, lockstep, tmp_path, on_simulated_gpu):
    config = write_model(family, tmp_path / "model")
    config["model"]["lora"] = {"rank": 4, "alpha": 12, "dropout": 0}
    run, last = assert_trains_like_peft(lockstep, config)
    assert_loads_in_transformers(run / "final", config)
    scores = {name: value for name, value in last.items() if name.startswith("eval/loss")}
    assert_same(lockstep(config, *on_simulated_gpu, name="gpu")[1][-1], scores)


@pytest.mark.parametrize("family", ["gemma3_text", *ENCODERS])
def test_a_classifier_trains_alike(family, lockstep, tmp_path):
    config = write_model(family, tmp_path / "model", "classification")
    folder, rows = lockstep(config)
    assert_same_steps(rows, tasks.TRAIN["classification"](*tasks.load(config), config))
    assert_loads_in_transformers(folder / "final", config)


def test_longrope_has_its_long_frequencies_throughout_a_run_of_long_rows(lockstep, tmp_path):
    config = write_model("phi3", tmp_path / "model", original_max_position_embeddings=32)
    always_long = LONGROPE | {"short_factor": LONGROPE["long_factor"]}
    peer = write_model(
        "phi3", tmp_path / "peer", original_max_position_embeddings=32, rope_parameters=always_long
    )
    assert_same_steps(lockstep(config)[1], tasks.TRAIN["causal_lm"](*tasks.load(peer), peer))


def test_longrope_generates_within_the_length_that_its_frequencies_are_for(build_dir, tmp_path):
    lengths = {"original_max_position_embeddings": 4096, "max_position_embeddings": 8192}
    write_model("phi3", tmp_path / "model", **lengths)
    (tmp_path / "in.txt").write_text("the old river\n")
    command = [build_dir / "bin/lockstep", "predict", "model", "in.txt", "-o", "out.jsonl"]
    for keys, limit in (([], 4096), (["max_seq_len=5000"], 5000)):
        done = subprocess.run(command + keys, cwd=tmp_path, capture_output=True, text=True)
        assert f"the limit of {limit} tokens" in done.stderr


@pytest.mark.parametrize("family", DECODERS)
def test_generation_gives_the_same_tokens_while_rows_come_and_go(
    family, build_dir, tmp_path, on_simulated_gpu
):
    model, tokenizer = tasks.load(write_model(family, tmp_path / "model"))
    texts = ["the old river runs past " * count + "herons" for count in (3, 0, 1, 0, 2)]
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    expected = []
    for text in texts:
        ids = tokenizer(text, return_tensors="pt").input_ids
        whole = model.generate(ids, max_length=60, do_sample=False, repetition_penalty=1.5)[0]
        before, after = (tokenizer.decode(it, skip_special_tokens=True) for it in (ids[0], whole))
        expected.append(after.removeprefix(before))
    command = [build_dir / "bin/lockstep", "predict", tmp_path / "model", source, "-o", output]
    command += ["max_seq_len=60", "repetition_penalty=1.5", "device_train_microbatch_size=3"]
    for arguments in ([], on_simulated_gpu):
        subprocess.run([*command, *arguments], check=True)
        assert [json.loads(it)["prediction"] for it in output.read_text().splitlines()] == expected
