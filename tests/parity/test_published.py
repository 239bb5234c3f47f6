"""Before step 1 a run has the published model, and what it saves is the model that it trained."""

import shutil
from pathlib import Path

import pytest
import tasks
from checks import assert_same, load_whole
from peft import PeftModel
from record_tokenizers import written_tokenizer
from transformers import AutoConfig, AutoTokenizer

pytestmark = pytest.mark.usefixtures("in_language_fixtures")
MODELS = {
    "distilbert/distilgpt2": "causal_lm",
    "openai-community/gpt2": "causal_lm",
    "HuggingFaceTB/SmolLM2-135M": "causal_lm",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "causal_lm",
    "distilbert/distilbert-base-uncased": "mlm",
    "google-bert/bert-base-uncased": "mlm",
    "google-bert/bert-base-cased": "mlm",
    "google-bert/bert-base-multilingual-cased": "mlm",
    "FacebookAI/roberta-base": "mlm",
    "FacebookAI/xlm-roberta-base": "mlm",
    "answerdotai/ModernBERT-base": "mlm",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "classification",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "classification",
    "dslim/bert-base-NER": "token_classification",
}
NEW_TOKENS = ["<|start|>", "<|end|>"]
TEXTS = (
    "The ferry leaves the harbour at 7:45, calls at two islands, and returns before dark.\n\n"
    "Steps:\n1. Mix 250 g of flour with water and salt\n2. Bake it for an hour<|end|>\n"
)


def load_published(folder, task, new_tokens, **options):
    model = tasks.KINDS[task].from_pretrained(folder, dtype="float32", **options)
    # The class that SmolLM2 names would drop a step of its tokenizer.json.
    is_smollm2 = model.config.model_type == "llama"
    tokenizer = (
        written_tokenizer(Path(folder)) if is_smollm2 else AutoTokenizer.from_pretrained(folder)
    )
    if tokenizer.add_tokens(new_tokens, special_tokens=True):
        tokenizer.add_special_tokens(
            {"extra_special_tokens": new_tokens}, replace_extra_special_tokens=False
        )
        model.resize_token_embeddings(max(len(tokenizer), model.config.vocab_size))
    if task == "classification" and model.config.num_labels == 1:
        model.config.problem_type = "multi_label_classification"
    return model, tokenizer


@pytest.mark.parametrize(
    ("repo_id", "new_tokens", "lora"),
    [
        *[(it, [], False) for it in MODELS],
        *[(it, NEW_TOKENS, True) for it in MODELS],
        ("distilbert/distilgpt2", NEW_TOKENS, False),
        ("distilbert/distilbert-base-uncased", NEW_TOKENS, False),
    ],
    ids=lambda it: (
        it if isinstance(it, str) else {list: "tokens", bool: "lora"}[type(it)] * bool(it)
    ),
)
def test_the_start_is_the_published_model_and_the_result_loads(
    repo_id, new_tokens, lora, hub_folder, lockstep, tmp_path, in_transformers_4
):
    folder, task = str(hub_folder(repo_id, weights=True)), MODELS[repo_id]
    config = tasks.make_config(task, folder, **({"lora": {"rank": 2}} if lora else {})) | {
        "tokenizer": {
            "special_tokens": {"additional_special_tokens": new_tokens} if new_tokens else {}
        },
        "optimizer": {"name": "sgd", "lr": 0.01},
        "scheduler": {"name": "constant_with_warmup", "t_warmup": "0ba"},
        "global_train_batch_size": 2,
        "max_duration": "1ba",
        "eval_on_start": True,
        "save_interval": "never",
    }
    if task in ("causal_lm", "mlm"):
        (tmp_path / "text.txt").write_text(TEXTS)
        config |= tasks.loaders(*[str(tmp_path / "text.txt")] * 2)
    run, (before, _, after) = lockstep(config)
    evaluate, final = tasks.EVALUATE[task], run / "final"

    def assert_same_loss(row, scores):
        print(f"{repo_id}: {row['eval/loss']:.6f} and {scores['eval/loss']:.6f}")
        assert_same(row, {"eval/loss": scores["eval/loss"]})

    model, tokenizer = load_published(folder, task, new_tokens)
    assert_same_loss(before, evaluate(model, tokenizer, config))
    assert after["eval/loss"] != before["eval/loss"]
    assert_same_loss(after, evaluate(*load_whole(final, tasks.KINDS[task]), config))
    assert_same_loss(after, in_transformers_4(final, config))
    if lora:
        assert AutoConfig.from_pretrained(final).vocab_size == model.config.vocab_size
        adapted = PeftModel.from_pretrained(model, final / "adapter")
        tokenizer = AutoTokenizer.from_pretrained(final / "adapter")
        assert_same_loss(after, evaluate(adapted, tokenizer, config))
    shutil.rmtree(run)
