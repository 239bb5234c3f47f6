"""The C++ tokenizer gives the ids of `tokenizers`, and so do its saved files in AutoTokenizer."""

import csv
import itertools
import json
import random
import shutil
import subprocess

import pytest
from multilingual_texts import SENTENCES, multilingual_texts
from record_tokenizers import (
    CASES,
    FIXTURES,
    PLAIN_TEXTS,
    TEXTS,
    UNLIMITED,
    auto_tokenizer,
    begins_of,
    encode_with,
    random_ids,
    roles_of,
    written_tokenizer,
)
from tiny_language_tokenizers import LLAMA3_WORDS
from tiny_recent_tokenizers import BYTES, unigram
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

UNCASED = "google-bert/bert-base-uncased"
CASED = "google-bert/bert-base-cased"
ROBERTA = "FacebookAI/roberta-base"
# These two have the vocabulary of UNCASED under other options, so a sample of the data serves.
RELATIVES = ["distilbert/distilbert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2"]
MODERN = [
    "answerdotai/ModernBERT-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert/distilgpt2",
]
XLMR = "FacebookAI/xlm-roberta-base"
MULTILINGUAL = [XLMR, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
MPNET = "sentence-transformers/all-mpnet-base-v2"
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
NER = "dslim/bert-base-NER"  # has no tokenizer.json
MODEL_TYPES = ["bert", "distilbert", "gpt2", "llama", "mistral", "modernbert", "qwen2", "roberta"]
MODEL_TYPES += ["gemma3", "gemma3_text", "mpnet", "phi3", "qwen3", "smollm3", "xlm-roberta"]
# Tiny ones stand in for the families whose own files need a licence.
TINY = ["llama2", "llama2_legacy", "llama2_no_prefix", "llama3", "mistral", "qwen2", "qwen2_vocab"]
TINY += ["gemma3", "phi3", "phi4", "qwen3", "xlm_roberta"]


@pytest.fixture(scope="module")
def probe(build_dir):
    def run(*arguments, requests=b""):
        command = [build_dir / "tests/bin/tokenizer_probe", *arguments]
        return subprocess.run(command, input=requests, stdout=subprocess.PIPE, check=True).stdout

    return run


@pytest.fixture(scope="module")
def compare(probe):
    def request(first, second, limit):
        first, rest = first.encode(), (second or "").encode()
        sizes = (limit, len(first), -1 if second is None else len(rest))
        return b"%d %d %d\n" % sizes + first + rest

    def check(folder, cases, expected):
        output = probe("encode", folder, requests=b"".join(request(*case) for case in cases))
        actual = json.loads(output)
        wrong = [
            (case, ours, list(theirs))
            for case, ours, theirs in zip(cases, actual, expected, strict=True)
            if ours != list(theirs)
        ]
        if wrong:
            case, ours, theirs = min(wrong, key=lambda row: len(row[0][0]))
            pytest.fail(
                f"{len(wrong)} of {len(cases)} differ, such as {case!a}\n"
                f"ours:   {ours}\ntheirs: {theirs}"
            )

    return check


@pytest.fixture(scope="module")
def folder_of(hub_folder):
    return lambda name: hub_folder(name) if "/" in name else FIXTURES / name


def read_columns(folder, *columns):
    rows = []
    for split in ("train", "dev"):
        with (folder / f"{split}.tsv").open(encoding="utf-8", newline="") as file:
            table = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            rows += [tuple(row[column] for column in columns) for row in table]
    return rows


@pytest.fixture(scope="module")
def glue(shared_data):
    pairs = read_columns(shared_data / "rte", "sentence1", "sentence2")
    cases = [(text, None, UNLIMITED) for (text,) in read_columns(shared_data / "sst2", "sentence")]
    return cases + [(*pair, limit) for limit in (UNLIMITED, 64, 33) for pair in pairs]


def awkward_cases(count=1500):
    """The recorded cases, long runs, and random splices of the awkward texts."""
    generator = random.Random(0)
    pool = "".join(TEXTS[:-4])

    def splice():
        starts = [generator.randrange(len(pool)) for _ in range(generator.randrange(6))]
        return "".join(pool[start : start + generator.randrange(1, 9)] for start in starts)

    runs = [(unit * 3000 + "x", None, UNLIMITED) for unit in ("ab", " ", "\u0301\u0323", "=")]
    singles = [(splice(), None, UNLIMITED) for _ in range(count)]
    pairs = [(splice(), splice(), generator.randrange(5, 30)) for _ in range(count // 3)]
    return CASES + runs + singles + pairs


@pytest.mark.parametrize("repo", [UNCASED, CASED, ROBERTA, *RELATIVES])
def test_glue_has_the_ids_of_tokenizers(repo, hub_folder, glue, compare):
    folder = hub_folder(repo)
    cases = glue[::20] if repo in RELATIVES else glue
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    compare(folder, cases, encode_with(backend, cases))


@pytest.mark.parametrize("name", [UNCASED, CASED, ROBERTA, *RELATIVES, *MODERN, *TINY])
def test_awkward_text_has_the_ids_of_tokenizer_json(name, folder_of, compare):
    folder, cases = folder_of(name), awkward_cases()
    compare(folder, cases, encode_with(written_tokenizer(folder).backend_tokenizer, cases))


def multilingual_cases(count):
    texts = multilingual_texts(count)
    pairs = [(first, second, 24) for first, second in itertools.pairwise(texts[:50])]
    return [(text, None, UNLIMITED) for text in texts] + pairs


@pytest.mark.parametrize("name", [*MULTILINGUAL, MPNET, SMOLLM3, "gemma3", "phi3", "phi4", "qwen3"])
def test_text_in_many_scripts_has_the_ids_of_tokenizers(name, folder_of, compare, probe):
    folder, cases = folder_of(name), multilingual_cases(1500) + awkward_cases(300)
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    compare(folder, cases, encode_with(backend, cases))

    backend.no_truncation()
    texts = list(SENTENCES.values())
    sequences = [backend.encode(text).ids for text in texts] + random_ids(backend, 100)
    request = json.dumps({"texts": texts, "sequences": sequences}).encode()
    ours = json.loads(probe("inspect", folder, requests=request))
    assert ours["plain"] == [list(begins_of(backend, text)) for text in texts]
    assert [whole for whole, _ in ours["decodings"]] == backend.decode_batch(sequences, False)


@pytest.mark.parametrize("fallback", [[], BYTES, BYTES[0x80:0xE0]], ids=["none", "all", "some"])
@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_unigram_has_the_ids_of_tokenizers(scheme, split, fallback, compare, tmp_path):
    tokenizer, cases = unigram(fallback, scheme, split), awkward_cases(300)
    if fallback is BYTES:
        steps = [pre_tokenizers.WhitespaceSplit(), tokenizer.pre_tokenizer]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    compare(tmp_path, cases, encode_with(tokenizer, cases))


@pytest.mark.parametrize("name", ["bpe_metaspace", "bpe_delimiters"])
def test_awkward_text_is_cut_at_the_delimiters_of_tokenizers(name, compare):
    backend, cases = Tokenizer.from_file(str(FIXTURES / name / "tokenizer.json")), awkward_cases()
    compare(FIXTURES / name, cases, encode_with(backend, cases))


@pytest.mark.parametrize("name", [UNCASED, ROBERTA, *MODERN, "llama2", "mistral", "qwen2"])
def test_offsets_decoding_and_special_tokens_are_those_of_transformers(name, folder_of, probe):
    auto = written_tokenizer(folder_of(name))
    backend = auto.backend_tokenizer
    texts = PLAIN_TEXTS + [
        text for text, _, _ in awkward_cases(600) if text.isascii() and text.isprintable()
    ]
    sequences = [auto.encode(text) for text, _, _ in awkward_cases(150)] + random_ids(backend, 300)
    request = json.dumps({"texts": texts, "sequences": sequences}).encode()
    ours = json.loads(probe("inspect", folder_of(name), requests=request))
    assert ours["plain"] == [list(begins_of(backend, text)) for text in texts]
    assert ours["decodings"] == [
        [auto.decode(ids, skip_special_tokens=skip) for skip in (False, True)] for ids in sequences
    ]
    theirs = roles_of(auto)
    assert ours["special_ids"] == theirs["special_ids"]
    assert ours["chat_template"] == (theirs["chat_template"] or "")


@pytest.mark.parametrize(
    "name",
    [
        MODERN[1],
        "bert_vocab",
        "generic_class",
        "gpt2_vocab",
        "roberta_vocab",
        "llama2",
        "mistral",
        "qwen2",
    ],
)
def test_set_special_tokens_leaves_files_that_both_read_as_after_add_special_tokens(
    name, folder_of, probe, compare, tmp_path
):
    folder = copy_of(folder_of(name), tmp_path)
    tokens = {
        "pad_token": "<new pad>",
        "mask_token": "a",
        "additional_special_tokens": ["<Y>", "teas"],
    }
    expected = written_tokenizer(folder_of(name))
    expected.add_special_tokens(tokens, replace_extra_special_tokens=False)
    probe("set-special", folder, requests=json.dumps(tokens).encode())
    probe("save", folder)

    saved = auto_tokenizer(folder)
    assert saved.get_vocab() == expected.get_vocab()
    assert (roles_of(saved), saved.pad_token) == (roles_of(expected), "<new pad>")
    cases = [("the<new pad> tide", None, UNLIMITED), *awkward_cases(150)]
    for auto in (saved, expected):
        compare(folder, cases, encode_with(auto.backend_tokenizer, cases))


def copy_of(folder, tmp_path):
    ignore = shutil.ignore_patterns("*.safetensors", "*.bin", "*.onnx")
    return shutil.copytree(folder, tmp_path / "model", ignore=ignore)


def update(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def check_saved(probe, compare):
    def check(folder):
        """Saves the folder in place, and compares what AutoTokenizer then gives a model."""
        probe("save", folder)
        auto, cases = auto_tokenizer(folder), awkward_cases(60) + multilingual_cases(60)
        compare(folder, cases, encode_with(auto.backend_tokenizer, cases))
        sequences = [auto.encode(text) for text in PLAIN_TEXTS]
        request = json.dumps({"texts": [], "sequences": sequences}).encode()
        ours = json.loads(probe("inspect", folder, requests=request))
        assert ours["special_ids"] == sorted(set(auto.all_special_ids))
        cleans = (folder / "tokenizer_config.json").exists() and cleans_up(folder, auto)
        assert [whole for whole, _ in ours["decodings"]] == [
            auto.decode(ids, clean_up_tokenization_spaces=cleans) for ids in sequences
        ]
        if (folder / "config.json").exists():
            model_type = json.loads((folder / "config.json").read_text())["model_type"]
            has_segments = any(auto.backend_tokenizer.encode("a", "a").type_ids)
            needed = has_segments and model_type in ("bert", "roberta", "xlm-roberta")
            assert ("token_type_ids" in auto("a", "a")) == needed

    return check


def cleans_up(folder, auto):
    """Whether decoding drops blanks before punctuation; `transformers` 4 does so more often."""
    options = json.loads((folder / "tokenizer_config.json").read_text())
    is_bpe = isinstance(auto.backend_tokenizer.model, models.BPE)
    return options.get("clean_up_tokenization_spaces", False) and not is_bpe


@pytest.mark.parametrize("change", ["none", "set-special", "add-space"])
@pytest.mark.parametrize(
    "name",
    [CASED, ROBERTA, NER, RELATIVES[1], *MODERN, MPNET]
    + sorted(path.name for path in FIXTURES.iterdir() if path.is_dir()),
)
def test_a_saved_tokenizer_has_our_ids_in_auto_tokenizer(
    name, change, folder_of, probe, check_saved, tmp_path
):
    folder = copy_of(folder_of(name), tmp_path)
    if change != "none":
        tokens = {"eos_token": "<end>", "cls_token": "<go>", "additional_special_tokens": ["<Y>"]}
        probe(change, folder, requests=json.dumps(tokens).encode())
    check_saved(folder)


@pytest.mark.parametrize("repo", [*MULTILINGUAL, SMOLLM3])
def test_a_large_saved_tokenizer_has_our_ids_in_auto_tokenizer(
    repo, hub_folder, check_saved, tmp_path
):
    check_saved(copy_of(hub_folder(repo), tmp_path))


@pytest.mark.parametrize("model_type", MODEL_TYPES)
@pytest.mark.parametrize(
    "name", ["bytes", "bert_vocab", "llama2", "qwen2", "roberta_overridden", "xlm_roberta"]
)
def test_a_saved_tokenizer_has_our_ids_beside_any_model(
    name, model_type, probe, check_saved, tmp_path
):
    if name == "bytes":
        probe("write-bytes", folder := tmp_path)
    else:
        folder = copy_of(FIXTURES / name, tmp_path)
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    check_saved(folder)


@pytest.mark.parametrize("repo", [UNCASED, CASED, ROBERTA, NER, MODERN[0], MODERN[2]])
def test_a_tokenizer_that_its_class_agrees_with_is_saved_as_published(
    repo, hub_folder, probe, tmp_path
):
    folder = copy_of(hub_folder(repo), tmp_path)
    published = {path: path.read_bytes() for path in folder.glob("*.*") if path.is_file()}
    probe("save", folder)
    assert {path: path.read_bytes() for path in folder.glob("*.*") if path.is_file()} == published


@pytest.mark.parametrize("tokenizer_class", ["GPT2Tokenizer", "LlamaTokenizerFast"])
def test_smollm2_has_the_ids_of_its_file_whatever_class_it_names(
    tokenizer_class, hub_folder, compare, check_saved, tmp_path
):
    folder = copy_of(hub_folder(MODERN[1]), tmp_path)
    update(folder / "tokenizer_config.json", tokenizer_class=tokenizer_class)
    backend, cases = Tokenizer.from_file(str(folder / "tokenizer.json")), awkward_cases(150)
    expected = list(encode_with(backend, cases))
    compare(folder, cases, expected)
    check_saved(folder)
    compare(folder, cases, expected)


@pytest.mark.parametrize("repo", [CASED, ROBERTA])
def test_a_folder_without_tokenizer_json_has_the_ids_of_auto_tokenizer(
    repo, hub_folder, compare, tmp_path
):
    ignore = shutil.ignore_patterns("tokenizer.json", "*.safetensors")
    folder = shutil.copytree(hub_folder(repo), tmp_path / "model", ignore=ignore)
    cases = awkward_cases()
    compare(folder, cases, encode_with(auto_tokenizer(folder).backend_tokenizer, cases))


@pytest.mark.parametrize(
    "model_type", ["bert", "roberta", "distilbert", "modernbert", "gpt2", "llama"]
)
def test_auto_tokenizer_runs_the_bytes_files_beside_any_model(model_type, probe, compare, tmp_path):
    probe("write-bytes", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    auto = auto_tokenizer(tmp_path)
    backend = auto.backend_tokenizer
    assert (auto.pad_token_id, auto.eos_token_id, backend.get_vocab_size()) == (0, 2, 260)
    assert backend.decode(backend.encode("Caf\u00e9 \u6e2f").ids) == "Caf\u00e9 \u6e2f"
    cases = awkward_cases(150)
    compare(tmp_path, cases, encode_with(backend, cases))


def sweep(pattern):
    """Cases that put characters into `pattern`: all of planes 0 and 1, and samples of the rest.

    The samples are the edges of each row of 16, where blocks of ideographs start and end, and the
    edges of each plane.
    """
    points = [*range(0xD800), *range(0xE000, 0x20000), *range(0x2F800, 0x2FA20)]
    points += [point for point in range(0x20000, 0x34000) if point % 16 in (0, 15)]
    points += range(0xE0000, 0xE0200)
    points += [(plane << 16) + low for plane in range(3, 17) for low in (0, 0xFFFD, 0xFFFE, 0xFFFF)]
    parts = [pattern.replace("_", chr(point)) for point in points]
    return [("".join(parts[i : i + 32]), None, UNLIMITED) for i in range(0, len(parts), 32)]


def byte_level_bpe(left=""):
    """Merges each character of `left` with any byte, which shows if a word goes on after it."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [(first, second) for first in left for second in alphabet]
    tokens = alphabet + ["".join(merge) for merge in merges]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=bool(left))
    return tokenizer


@pytest.mark.parametrize(
    "normalizer",
    [
        normalizers.BertNormalizer(),
        normalizers.Sequence([normalizers.NFD(), normalizers.NFC()]),
        normalizers.NFKC(),
        normalizers.Sequence([normalizers.Lowercase(), normalizers.StripAccents()]),
    ],
    ids=["bert", "nfd-nfc", "nfkc", "lowercase-strip"],
)
def test_every_character_is_normalized_alike(normalizer, probe, compare, tmp_path):
    probe("write-bytes", tmp_path)
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.normalizer = normalizer
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    check_normalized(normalizer, sweep("\u0345_"), compare, tmp_path)


def check_normalized(normalizer, cases, compare, folder):
    """`folder` has the `bytes` tokenizer with this normalizer."""
    texts = [normalizer.normalize_str(text).encode() for text, _, _ in cases]
    expected = [([1, *(b + 4 for b in text), 2], [0] * (len(text) + 2), False) for text in texts]
    compare(folder, cases, expected)


@pytest.mark.parametrize("pattern", ["_ e_ ", "\u00aa_ _\u0301 "], ids=["alone", "in-clusters"])
def test_every_character_is_mapped_alike_by_precompiled(
    pattern, hub_folder, probe, compare, tmp_path
):
    probe("write-bytes", tmp_path)
    normalizer = json.loads((hub_folder(XLMR) / "tokenizer.json").read_text())["normalizer"]
    update(tmp_path / "tokenizer.json", normalizer=normalizer)
    check_normalized(
        Tokenizer.from_file(str(tmp_path / "tokenizer.json")).normalizer,
        sweep(pattern),
        compare,
        tmp_path,
    )


@pytest.mark.parametrize("splitter", ["bert", "byte-level", "digits", "llama3", "single-word"])
def test_every_character_splits_words_alike(splitter, compare, tmp_path):
    if splitter == "byte-level":
        tokenizer, cases = byte_level_bpe("a1!"), sweep("a_1_!_")
    elif splitter in ("digits", "llama3"):
        tokenizer, cases = byte_level_bpe("a1!"), sweep("a_" if splitter == "digits" else "a_1_!_")
        words = pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated")
        first = pre_tokenizers.Digits() if splitter == "digits" else words
        spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first, spell])
    else:
        tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1}, unk_token="[UNK]"))
        cases = sweep("a_ ")
        if splitter == "bert":
            tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        else:
            tokenizer.add_tokens([AddedToken("a", single_word=True, rstrip=True)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    compare(tmp_path, cases, encode_with(tokenizer, cases))
