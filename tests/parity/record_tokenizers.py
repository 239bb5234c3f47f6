"""Records what the C++ tokenizer and its tests need from `tokenizers` and `transformers`.

    scripts/with-env peers python tests/parity/record_tokenizers.py fixtures
    scripts/with-env peers python tests/parity/record_tokenizers.py tables

`fixtures` trains tiny tokenizers on the text below and writes them, with the ids that Python
gives, to tests/fixtures/tokenizers. `tables` probes the Unicode tables inside `tokenizers` and
writes them to worker/tokenizer/unicode_tables.hpp.
"""

import argparse
import itertools
import json
import shutil
import textwrap
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures/tokenizers"
TABLES = ROOT / "worker/tokenizer/unicode_tables.hpp"
UNLIMITED = 1_000_000

CORPUS = [
    "The ferry leaves the harbour at seven, and the baker's van is always the last on board.",
    "She didn't think they'd wait; we're told it's the tide that sets the timetable.",
    "In the caf\u00e9 the na\u00efve waiter served 12 teas, 3 cakes and 2024 apologies!",
    "the ferry, the harbour and the tide: the waiter and the baker think the ferry is late",
    "\u039f\u0394\u039f\u03a3 \u03bf\u03b4\u03bf\u03c2 \u03bf\u03b4\u03bf\u03c3 \u0130zmir i\u0307",
    "\u6e2f\u53e3 \u304c\u304b\u3099 \ud55c \u1112\u1161\u11ab e\u0301 \ufb01 aaaa aaaa ?#$<>[]_/-",
]

TEXTS = [
    "",
    " ",
    "The ferry leaves at seven.",
    "  the   tide \t\n\n sets  ",
    "She didn't; they'd, we're, I'M, it'll 'S",
    "12 teas, 3.5% of $2024 \u00b2\u00bd\u0663",
    "Caf\u00e9 cafe\u0301 NA\u00cfVE a\u0301\u0323",
    "\u039f\u0394\u039f\u03a3 \u03bf\u03b4\u03bf\u03c2 \u0130zmir \u0131I \u1e9e",
    "the\u6e2f\u53e3tide \u304c \ud55c \u1112\u1161\u11ab \uf900",
    "tea\U0001f375 \U0001f469\u200d\U0001f373 \u2764\ufe0f",
    "te\x00a\x07 ti\u200bde\x7f \ufffd\ufeff\ue000a\x0bb\x85c",
    "a\x1fb\x0cc\rd",
    "a\u00a0tea\u2003\u3000the\u2028tide \u180e a",
    "a\u0378 \U000e0080 \U0010ffff",
    # A capital and a letter from Unicode 17.
    "\ua7ce van\u088f",
    # A mark, a punctuation mark, a format character and a compatibility form after Unicode 9.
    "a\u1df6 a\u2e49a a\u0890a \u32ff",
    "\ufb01 \uff34\uff45\uff41 \u2460 \u212b \u0915\u093e",
    "\u00abtea\u00bb\u2014tide\u2026 a_b",
    "[CLS]the [MASK] [SEP][PAD] [mask] [UNK",
    "<s>the  <mask> tide</s> <pad><|endoftext|>a",
    "a  <l>  a  <r>  a <r> <l>a",
    "van vans _van (van) \u00e9van van",
    "Tidetable TIDETABLE tidetables tidetab <x> <X> <y> <Y>",
    "the" * 33 + "a",
    "the" * 33 + "aa",
    "\u03bf" * 60,
    "a" * 200,
]

PAIRS = [
    ("The ferry leaves.", "the tide"),
    ("", "the tide"),
    ("the tide", ""),
    ("! ! ! ! ! ! ! !", "? ? ? ? ? ? ? ?"),
    ("the tide sets the timetable and the ferry is late", "the baker and the waiter think"),
    ("the", "the tide sets the timetable and the ferry is late"),
]

# Each is a text, a second text or None, and a maximum length.
CASES = (
    [(text, None, UNLIMITED) for text in TEXTS]
    + [(CORPUS[0], None, 6)]
    + [(*pair, limit) for pair in PAIRS for limit in (UNLIMITED, 11, 12)]
    + [(*PAIRS[0], 5)]
)

