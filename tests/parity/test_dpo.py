"""DPO, beside TRL's trainer."""

import json
import random

import pytest
import tasks
from checks import assert_same, assert_same_steps, load_whole
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import DPOConfig, DPOTrainer

pytestmark = pytest.mark.usefixtures("in_language_fixtures")
WORDS = ["the", "old", "river", "runs", "past", "red", "mills", "herons", "wait", "Café", "Ünder"]
TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}"
    "{{ turn.role + ':\\n' + turn.content + eos_token + '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)
METRICS = [
    "rewards/chosen",
    "rewards/rejected",
    "rewards/margins",
    "logps/chosen",
    "logps/rejected",
]


def make_row(form, draw):
    """The row for Lockstep, and the same for TRL."""
    first, reply, second, chosen, rejected = (
        " ".join(draw.choices(WORDS, k=draw.randint(1, most))) for most in (3, 2, 3, 25, 8)
    )
    if form in ("strings", "whole_strings"):
        row = {"prompt": first, "chosen": " " + chosen, "rejected": f" {rejected}."}
        whole = {it: first + row[it] for it in ("chosen", "rejected")}
        return [row if form == "strings" else whole] * 2
    asked = [("user", first), ("assistant", reply), ("user", second)]
    prompt = [{"role": role, "content": text} for role, text in asked]
    answers = {"chosen": chosen, "rejected": rejected + "."}
    turns = {name: [{"role": "assistant", "content": text}] for name, text in answers.items()}
    theirs = {"prompt": prompt} | turns
    speakers = {"user": "human", "assistant": "gpt"}
    return {
        "turns": theirs,
        "whole_chats": {"prompt": first} | {name: prompt + it for name, it in turns.items()},
        "sharegpt": {"conversations": [{"from": speakers[role], "value": it} for role, it in asked]}
        | {name: {"from": "gpt", "value": text} for name, text in answers.items()},
    }[form], theirs


@pytest.mark.parametrize(
    ("form", "loss_type"),
    [
        ("strings", "sigmoid"),
        ("whole_strings", "hinge"),
        ("turns", "ipo"),
        ("whole_chats", "sigmoid"),
        ("sharegpt", "sigmoid"),
    ],
)
def test_ten_steps_and_the_evaluation_are_trls(form, loss_type, lockstep, tmp_path):
    model = AutoModelForCausalLM.from_pretrained("llama", attention_dropout=0.1)
    tokenizer = AutoTokenizer.from_pretrained("llama", chat_template=TEMPLATE)
    tokenizer.pad_token = tokenizer.eos_token
    model.config.max_position_embeddings = 128
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "model")
    draw = random.Random(17)
    ours, theirs = zip(*(make_row(form, draw) for _ in range(48)), strict=True)
    for name, rows in (("train", ours[:40]), ("dev", ours[40:])):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(it) + "\n" for it in rows))
    length = 30 if "strings" in form else 80  # which cuts some answers
    config = {
        "task": "dpo",
        "model": {"pretrained_model_name": str(tmp_path / "model")},
        "dpo": {"beta": 0.2, "loss_type": loss_type},
        "max_seq_len": length,
        "global_train_batch_size": 4,
        "max_duration": "1ep",
        "optimizer": {"name": "adamw", "lr": 1e-3, "weight_decay": 0},
        "algorithms": {"gradient_clipping": {"clipping_threshold": 1}},
        **tasks.loaders(str(tmp_path / "train.jsonl"), str(tmp_path / "dev.jsonl")),
    }
    folder, rows = lockstep(config, "--nproc-per-node=2", "device_train_microbatch_size=1")

    # TRL turns dropout off, but misses the attention's, which is no module.
    trainer = DPOTrainer(
        AutoModelForCausalLM.from_pretrained(tmp_path / "model", attention_dropout=0.0),
        ref_model=AutoModelForCausalLM.from_pretrained(tmp_path / "model"),
        args=DPOConfig(
            output_dir=tmp_path / "trl",
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            beta=0.2,
            loss_type=loss_type,
            max_length=length,
            per_device_train_batch_size=4,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            learning_rate=1e-3,
            lr_scheduler_type="constant",
            logging_steps=1,
            save_strategy="no",
            report_to=[],
        ),
        train_dataset=Dataset.from_list(list(theirs[:40])),
        eval_dataset=Dataset.from_list(list(theirs[40:])),
        processing_class=tokenizer,
    )
    trainer.train()
    history = [
        {f"train/{name}": row[name] for name in ("loss", "grad_norm", *METRICS)}
        for row in trainer.state.log_history
        if "loss" in row
    ]
    assert_same_steps(rows, history)
    trainer.evaluate()
    scores = trainer.state.log_history[-1]
    names = ("loss", "rewards/accuracies", *METRICS)
    assert_same(rows[-1], {f"eval/{name}": scores[f"eval_{name}"] for name in names})
    load_whole(folder / "final", AutoModelForCausalLM)
