"""The C++ tokenizer gives the ids of `tokenizers` and AutoTokenizer, on real models and data."""

import csv
import json
import random
import shutil
import subprocess

import pytest
from record_tokenizers import CASES, TEXTS, UNLIMITED, auto_backend, encode_with
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

UNCASED = "google-bert/bert-base-uncased"
CASED = "google-bert/bert-base-cased"
ROBERTA = "FacebookAI/roberta-base"
# These two have the vocabulary of UNCASED under other options, so a sample of the data serves.
RELATIVES = ["distilbert/distilbert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2"]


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


@pytest.mark.parametrize("repo", [UNCASED, CASED, ROBERTA, *RELATIVES])
def test_awkward_text_has_the_ids_of_auto_tokenizer(repo, hub_folder, compare):
    folder, cases = hub_folder(repo), awkward_cases()
    compare(folder, cases, encode_with(auto_backend(folder)[0], cases))


@pytest.mark.parametrize("repo", [CASED, ROBERTA])
def test_a_folder_without_tokenizer_json_has_the_ids_of_auto_tokenizer(
    repo, hub_folder, compare, tmp_path
):
    ignore = shutil.ignore_patterns("tokenizer.json", "*.safetensors")
    folder = shutil.copytree(hub_folder(repo), tmp_path / "model", ignore=ignore)
    cases = awkward_cases()
    compare(folder, cases, encode_with(auto_backend(folder)[0], cases))


@pytest.mark.parametrize("model_type", ["bert", "roberta", "distilbert"])
def test_auto_tokenizer_runs_the_bytes_files_beside_any_model(model_type, probe, compare, tmp_path):
    probe("write-bytes", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    backend, pad_id = auto_backend(tmp_path)
    assert (pad_id, backend.get_vocab_size()) == (0, 260)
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
    cases = sweep("\u0345_")
    texts = [normalizer.normalize_str(text).encode() for text, _, _ in cases]
    expected = [([1, *(b + 4 for b in text), 2], [0] * (len(text) + 2), False) for text in texts]
    compare(tmp_path, cases, expected)


@pytest.mark.parametrize("splitter", ["bert", "byte-level", "single-word"])
def test_every_character_splits_words_alike(splitter, compare, tmp_path):
    if splitter == "byte-level":
        tokenizer, cases = byte_level_bpe("a1!"), sweep("a_1_!_")
    else:
        tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1}, unk_token="[UNK]"))
        cases = sweep("a_ ")
        if splitter == "bert":
            tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        else:
            tokenizer.add_tokens([AddedToken("a", single_word=True, rstrip=True)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    compare(tmp_path, cases, encode_with(tokenizer, cases))
