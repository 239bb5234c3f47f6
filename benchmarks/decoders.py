"""DPO beside TRL, and generation beside `transformers`, with SmolLM2-135M-Instruct."""

import json
from pathlib import Path
from typing import Any

from runs import RECIPE, execute, lockstep_command, run_lockstep, run_trainer
from study import Study, main

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROLES = {"system": "system", "human": "user", "gpt": "assistant"}
PREFERENCES = Path("data/preferences/dpo_en_demo.json")


def write_lines(name: str, rows: list[dict[str, Any]]) -> str:
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def dpo(study: Study) -> bool:
    """An epoch on preferences in their order, with what the reference model computes."""

    def turns(*given: dict[str, str]) -> list[dict[str, str]]:
        return [{"role": ROLES[it["from"]], "content": it["value"]} for it in given]

    length, batch, rate, count = 256, 4, 5e-6, study.scaled(8) * 4
    rows = [
        {"prompt": turns(*row["conversations"])}
        | {side: turns(row[side]) for side in ("chosen", "rejected")}
        for row in json.loads(PREFERENCES.read_text())
        if sum(len(it["value"]) for it in row["conversations"]) < 2 * length  # to leave room
    ]
    train, dev = write_lines("train.jsonl", rows[:count]), write_lines("dev.jsonl", rows[-16:])
    model = study.model or SMOLLM
    settings = {
        "task": "dpo",
        "model.pretrained_model_name": model,
        "train_loader": f"{{path: {train}, shuffle: false}}",
        "eval_loader.path": dev,
        "max_seq_len": length,
        "global_train_batch_size": batch,
        "max_duration": "1ep",
        "optimizer.lr": rate,
        "scheduler": "{name: constant_with_warmup, t_warmup: 0ba}",
        "console_log_interval": "1ba",
    }
    ours = run_lockstep(Path("run"), 1, settings, RECIPE)
    flags = ["dpo", f"--model={model}", f"--rows={train}", f"--dev={dev}", f"--length={length}"]
    theirs = run_trainer(
        Path("trl.json"), 1, [*flags, f"--batch={batch}", f"--lr={rate}"], "decoder_peer.py"
    )
    # Lockstep's time includes its start, and the reference's pass over the held-out rows.
    seconds = [ours.step_ends[-1], sum(theirs.step_seconds)]
    for name, run, taken in zip(("Lockstep", "TRL"), (ours, theirs), seconds, strict=True):
        print(
            f"{name}: {count / taken:.3f} pairs/s, "
            f"{count / sum(run.step_seconds):.3f} within its steps; "
            f"{run.peak_bytes / 1e9:.2f} GB; held-out loss {run.evaluation['eval/loss']:.4f}"
        )
    return seconds[1] >= 2 * seconds[0] and ours.peak_bytes <= theirs.peak_bytes / 2


def generation(study: Study) -> bool:
    """Greedy continuations of 16 texts of 10 to 450 tokens."""
    answers = [row["chosen"]["value"].split() for row in json.loads(PREFERENCES.read_text())]
    long_ones = [words for words in answers if len(words) > 400]
    sizes = [8, 300, 15, 120, 30, 60, 200, 22, 340, 45, 90, 12, 160, 35, 250, 70]
    texts = [
        {"text": " ".join(words[:size])} for words, size in zip(long_ones, sizes, strict=False)
    ]
    rows, model = write_lines("texts.jsonl", texts), study.model or SMOLLM

    def seconds_for(count: int) -> float:
        command = lockstep_command("predict", Path(model), {"max_new_tokens": count})
        command[3:3] = [rows, "-o", "new.jsonl"]  # before the settings
        return execute(command, Path("predict.log")).seconds

    count = study.scaled(200)
    few, many = seconds_for(count // 10), seconds_for(count)
    flags = ["generate", f"--model={model}", f"--rows={rows}", f"--length={count}"]
    theirs = run_trainer(Path("peer.json"), 1, flags, "decoder_peer.py")
    ours = [json.loads(line)["prediction"] for line in Path("new.jsonl").read_text().splitlines()]
    same = sum(map(str.__eq__, ours, json.loads(Path("peer.texts").read_text())))
    print(Path("predict.log").read_text().splitlines()[-1])
    print(
        f"Lockstep, from the command on: {few:.1f} s for {count // 10} new tokens, {many:.1f} s "
        f"for {count}. generate() alone: {theirs.step_seconds[0]:.1f} s. "
        f"{same} of 16 texts are the same."
    )
    return same == len(texts) and theirs.step_seconds[0] >= 2 * many and many <= 12 * few


if __name__ == "__main__":
    main(__doc__, [dpo, generation])
