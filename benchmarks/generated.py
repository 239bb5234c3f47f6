"""Models with random weights, and rows for them, for a host without the hub or data."""

import random
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BertConfig,
    BertModel,
    BertTokenizer,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
)
from workloads import Row, Workload

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [f"w{number}" for number in range(BertConfig().vocab_size - len(SPECIAL_TOKENS))]
DECODER_ROW = 1024


def draw_rows(_data: Path, _tokenizer: Any, count: int, draw: random.Random) -> list[Row]:
    """Each has 1 to 126 words of one token each."""
    texts = [" ".join(draw.choices(WORDS, k=draw.randint(1, 126))) for _ in range(count)]
    return [{"sentence": text, "label": row % 2} for row, text in enumerate(texts)]


def encoder(folder: Path) -> Workload:
    """Writes the model to `folder`."""
    BertModel(BertConfig()).save_pretrained(folder)
    vocabulary = {token: number for number, token in enumerate(SPECIAL_TOKENS + WORDS)}
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    title = "bert-base with random weights, 3 to 128 tokens"
    return Workload(title, str(folder), "classification", 32, 128, draw_rows)


def draw_texts(_data: Path, _tokenizer: Any, count: int, draw: random.Random) -> list[Row]:
    """With the end token, each fills a row."""
    return [{"text": " ".join(draw.choices(WORDS, k=DECODER_ROW - 1))} for _ in range(count)]


def decoder(folder: Path) -> Workload:
    """Writes a model of Llama-3.2-1B's widths and half its depth to `folder`."""
    vocabulary = {token: number for number, token in enumerate(["<unk>", "<s>", "</s>", *WORDS])}
    words = Tokenizer(models.WordPiece(vocabulary, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="</s>", pad_token="<unk>"
    ).save_pretrained(folder)
    config = LlamaConfig(
        vocab_size=128_256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=8,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    title = f"8 blocks of Llama-3.2-1B with random weights, 8 rows of {DECODER_ROW} tokens"
    return Workload(title, str(folder), "causal_lm", 8, DECODER_ROW, draw_texts, equal_lengths=True)


WORKLOADS = {"encoder": encoder, "decoder": decoder}
