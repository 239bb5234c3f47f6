"""A bert-base with random weights, and rows for it, for a host without the hub or data."""

import random
from pathlib import Path
from typing import Any

from transformers import BertConfig, BertModel, BertTokenizer
from workloads import Row, Workload

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [f"w{number}" for number in range(BertConfig().vocab_size - len(SPECIAL_TOKENS))]


def draw_rows(_data: Path, _tokenizer: Any, count: int, draw: random.Random) -> list[Row]:
    """Each has 1 to 126 words of one token each."""
    texts = [" ".join(draw.choices(WORDS, k=draw.randint(1, 126))) for _ in range(count)]
    return [{"sentence": text, "label": row % 2} for row, text in enumerate(texts)]


def workload(folder: Path) -> Workload:
    """Writes the model to `folder`."""
    BertModel(BertConfig()).save_pretrained(folder)
    vocabulary = {token: number for number, token in enumerate(SPECIAL_TOKENS + WORDS)}
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    title = "bert-base with random weights, 3 to 128 tokens"
    return Workload(title, str(folder), "classification", 32, 128, draw_rows)
