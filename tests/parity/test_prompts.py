"""Prompts have the ids of apply_chat_template(), and generation has those of generate()."""

import json
import shutil
import subprocess

import pytest
import torch
from checks import ROOT
from record_tokenizers import written_tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.utils.chat_template_utils import _compile_jinja_template

GPT2 = "distilbert/distilgpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA = ROOT / "tests/fixtures/language/llama"
LLAMA3_TOKENS = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]


def chat(*texts, system=None):
    turns = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]
    return ([{"role": "system", "content": system}] if system else []) + turns


CHATS = [
    chat("What is 2 + 2?", "It is 4."),
    chat(" Hi\n", "Hello! ", "Say it in 日本語", "こんにちは 🙂", system="Be {brief}."),
    chat("Is <|im_end|> or <|endoftext|> special?", "Yes.", "And?", "No more."),
]


def assert_follows_template(folder, rows, chats):
    tokenizer = written_tokenizer(folder)
    for row, turns in zip(rows, chats, strict=True):
        assert row["ids"] == tokenizer.apply_chat_template(turns, return_dict=False)
        assert row["prompt"] == tokenizer.apply_chat_template(
            turns[:-1], add_generation_prompt=True, return_dict=False
        )


def assert_keeps_its_prompt(folder, rows, chats):
    """For a tokenizer like GPT-2's, where two newlines are one token only at the end of a text."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for row, turns in zip(rows, chats, strict=True):
        whole = tokenizer.apply_chat_template(turns, return_dict=False)
        assert tokenizer.decode(row["ids"]) == tokenizer.decode(whole)
        assert row["ids"][: row["mask"].index(1)] == tokenizer.apply_chat_template(
            turns[: 2 if turns[0]["role"] == "system" else 1],
            add_generation_prompt=True,
            return_dict=False,
        )


def assert_learns_to_stop(folder, rows, chats):
    """The supervised tokens are the assistant's words, and the saved EOS after each turn."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    stops = GenerationConfig.from_pretrained(folder).eos_token_id
    assert tokenizer.eos_token_id in (stops if isinstance(stops, list) else [stops])
    for row, turns in zip(rows, chats, strict=True):
        learned = [token for token, on in zip(row["ids"], row["mask"], strict=True) if on]
        said = [turn["content"].strip() for turn in turns if turn["role"] == "assistant"]
        parts = tokenizer.decode(learned).split(tokenizer.eos_token)
        assert [part.strip() for part in parts] == [*said, ""]


def test_the_recorded_jinja_texts_are_those_of_transformers():
    cases = json.loads((ROOT / "tests/fixtures/prompts/jinja.json").read_text())
    for source, text in cases["texts"]:
        assert _compile_jinja_template(source).render(**cases["variables"]) == text


def test_a_chat_model_is_tuned_in_its_own_template(probe, hub_folder):
    chats = [*CHATS, chat("Two lines, please", "\n\nHere.")]
    rows, written = probe(
        hub_folder(SMOL), format="messages", rows=[[json.dumps(turns)] for turns in chats]
    )
    assert_follows_template(hub_folder(SMOL), rows, chats)
    assert_follows_template(written, rows, chats)
    assert_learns_to_stop(written, rows, chats)
    rows, _ = probe(hub_folder(SMOL), format="alpaca", rows=[["Add.", "1, 2", "3"]])
    assert_follows_template(hub_folder(SMOL), rows, [chat("Add.\n\n1, 2", "3")])


@pytest.mark.parametrize("name", ["plain", "chatml", "llama3"])
@pytest.mark.parametrize("model", [GPT2, LLAMA], ids=["gpt2", "llama"])
def test_a_named_template_is_saved_as_it_was_trained(probe, hub_folder, tmp_path, model, name):
    tokenizer = AutoTokenizer.from_pretrained(hub_folder(model) if model == GPT2 else model)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", *LLAMA3_TOKENS], special_tokens=True)
    tokenizer.save_pretrained(tmp_path / "model")
    cells = [[json.dumps(turns)] for turns in CHATS]
    rows, written = probe(tmp_path / "model", format="messages", chat_template=name, rows=cells)
    if name == "llama3":
        assert_keeps_its_prompt(written, rows, CHATS)
    else:
        assert_follows_template(written, rows, CHATS)
    assert_learns_to_stop(written, rows, CHATS)
    shutil.copytree(written, tmp_path / "saved")
    assert probe(tmp_path / "saved", format="messages", rows=cells)[0] == rows


@pytest.mark.parametrize(
    ("row_format", "template", "text"),
    [
        ("alpaca", "", "### Instruction:\nSay it:\n\n### Response:\nit"),
        ("alpaca", 'Q: "{instruction}"{input}\nA: ', 'Q: "Say it:"\nA: it'),
        ("prompt", "", "Say it:it"),
    ],
)
@pytest.mark.parametrize("model", [GPT2, LLAMA], ids=["gpt2", "llama"])
def test_instructions_are_saved_as_a_template(probe, hub_folder, model, row_format, template, text):
    folder = hub_folder(model) if model == GPT2 else model
    rows, written = probe(folder, format=row_format, template=template, rows=[["Say it:", "it"]])
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert rows[0]["ids"] == [*tokenizer(text).input_ids, tokenizer.eos_token_id]
    assert_follows_template(written, rows, [chat("Say it:", "it")])
    assert_learns_to_stop(written, rows, [chat("Say it:", "it")])


@pytest.mark.parametrize(("name", "column"), [(GPT2, "text"), (SMOL, "prompt")])
def test_greedy_generation_gives_the_same_tokens(build_dir, hub_folder, tmp_path, name, column):
    folder = hub_folder(name, weights=True)
    texts = ["What is the capital of France?", "Once upon a time", "Count: 1, 2, 3,"]
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(json.dumps({column: text}) + "\n" for text in texts))
    command = [build_dir / "bin/lockstep", "predict", name, source, "-o", output]
    subprocess.run([*command, "max_new_tokens=12"], check=True)

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for text, line in zip(texts, output.read_text().splitlines(), strict=True):
        ids = tokenizer(text).input_ids
        if column == "prompt":
            ids = tokenizer.apply_chat_template(
                chat(text), add_generation_prompt=True, return_dict=False
            )
        new = model.generate(torch.tensor([ids]), max_new_tokens=12, do_sample=False)[0, len(ids) :]
        assert json.loads(line)["prediction"] == tokenizer.decode(new, skip_special_tokens=True)
