"""Probes the Unicode tables inside `tokenizers`, and writes worker/tokenizer/unicode_tables.hpp.

scripts/with-env peers python tests/parity/record_unicode.py
"""

import textwrap
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Tokenizer, models, normalizers
from tokenizers import pre_tokenizers as splitters

TABLES = Path(__file__).resolve().parents[2] / "worker/tokenizer/unicode_tables.hpp"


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
        "// Written by `tests/parity/record_unicode.py` from the behaviour of tokenizers "
        f"{tokenizers.__version__}.\n"
        "#pragma once\n\n#include <array>\n\n"
        "/// Sets of characters as sorted bounds: a range's first character, then the one after its"
        " last.\n"
        "namespace lockstep::tokenization::tables {\n\n// clang-format off\n"
        + "\n".join(parts)
        + "// clang-format on\n\n}  // namespace lockstep::tokenization::tables\n"
    )


if __name__ == "__main__":
    record_tables()
