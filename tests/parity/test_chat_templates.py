"""Real chat templates give the ids of apply_chat_template(), and the right loss masks."""

import copy
import importlib.util
import itertools
import json
import os
import re
import subprocess
from pathlib import Path

import jinja2
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TRL = importlib.util.find_spec("trl")
TEMPLATES = (
    sorted(Path(TRL.origin).parent.glob("chat_templates/*.jinja")) if TRL and TRL.origin else []
)
# These read a turn only as a list of parts, for a model that sees images.
NOT_FOR_TEXT = ("idefics", "llava", "smolvlm")
SPECIAL = r"<[|｜][\w▁]+[|｜]?>|<\w+\|>|<\w+_of_\w+>|</assistant>|\[/?[A-Z_]{4,}\]"
# What templates write after the token that ends their last turn, and is not learned.
AFTER_A_TURN = (
    "",
    "</s>",
    "<|END_OF_TURN_TOKEN|>",
    "<|start_header_id|>assistant<|end_header_id|>",
)
TEMPLATE_ERRORS = (jinja2.TemplateError, TypeError)


def says(role, content, **keys):
    return {"role": role, "content": content, **keys}


def call(number, name, **arguments):
    function = {"name": name, "arguments": arguments}
    return {"type": "function", "id": f"abcdefgh{number}", "function": function}


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": "It's <new> & naïve.", "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool(
        "get_tide",
        port={"type": "string", "description": "Where", "enum": ["Århus", "Cork"]},
        days={"type": "array", "description": "When", "items": {"type": "number"}},
    ),
    tool("get_moon", exact={"type": "boolean", "description": "How"}),
]
TIDE = call(1, "get_tide", port="Århus", days=[1, 2.5])
ASKED = says("user", "High water?")
RESULT = says("tool", '{"metres": 0.4}', tool_call_id="abcdefgh1")
CHATS = {
    "plain": ([says("user", "Two and two?"), says("assistant", "Four.")], None),
    "turns": (
        [
            *(says("user", " Hello\n"), says("assistant", "Welcome!")),
            *(says("user", "In 日本語?"), says("assistant", "ようこそ 🙂")),
            *(says("user", "Thanks"), says("assistant", 'A "pleasure".')),
            *(says("user", "Bye"), says("assistant", "So long.")),
        ],
        None,
    ),
    "system": ([says("system", "Be {brief}."), ASKED, says("assistant", "At noon.")], None),
    "call": (
        [
            *(ASKED, says("assistant", "", tool_calls=[TIDE]), RESULT, says("assistant", "Low.")),
            *(says("user", "Thanks"), says("assistant", "Any time.")),
        ],
        TOOLS,
    ),
    "calls": (
        [
            ASKED,
            says("assistant", "Looking.", tool_calls=[TIDE, call(2, "get_moon", exact=True)]),
            *(RESULT, says("tool", "waxing", tool_call_id="abcdefgh2"), says("assistant", "Low.")),
        ],
        TOOLS,
    ),
    "reasoning": (
        [
            *(says("user", "Is 91 prime?"), says("assistant", "No.", reasoning_content="7 * 13")),
            *(says("user", "And 97?"), says("assistant", "Yes.", reasoning_content="No factor")),
        ],
        None,
    ),
}