BERT_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
ADDED = [
    AddedToken("<l>", lstrip=True, normalized=False),
    AddedToken("<r>", rstrip=True, normalized=False),
    AddedToken("van", single_word=True),
    AddedToken("Tidetab"),
    AddedToken("Tidetable"),
]


def encode_with(backend, cases):
    """The ids, the segments and whether anything was cut, for each case."""
    backend.no_padding()
    direction = (backend.truncation or {}).get("direction", "right")
    for limit, group in itertools.groupby(cases, key=lambda case: case[2]):
        backend.enable_truncation(limit, direction=direction)
        inputs = [first if second is None else (first, second) for first, second, _ in group]
        for batch in itertools.batched(inputs, 256, strict=False):
            for encoding in backend.encode_batch(batch):
                yield encoding.ids, encoding.type_ids, bool(encoding.overflowing)


def auto_backend(folder):
    """The `tokenizers` object that AutoTokenizer builds for a folder, and its padding id."""
    from transformers import AutoTokenizer

    auto = AutoTokenizer.from_pretrained(folder)
    auto.backend_tokenizer.enable_truncation(UNLIMITED, direction=auto.truncation_side)
    return auto.backend_tokenizer, auto.pad_token_id


def train_bpe(splitter, size, special, alphabet=(), **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=special,
        initial_alphabet=list(alphabet),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def byte_level(special, **options):
    splitter = splitters.ByteLevel(**options)
    return train_bpe(splitter, 330, special, splitters.ByteLevel.alphabet())


def wordpiece_tokens():
    """From BPE's trainer, because WordPiece's gives another vocabulary on each run."""
    vocabulary = train_bpe(splitters.BertPreTokenizer(), 100, []).get_vocab()
    pieces = sorted(vocabulary, key=vocabulary.get)
    return BERT_SPECIAL + pieces + ["##" + piece for piece in pieces]


def wordpiece(normalizer, prefix="##", **options):
    tokens = [token.replace("##", prefix, 1) for token in wordpiece_tokens()]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    model = models.WordPiece(
        vocabulary, unk_token="[UNK]", continuing_subword_prefix=prefix, **options
    )
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = splitters.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(BERT_SPECIAL)
    return tokenizer


def described(tokenizer):
    return json.loads(tokenizer.to_str())


def in_old_format(description):
    model = description["model"]
    del model["type"]
    if "merges" in model:
        model["merges"] = [" ".join(merge) for merge in model["merges"]]
    return description


def roberta():
    tokenizer = byte_level(ROBERTA_SPECIAL, add_prefix_space=False)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, special=True)])
    tokenizer.add_tokens(ADDED)
    return described(tokenizer)


def lone_descriptions():
    """Files that stand alone in their folder; `tokenizers` is their oracle."""
    uncased = wordpiece(normalizers.BertNormalizer())
    uncased.add_tokens(ADDED)
    uncased.enable_truncation(8)
    uncased.enable_padding(length=8)
    yield "wordpiece_uncased", in_old_format(described(uncased))

    raw = normalizers.BertNormalizer(False, False, strip_accents=True, lowercase=False)
    templated = wordpiece(raw, prefix="@", max_input_chars_per_word=200)
    templated.post_processor = processors.TemplateProcessing(
        single="$A both:1",
        pair="[CLS]:2 $B:0 both $A:1",
        special_tokens=[("[CLS]", 2), {"id": "both", "ids": [3, 2], "tokens": ["[SEP]", "[CLS]"]}],
    )
    yield "wordpiece_template", described(templated)

    yield "bpe_roberta", in_old_format(roberta())

    prefixed = byte_level(["<|endoftext|>"], add_prefix_space=True)
    prefixed.normalizer = normalizers.NFKC()
    prefixed.post_processor = processors.ByteLevel()
    yield "bpe_prefix_space", described(prefixed)

    fused = train_bpe(
        splitters.BertPreTokenizer(), 100, ["<unk>"], unk_token="<unk>", fuse_unk=True
    )
    fused.normalizer = normalizers.Sequence(
        [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()]
    )
    description = described(fused)
    description["model"]["ignore_merges"] = True
    description["model"]["vocab"]["seven"] = fused.get_vocab_size()
    yield "bpe_characters", description

    both = [splitters.BertPreTokenizer(), splitters.ByteLevel(True, use_regex=False)]
    chained = train_bpe(splitters.Sequence(both), 120, ["<unk>", "<s>", "</s>"], unk_token="<unk>")
    chained.normalizer = normalizers.Sequence([normalizers.NFD(), normalizers.NFC()])
    chained.post_processor = processors.Sequence(
        [processors.ByteLevel(), processors.BertProcessing(("</s>", 2), ("<s>", 1))]
    )
    yield "bpe_sequences", described(chained)


