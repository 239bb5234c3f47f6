"""Writes tiny tokenizers, with what Python makes of some texts, to tests/fixtures/tokenizers.

scripts/with-env peers python tests/parity/record_tokenizers.py
"""

import itertools
import json
import random
import shutil
from pathlib import Path

import tiny_language_tokenizers
import tiny_recent_tokenizers
import tiny_tokenizers
from tiny_tokenizers import CORPUS
from tokenizers import Tokenizer, decoders, normalizers, pre_tokenizers, processors

FIXTURES = Path(__file__).resolve().parents[2] / "tests/fixtures/tokenizers"
UNLIMITED = 1_000_000
ROLES = ["bos", "eos", "mask", "cls", "sep"]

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


# These are also located and decoded.
PLAIN_TEXTS = [
    "The ferry didn't wait, at 12 .",
    " the  tide\n\nsets ",
    "<s>the [MASK] van</s> tide<|endoftext|>a  <l> <r>  a",
    "Caf\u00e9 cafe\u0301 \u0130zmir \u6e2f\u53e3 tea",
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


def auto_tokenizer(folder):
    """AutoTokenizer for a folder, with a backend that cuts at the same side."""
    from transformers import AutoTokenizer

    auto = AutoTokenizer.from_pretrained(folder)
    auto.backend_tokenizer.enable_truncation(UNLIMITED, direction=auto.truncation_side)
    return auto


def overruled_stages(name):
    """Where a fixture's options contradict its tokenizer.json, what `transformers` 4 builds."""
    sign = tiny_language_tokenizers.SIGN
    return {
        "bert_overridden": {"normalizer": normalizers.BertNormalizer(True, False, False, False)},
        "roberta_overridden": {"pre_tokenizer": pre_tokenizers.ByteLevel(add_prefix_space=True)},
        "llama2": {
            "post_processor": processors.TemplateProcessing(
                single="<s> $A </s>",
                pair="<s> $A </s> <s>:1 $B:1 </s>:1",
                special_tokens=[("<s>", 0), ("</s>", 1)],
            )
        },
        "llama2_no_prefix": {
            "normalizer": None,
            "pre_tokenizer": pre_tokenizers.Metaspace(prepend_scheme="never", split=False),
            "decoder": decoders.Sequence(
                [decoders.Replace(sign, " "), decoders.ByteFallback(), decoders.Fuse()]
            ),
        },
    }.get(name, {})


def written_tokenizer(folder):
    """The folder's tokenizer.json as written, with the special tokens that AutoTokenizer finds."""
    from transformers import PreTrainedTokenizerFast

    auto = auto_tokenizer(folder)
    if not (folder / "tokenizer.json").exists():
        return auto
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for stage, value in overruled_stages(folder.name).items():
        setattr(backend, stage, value)
    # Read anew, so that added tokens go through the new normalizer.
    backend = Tokenizer.from_str(backend.to_str())
    added = sorted(auto.added_tokens_decoder.items())
    backend.add_tokens([token for _, token in added])
    written = PreTrainedTokenizerFast(
        tokenizer_object=backend,
        extra_special_tokens=auto.extra_special_tokens,
        chat_template=auto.chat_template,
        clean_up_tokenization_spaces=auto.clean_up_tokenization_spaces,
        **auto.special_tokens_map,
    )
    written.backend_tokenizer.enable_truncation(UNLIMITED, direction=auto.truncation_side)
    return written


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def write_folder(name, files):
    folder = FIXTURES / name
    folder.mkdir(parents=True)
    for file, content in files.items():
        text = content if isinstance(content, str) else compact(content) + "\n"
        (folder / file).write_text(text, encoding="utf-8")
    return folder


def begins_of(backend, text):
    """The ids of a text alone, and the offset in bytes at which each token begins."""
    processor, backend.post_processor = backend.post_processor, None  # it would trim the blanks
    encoding = backend.encode(text, add_special_tokens=False)
    backend.post_processor = processor
    return encoding.ids, [len(text[:start].encode()) for start, _ in encoding.offsets]


def random_ids(backend, count):
    """Such as an untrained model gives: with broken characters, and ids past the vocabulary."""
    generator, ids = random.Random(0), range(backend.get_vocab_size() + 5)
    return [generator.choices(ids, k=16) for _ in range(count)]


def roles_of(auto):
    return {
        "roles": {role: getattr(auto, f"{role}_token_id") for role in ROLES},
        "special_ids": sorted(auto.all_special_ids),
        "chat_template": auto.chat_template and auto.get_chat_template(),
    }


def write_expected(folder, backend, pad_id, decode, facts):
    rows = [
        compact([ids, "".join(map(str, segments)) if any(segments) else None, cut])
        for ids, segments, cut in encode_with(backend, CASES)
    ]
    backend.no_truncation()
    plain = [(text, *begins_of(backend, text)) for text in PLAIN_TEXTS]
    sequences = [backend.encode(text).ids for text in PLAIN_TEXTS] + random_ids(backend, 3)
    decodings = [
        [ids, *(decode(ids, skip_special_tokens=skip) for skip in (False, True))]
        for ids in sequences
    ]
    facts |= {
        "vocab_size": max(backend.get_vocab().values()) + 1,
        "pad_id": pad_id,
        "special_tokens": [backend.num_special_tokens_to_add(pair) for pair in (False, True)],
    }
    lists = {"plain": map(compact, plain), "decodings": map(compact, decodings), "encodings": rows}
    parts = [f'"{name}":[\n' + ",\n".join(lines) + "\n]" for name, lines in lists.items()]
    text = ",".join([compact(facts)[:-1], *parts]) + "}\n"
    (folder / "expected.json").write_text(text, encoding="utf-8")


def record_fixtures():
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for family in (tiny_tokenizers, tiny_language_tokenizers, tiny_recent_tokenizers):
        for name, description in family.lone_descriptions():
            folder = write_folder(name, {"tokenizer.json": description})
            backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
            vocabulary = backend.get_vocab()
            pad_id = vocabulary.get("[PAD]", vocabulary.get("<pad>"))
            write_expected(folder, backend, pad_id, backend.decode, {})
        for name, files in family.model_folders():
            folder = write_folder(name, files)
            auto = written_tokenizer(folder)
            write_expected(
                folder, auto.backend_tokenizer, auto.pad_token_id, auto.decode, roles_of(auto)
            )
    rows = ",\n".join(json.dumps(case) for case in CASES)
    (FIXTURES / "cases.json").write_text('{"cases": [\n' + rows + "\n]}\n")


if __name__ == "__main__":
    record_fixtures()