@pytest.fixture(scope="module")
def byte_tokenizer(tmp_path_factory):
    """A token for each byte, and for each special token that any of the templates spells."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: at for at, letter in enumerate(letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    spelled = {token for path in TEMPLATES for token in re.findall(SPECIAL, path.read_text())}
    backend.add_special_tokens(sorted(spelled))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")
    folder = tmp_path_factory.mktemp("bytes")
    tokenizer.save_pretrained(folder)
    return tokenizer, folder


def forms_of(turns):
    """The spellings of the same turns that templates ask for."""
    seen = []
    for key, as_text, as_none in itertools.product(
        ("reasoning_content", "reasoning", "thinking"), (False, True), (False, True)
    ):
        form = copy.deepcopy(turns)
        for turn in form:
            if "reasoning_content" in turn:
                turn[key] = turn.pop("reasoning_content")
            for function in (made["function"] for made in turn.get("tool_calls", [])):
                if as_text:
                    function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
                if as_none:
                    turn["content"] = turn["content"] or None
        if form not in seen:
            seen.append(form)
            yield form


def keeps_all(tokenizer, turns, tools):
    """Whether the template writes the tools, and all of each turn when that is the last."""

    def text(count, **options):
        asks = turns[count - 1]["role"] != "assistant"
        return tokenizer.apply_chat_template(
            turns[:count], add_generation_prompt=asks, tokenize=False, **options
        )

    try:
        for count, turn in enumerate(turns, 1):
            if turn["role"] == "system":
                continue
            parts = [turn.get(key) for key in ("reasoning_content", "reasoning", "thinking")]
            parts += [(turn["content"] or "").strip().replace('{"metres": 0.4}', "0.4")]
            written = text(count, tools=tools)
            if any(part and part not in written for part in parts):
                return False
            for name in (made["function"]["name"] for made in turn.get("tool_calls", [])):
                if written.count(name) <= text(count - 1, tools=tools).count(name):
                    return False
        return not tools or "get_moon" in text(1, tools=tools)
    except TEMPLATE_ERRORS:
        return False


def responses_in(row):
    """Each run of supervised tokens, with all the tokens before it."""
    for part in row["all"]:
        at = 0
        for on, run in itertools.groupby(part["mask"]):
            end = at + len(list(run))
            if on:
                yield part["ids"][:at], part["ids"][at:end]
            at = end


def assert_learns_each_turn_after_its_prompt(tokenizer, row, turns, tools):
    backend = tokenizer.backend_tokenizer

    def written(count, asks=False):
        return tokenizer.apply_chat_template(
            turns[:count], tools=tools, add_generation_prompt=asks, tokenize=False
        )

    def ids(text):
        return backend.encode_batch_fast([text], add_special_tokens=False)[0].ids

    def spelled(tokens):
        return backend.decode(tokens, skip_special_tokens=False)

    learned = list(responses_in(row))
    places = [at for at, turn in enumerate(turns) if turn["role"] == "assistant"]
    assert len(learned) == len(places)
    for at in places:
        before, text = written(at, asks=True), written(at + 1)
        # Where the answer changes the turns before it, as under Mistral's, the prompt counts.
        last = turns[at - 1]["content"].strip()
        if last in before[len(os.path.commonprefix([before, text])) :]:
            text = before.rpartition(last)[0] + last + text.rpartition(last)[2].rstrip()
        prompt, through = ids(before), ids(text)
        start = len(os.path.commonprefix([prompt, through]))
        responses = [run for context, run in learned if context == prompt[:start]]
        assert len(responses) == 1, (spelled(prompt[start - 30 :]), spelled(through[start - 30 :]))
        response = responses[0]
        assert backend.decode(response[-1:], skip_special_tokens=True) == ""
        if through[start:] == response[:-1]:  # the next turn's first token ends this one
            through.append(response[-1])
        assert through[start : start + len(response)] == response
        assert spelled(through[start + len(response) :]).strip() in AFTER_A_TURN
    assert row["ids"] == through
    assert row["prompt"] == prompt


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_a_template_is_followed_or_refuses_what_it_would_lose(probe, byte_tokenizer, path):
    tokenizer, folder = byte_tokenizer
    tokenizer.chat_template = path.read_text()
    (folder / "chat_template.jinja").write_text(tokenizer.chat_template)
    request = {
        "format": "messages",
        "rows": [[json.dumps(turns)] for turns, _ in CHATS.values()],
        "tools": [json.dumps(tools) for _, tools in CHATS.values()],
    }
    if path.stem.startswith(NOT_FOR_TEXT) and not keeps_all(tokenizer, *CHATS["plain"]):
        with pytest.raises(subprocess.CalledProcessError):
            probe(folder, **request)
        return
    rows, _ = probe(folder, **request)
    for (name, (turns, tools)), row in zip(CHATS.items(), rows, strict=True):
        form = next((form for form in forms_of(turns) if keeps_all(tokenizer, form, tools)), None)
        assert ("error" in row) == (form is None), (name, row.get("error"))
        if form:
            assert_learns_each_turn_after_its_prompt(tokenizer, row, form, tools)
        else:
            assert name not in ("plain", "turns")


def as_openai(turn):
    if turn["from"] == "function_call":
        made = {"type": "function", "function": json.loads(turn["value"])}
        return says("assistant", "", tool_calls=[made])
    roles = {"human": "user", "gpt": "assistant", "observation": "tool"}
    return says(roles[turn["from"]], turn["value"])


@pytest.mark.parametrize("name", ["chatml", "qwen3"])
def test_all_of_a_public_set_of_tool_chats_is_learned(
    probe, shared_data, hub_folder, tmp_path, name
):
    source = shared_data / "tool_calls/glaive_toolcall_en_demo.json"
    own = [path.read_text() for path in TEMPLATES if path.stem == name]
    if not source.exists() or not (own or name == "chatml"):
        pytest.skip(f"needs {source} and the template {name}")
    tokenizer = AutoTokenizer.from_pretrained(hub_folder("HuggingFaceTB/SmolLM2-135M-Instruct"))
    tokenizer.chat_template = own[0] if own else None
    tokenizer.save_pretrained(tmp_path / "model")
    chats = json.loads(source.read_text())
    rows, written = probe(
        tmp_path / "model",
        format="sharegpt",
        chat_template="auto" if own else name,
        rows=[[json.dumps(chat["conversations"])] for chat in chats],
        tools=[chat["tools"] for chat in chats],
    )
    assert [row.get("error") for row in rows] == [None] * 300
    tokenizer = AutoTokenizer.from_pretrained(written)
    for row, chat in zip(rows[::15], chats[::15], strict=True):
        turns = [as_openai(turn) for turn in chat["conversations"]]
        tools = [{"type": "function", "function": made} for made in json.loads(chat["tools"])]
        assert_learns_each_turn_after_its_prompt(tokenizer, row, turns, tools or None)