def bpe_files(description):
    merges = "".join(f"{left} {right}\n" for left, right in description["model"]["merges"])
    return {"vocab.json": description["model"]["vocab"], "merges.txt": "#version: 0.2\n" + merges}


def model_folders():
    """Folders with options beside the vocabulary; AutoTokenizer is their oracle."""
    cased = wordpiece(normalizers.BertNormalizer(lowercase=False), max_input_chars_per_word=5)
    cased.add_tokens(ADDED)
    yield (
        "bert_overridden",
        {
            "config.json": {"model_type": "bert"},
            "tokenizer.json": described(cased),
            "tokenizer_config.json": {
                "strip_accents": False,
                "tokenize_chinese_chars": False,
                "truncation_side": "left",
                "added_tokens_decoder": {"900": {"content": "<y>", "special": True}},
                "additional_special_tokens": ["<x>"],
            },
            "special_tokens_map.json": {"pad_token": "[MASK]"},
        },
    )
    yield (
        "bert_vocab",
        {
            "config.json": {"model_type": "distilbert"},
            "vocab.txt": "\n".join(wordpiece_tokens()) + "\n",
            "tokenizer_config.json": {
                "tokenizer_class": "DistilBertTokenizerFast",
                "do_lower_case": False,
                "pad_token": "[PAD]",
            },
            "special_tokens_map.json": {"pad_token": "<pad>", "additional_special_tokens": ["<x>"]},
            "added_tokens.json": {"<y>": 901, "Tidetable": 900},
        },
    )
    yield (
        "roberta_overridden",
        {
            "config.json": {"model_type": "bert"},
            "tokenizer.json": roberta(),
            "tokenizer_config.json": {
                "tokenizer_class": "RobertaTokenizer",
                "add_prefix_space": True,
            },
        },
    )
    yield (
        "roberta_vocab",
        {
            "config.json": {"model_type": "roberta"},
            "special_tokens_map.json": {"mask_token": {"content": "<mask>", "lstrip": True}},
            **bpe_files(roberta()),
        },
    )
    yield (
        "gpt2_vocab",
        {
            "config.json": {"model_type": "gpt2"},
            "tokenizer_config.json": {"add_bos_token": True},
            **bpe_files(described(byte_level(["<|endoftext|>"], add_prefix_space=False))),
        },
    )
    yield (
        "generic_class",
        {
            "config.json": {"model_type": "bert"},
            "tokenizer.json": described(cased),
            "tokenizer_config.json": {
                "tokenizer_class": "PreTrainedTokenizerFast",
                "do_lower_case": True,
                "pad_token": "<pad>",
                "image_token": "<x>",
            },
        },
    )


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def write_folder(name, files):
    folder = FIXTURES / name
    folder.mkdir(parents=True)
    for file, content in files.items():
        text = content if isinstance(content, str) else compact(content) + "\n"
        (folder / file).write_text(text, encoding="utf-8")
    return folder


def write_expected(folder, backend, pad_id):
    rows = [
        compact([ids, "".join(map(str, segments)) if any(segments) else None, cut])
        for ids, segments, cut in encode_with(backend, CASES)
    ]
    facts = {
        "vocab_size": max(backend.get_vocab().values()) + 1,
        "pad_id": pad_id,
        "special_tokens": [backend.num_special_tokens_to_add(pair) for pair in (False, True)],
    }
    text = compact(facts)[:-1] + ',"encodings":[\n' + ",\n".join(rows) + "\n]}\n"
    (folder / "expected.json").write_text(text)


