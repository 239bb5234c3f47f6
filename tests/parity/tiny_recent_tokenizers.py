"""Tiny tokenizers in the styles of XLM-RoBERTa, Gemma 3, Phi-3, Phi-4 and Qwen3."""

import random

from tiny_language_tokenizers import (
    CHAT_TOKENS,
    SENTENCEPIECE_ROLES,
    SIGN,
    byte_level_after,
    folder,
    sentencepiece,
    starting_with,
    with_tokens,
)
from tiny_tokenizers import ADDED, ROBERTA_SPECIAL, described, train_bpe
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as splitters

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
CAPITALS, SMALL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD, ENDINGS = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
MARKS, SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"
PHI4_WORDS = (
    rf"{LEAD}{CAPITALS}*{SMALL}+{ENDINGS}?|{LEAD}{CAPITALS}+{SMALL}*{ENDINGS}?"
    rf"|\p{{N}}{{1,3}}|{MARKS}[\r\n/]*|{SPACES}"
)
QWEN_WORDS = rf"{ENDINGS}|{LEAD}\p{{L}}+|\p{{N}}|{MARKS}[\r\n]*|{SPACES}"


def unigram(fallback=(), scheme="always", split=True):
    """BPE's tokens with random scores, since Unigram's trainer gives other ones on each run."""
    vocabulary = train_bpe(splitters.Metaspace(split=split), 130, ROBERTA_SPECIAL).get_vocab()
    tokens = [*sorted(vocabulary, key=vocabulary.get), *fallback]
    generator = random.Random(0)
    scored = [(token, -generator.randrange(8, 80) / 8) for token in tokens]
    tokenizer = Tokenizer(models.Unigram(scored, unk_id=3, byte_fallback=bool(fallback)))
    tokenizer.pre_tokenizer = splitters.Metaspace(prepend_scheme=scheme, split=split)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme, split=split)
    tokenizer.add_special_tokens(ROBERTA_SPECIAL)
    return tokenizer


def lone_descriptions():
    """Files that stand alone in their folder; `tokenizers` is their oracle."""
    spanning = unigram(scheme="first", split=False)
    spanning.normalizer = normalizers.Strip()
    yield "unigram_first", described(spanning)


def gemma():
    special = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    trained = train_bpe(splitters.Metaspace(), 130, special, **options)
    # These merges reach over a blank.
    tokenizer = with_tokens(trained, BYTES, [(">", SIGN), ("<0x0A>", SIGN)])
    tokenizer.normalizer = normalizers.Replace(" ", SIGN)
    tokenizer.pre_tokenizer = splitters.Split(" ", "merged_with_previous")
    tokenizer.post_processor = starting_with("<bos>", 2)
    steps = [decoders.Replace(SIGN, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("\n\n", SIGN * 2)])
    tokenizer.add_special_tokens(["<start_of_image>"])
    return tokenizer


def model_folders():
    """Folders with options beside the vocabulary; AutoTokenizer is their oracle."""
    xlm = unigram()
    xlm.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Strip(False, True)])
    xlm.pre_tokenizer = splitters.Sequence([splitters.WhitespaceSplit(), splitters.Metaspace()])
    xlm.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    xlm.add_tokens(ADDED)
    yield "xlm_roberta", folder("xlm-roberta", xlm, model_max_length=512)

    image = {"boi_token": "<start_of_image>"}
    options = {"tokenizer_class": "GemmaTokenizer", "extra_special_tokens": image, **image}
    yield "gemma3", folder("gemma3_text", gemma(), add_bos_token=True, **options)

    phi3 = sentencepiece()
    phi3.post_processor = processors.TemplateProcessing(single="$A", pair="$A $B:1")
    phi3.add_special_tokens([AddedToken("<|endoftext|>", rstrip=True, normalized=False)])
    options = SENTENCEPIECE_ROLES | {"eos_token": "<|endoftext|>", "add_bos_token": False}
    yield "phi3", folder("phi3", phi3, tokenizer_class="LlamaTokenizer", legacy=False, **options)

    words = splitters.Split(Regex(PHI4_WORDS), "removed", invert=True)
    phi4 = byte_level_after(words, CHAT_TOKENS)
    yield "phi4", folder("phi3", phi4, tokenizer_class="GPT2Tokenizer", eos_token="<|im_end|>")

    qwen = byte_level_after(splitters.Split(Regex(QWEN_WORDS), "isolated"), CHAT_TOKENS)
    qwen.normalizer = normalizers.NFC()
    qwen.post_processor = processors.ByteLevel()
    options = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", "unk_token": None}
    yield "qwen3", folder("qwen3", qwen, **options)
