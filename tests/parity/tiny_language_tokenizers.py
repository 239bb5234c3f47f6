"""Tiny tokenizers in the styles of Llama 2 and 3, Mistral, SmolLM2 and Qwen2."""

import json

from tiny_tokenizers import ADDED, bpe_files, described, train_bpe
from tokenizers import Regex, Tokenizer, decoders, normalizers, processors
from tokenizers import pre_tokenizers as splitters

SIGN = "\u2581"
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SENTENCEPIECE_ROLES = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
CHAT_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]


def starting_with(token, index):
    return processors.TemplateProcessing(
        single=f"{token} $A", pair=f"{token} $A {token}:1 $B:1", special_tokens=[(token, index)]
    )


def with_tokens(tokenizer, tokens, merges=()):
    description = described(tokenizer)
    model = description["model"]
    for token in [*tokens, *map("".join, merges)]:
        model["vocab"].setdefault(token, len(model["vocab"]))
    model["merges"] = [*map(list, merges), *model["merges"]]
    return Tokenizer.from_str(json.dumps(description))


def sentencepiece(split=True, fallback=range(256)):
    """Llama 2's first tokenizer.json. Without `split`, some tokens span words."""
    special = list(SENTENCEPIECE_ROLES.values())
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    trained = train_bpe(splitters.Metaspace(split=split), 130, special, **options)
    tokenizer = with_tokens(trained, [f"<0x{byte:02X}>" for byte in fallback], [(SIGN, SIGN)])
    tokenizer.pre_tokenizer = None
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend(SIGN), normalizers.Replace(" ", SIGN)]
    )
    tokenizer.post_processor = starting_with("<s>", 0)
    steps = [decoders.Replace(SIGN, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    tokenizer.add_tokens(ADDED)
    return tokenizer


def byte_level_after(splitter, special, use_regex=False):
    both = splitters.Sequence([splitter, splitters.ByteLevel(False, use_regex=use_regex)])
    trained = train_bpe(both, 320, special, splitters.ByteLevel.alphabet())
    # These merges apply or not, depending on where the words are cut.
    merges = [("2", "0"), ("20", "2"), ("202", "4"), ("\u0120", "\u0120"), ("\u010a", "\u010a")]
    tokenizer = with_tokens(trained, ["\u0120seven"], [*merges, ("'", "M"), ("(", "v")])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def lone_descriptions():
    """Files that stand alone in their folder; `tokenizers` is their oracle."""
    few_bytes = sentencepiece(fallback=[0x09, *range(0x80, 0xA0), 0xE2])
    few_bytes.normalizer = normalizers.Replace(Regex(r"\s{2,}"), " ")
    few_bytes.pre_tokenizer = splitters.Sequence([splitters.Digits(), splitters.Metaspace()])
    few_bytes.decoder = decoders.Metaspace()
    yield "bpe_metaspace", described(few_bytes)

    # Each word is marked by a sign, so that the ids show every cut.
    delimited = sentencepiece(fallback=[])
    delimited.normalizer = None
    delimited.pre_tokenizer = splitters.Sequence(
        [
            splitters.Split(Regex(r"\S+"), "removed", invert=True),
            splitters.Split("e", "merged_with_previous"),
            splitters.Split(Regex("[rn]"), "merged_with_next"),
            splitters.Split(Regex("[ai]|d"), "contiguous"),
            splitters.Metaspace(),
        ]
    )
    yield "bpe_delimiters", described(delimited)


def folder(model_type, tokenizer, **options):
    return {
        "config.json": {"model_type": model_type},
        "tokenizer.json": described(tokenizer),
        "tokenizer_config.json": options,
    }


def model_folders():
    """Folders with options beside the vocabulary; AutoTokenizer is their oracle."""
    llama = {"tokenizer_class": "LlamaTokenizer", **SENTENCEPIECE_ROLES}
    yield "llama2", folder("llama", sentencepiece(), **llama, add_eos_token=True)
    spanning = sentencepiece(split=False)
    yield (
        "llama2_legacy",
        folder("llama", spanning, tokenizer_class="LlamaTokenizerFast", legacy=True),
    )
    yield "llama2_no_prefix", folder("llama", sentencepiece(), **llama, add_prefix_space=False)
    templates = [{"name": name, "template": f"{{{{ {name} }}}}"} for name in ("tools", "default")]
    yield "mistral", folder("mistral", sentencepiece(), **llama, chat_template=templates)

    words = splitters.Split(Regex(LLAMA3_WORDS), "isolated")
    llama3 = byte_level_after(words, ["<|begin_of_text|>", "<|end_of_text|>", "<|endoftext|>"])
    llama3.model.ignore_merges = True
    llama3.post_processor = processors.Sequence(
        [processors.ByteLevel(), starting_with("<|begin_of_text|>", 0)]
    )
    roles = {"bos_token": "<|begin_of_text|>", "eos_token": "<|end_of_text|>"}
    files = folder(
        "llama", llama3, tokenizer_class="PreTrainedTokenizerFast", chat_template="old", **roles
    )
    yield "llama3", files | {"chat_template.jinja": "{{ bos_token }}\n"}

    chat = {"eos_token": "<|im_end|>", "additional_special_tokens": CHAT_TOKENS[1:]}
    digits = byte_level_after(splitters.Digits(True), CHAT_TOKENS, use_regex=True)
    yield "smollm2", folder("llama", digits, tokenizer_class="GPT2Tokenizer", **chat)
    yield (
        "modernbert",
        folder("modernbert", digits, tokenizer_class="GPT2Tokenizer", mask_token="[MASK]"),
    )

    qwen = byte_level_after(words, CHAT_TOKENS)
    yield (
        "qwen2",
        folder("qwen2", qwen, tokenizer_class="LlamaTokenizerFast", chat_template="chat", **chat),
    )
    yield (
        "qwen2_vocab",
        {
            "config.json": {"model_type": "qwen2"},
            "tokenizer_config.json": {"add_eos_token": True, "add_prefix_space": True},
            **bpe_files(described(qwen)),
        },
    )
