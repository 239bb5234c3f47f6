"""What `make bench` trains: each workload's model, batch and rows."""

import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BERT = "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
LONGEST = 256
PIECE = 128
SPECIAL_TOKENS = 2
# Each is one token for RoBERTa, at the start of a text and after a space.
WORDS = ["the", "of", "and", "to", "in", "is", "that", "for", "it", "as", "with", "on", "by", "at"]

type Row = dict[str, Any]
type Draw = Callable[[Path, Any, int, random.Random], list[Row]]


@dataclass(frozen=True)
class Workload:
    title: str
    model: str
    task: str
    batch: int
    max_seq_len: int
    draw: Draw  # from the data folder, the tokenizer and a count
    equal_lengths: bool = False
    steps: int = 3  # timed in each round; more where the ratio depends much on the batch


def sst2(data: Path, _tokenizer: Any, count: int, draw: random.Random) -> list[Row]:
    lines = (data / "sst2/train.tsv").read_text(encoding="utf-8").splitlines()[1:]
    cells = [line.split("\t") for line in draw.sample(lines, count)]
    return [{"sentence": text, "label": int(label)} for text, label in cells]


def labelled(lengths: list[int], draw: random.Random) -> list[Row]:
    """A row has a word at least, so one that should have under three tokens has three."""
    texts = [" ".join(draw.choices(WORDS, k=max(1, it - SPECIAL_TOKENS))) for it in lengths]
    return [{"sentence": text, "label": row % 2} for row, text in enumerate(texts)]


def ragged(_data: Path, _tokenizer: Any, count: int, draw: random.Random) -> list[Row]:
    return labelled([draw.randint(1, LONGEST) for _ in range(count)], draw)


def full(_data: Path, _tokenizer: Any, count: int, draw: random.Random) -> list[Row]:
    return labelled([LONGEST] * count, draw)


def wikitext(data: Path, tokenizer: Any, count: int, draw: random.Random) -> list[Row]:
    """Runs of words that fill a row exactly."""
    words = (data / "wikitext2/valid.txt").read_text(encoding="utf-8").split()
    rows: list[Row] = []
    while len(rows) < count:
        first, room = draw.randrange(len(words) - PIECE), PIECE - SPECIAL_TOKENS
        end = first
        while room > 0:
            room -= len(tokenizer.tokenize(words[end]))
            end += 1
        if room == 0:
            rows.append({"text": " ".join(words[first:end])})
    return rows


def instructions(data: Path, _tokenizer: Any, count: int, draw: random.Random) -> list[Row]:
    rows = json.loads((data / "instructions/instruction-data.json").read_bytes())
    return draw.sample(rows * math.ceil(count / len(rows)), count)


def write_rows(path: Path | str, rows: list[Row]) -> None:
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


WORKLOADS = {
    "sst2": Workload("bert-base, SST-2, batch 32", BERT, "classification", 32, 128, sst2, steps=15),
    "ragged": Workload(
        "roberta-base, 8 rows of 1 to 256 tokens", ROBERTA, "classification", 8, LONGEST, ragged
    ),
    "full": Workload(
        "roberta-base, 8 rows of 256 tokens", ROBERTA, "classification", 8, LONGEST, full, True
    ),
    "masked": Workload(
        "bert-base masked LM, WikiText-2, 16 x 128", BERT, "mlm", 16, PIECE, wikitext, True
    ),
    "instructions": Workload(
        "GPT-2, instructions, batch 16", "openai-community/gpt2", "causal_lm", 16, 256, instructions
    ),
}