def record_fixtures():
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for name, description in lone_descriptions():
        folder = write_folder(name, {"tokenizer.json": description})
        backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
        vocabulary = backend.get_vocab()
        write_expected(folder, backend, vocabulary.get("[PAD]", vocabulary.get("<pad>")))
    for name, files in model_folders():
        folder = write_folder(name, files)
        write_expected(folder, *auto_backend(folder))
    rows = ",\n".join(json.dumps(case) for case in CASES)
    (FIXTURES / "cases.json").write_text('{"cases": [\n' + rows + "\n]}\n")


def probe_tables():
    """Each table's name, description and characters, as the components' behaviour shows them."""
    everything = [chr(point) for point in range(0x110000) if not 0xD800 <= point <= 0xDFFF]
    # The other planes hold only ideographs, private-use characters and gaps.
    varied = [c for c in everything if ord(c) >> 16 in (0, 1, 14) or 0x2F800 <= ord(c) <= 0x2FFFF]
    clean = normalizers.BertNormalizer(True, False, False, False).normalize_str
    space = normalizers.BertNormalizer(False, True, False, False).normalize_str
    unaccent = normalizers.BertNormalizer(False, False, True, False).normalize_str
    strip = normalizers.StripAccents().normalize_str
    nfd, nfkd = normalizers.NFD().normalize_str, normalizers.NFKD().normalize_str
    split = splitters.BertPreTokenizer().pre_tokenize_str

    words = {c: len(split(f"a{c}a")) for c in varied}
    yield "white_space", "White space.", {c for c in varied if words[c] == 2}
    yield "punctuation", "Punctuation, and ASCII symbols.", {c for c in varied if words[c] == 3}
    control = {c for c in everything if not clean(c)} - {"\ufffd"}
    yield "control", "What BERT's cleaning drops, but for U+FFFD.", control
    ideographs = {c for c in everything if ord(c) < 0x40000 and space(c) != c}
    yield "ideograph", "What BERT puts blanks around.", ideographs
    nonspacing = {c for c in varied if not unaccent(c)}
    yield "nonspacing_mark", "What BERT strips as accents.", nonspacing
    yield "mark", "What StripAccents strips.", {c for c in varied if not strip(c)}

    lower = normalizers.Lowercase().normalize_str
    yield "upper_case", "What has a lower case.", {c for c in varied if lower(c) != c}

    finder = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    finder.add_tokens([AddedToken("<a>", single_word=True)])
    word = {
        c
        for c in everything
        if ord(c) >> 16 in (0, 1, 2, 3, 14) and finder.encode("<a>" + c).ids == [0]
    }
    yield "word", "What keeps a single_word token from being found next to it.", word

    # U+0345 has the highest combining class, so every other mark with a class moves before it.
    normalizable = {c for c in varied if nfkd("\u0345" + c) != "\u0345" + c}
    normalizable |= {part for c in normalizable for part in nfd(c)}
    yield (
        "normalizable",
        "What decomposes, composes or is reordered in a normal form.",
        normalizable,
    )


def record_tables():
    parts = []
    for name, description, characters in probe_tables():
        points = {ord(character) for character in characters}
        bounds = sorted(points ^ {point + 1 for point in points})
        numbers = ", ".join(f"0x{bound:X}" for bound in bounds)
        body = textwrap.fill(numbers, 110, initial_indent=" " * 4, subsequent_indent=" " * 4)
        parts.append(
            f"/// {description}\n"
            f"inline constexpr std::array<char32_t, {len(bounds)}> {name} = {{\n{body}}};\n"
        )
    TABLES.write_text(
        "// Written by `tests/parity/record_tokenizers.py tables` from the behaviour of tokenizers "
        f"{tokenizers.__version__}.\n"
        "#pragma once\n\n#include <array>\n\n"
        "/// Sets of characters as sorted bounds: a range's first character, then the one after its"
        " last.\n"
        "namespace lockstep::tokenization::tables {\n\n// clang-format off\n"
        + "\n".join(parts)
        + "// clang-format on\n\n}  // namespace lockstep::tokenization::tables\n"
    )


if __name__ == "__main__":
    recorders = {"fixtures": record_fixtures, "tables": record_tables}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=recorders)
    recorders[parser.parse_args().what]()
