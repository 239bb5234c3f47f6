"""MiniLM on pairs of same-intent questions from banking77/, beside sentence-transformers."""

import csv
import json
import random
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
from runs import BUILD, Run, cores, run_lockstep, run_trainer
from sentence_transformers import SentenceTransformer
from sklearn.metrics import average_precision_score
from study import Study, main

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 64
ONLY_STEPS = {
    "eval_loader": "",
    "eval_on_start": "false",
    "save_best": "",
    "save_interval": "never",
    "save_overwrite": "true",
}


def read_questions(split: str) -> list[dict[str, str]]:
    with Path(f"data/banking77/{split}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_pairs(count: int) -> Path:
    """Each question is the anchor of at most one pair, whose positive is another of its intent."""
    rng, by_intent = random.Random(17), defaultdict(list)
    for row in read_questions("train"):
        by_intent[row["category"]].append(row["text"])
    pairs: list[tuple[str, str]] = []
    for texts in by_intent.values():
        rng.shuffle(texts)
        pairs += zip(texts, texts[1:] + texts[:1], strict=True)
    lines = [json.dumps({"anchor": a, "positive": b}) + "\n" for a, b in rng.sample(pairs, count)]
    (path := Path("pairs.jsonl")).write_text("".join(lines))
    return path


def init(study: Study, pairs: Path) -> Path:
    model = [f"model.pretrained_model_name={study.model}"] if study.model else []
    subprocess.run([BUILD / "bin/lockstep", "init", pairs, *model], check=True, capture_output=True)
    return pairs.with_suffix(".yaml")


def run_peer(recipe: Path, workers: int, *flags: str) -> Run:
    """With the model and the rate that `init` chose."""
    text = recipe.read_text()
    model, rate = (
        re.findall(rf" {key}: (\S+)", text)[0] for key in ("pretrained_model_name", "lr")
    )
    chosen = [f"--model={model}", f"--lr={rate}", "--train=pairs.jsonl", *flags]
    return run_trainer(Path("peer.json"), workers, chosen, "embedding_peer.py")


def search_test_file(model: str) -> tuple[float, float]:
    """Precision at 1 and MAP, when each test question looks for the others of its intent."""
    rows = read_questions("test")
    vectors = SentenceTransformer(model, device="cpu").encode(
        [row["text"] for row in rows], normalize_embeddings=True
    )
    intents = np.array([row["category"] for row in rows])
    firsts, precisions = [], []
    for query, scores in enumerate(vectors @ vectors.T):
        others, is_match = np.delete(scores, query), np.delete(intents == intents[query], query)
        firsts.append(is_match[others.argmax()])
        precisions.append(average_precision_score(is_match, others))
    return float(np.mean(firsts)), float(np.mean(precisions))


def quality(study: Study) -> bool:
    """Nothing but `init` and `train`. The peer also gets the tenth that Lockstep holds out."""
    recipe = init(study, write_pairs(study.scaled(3000)))
    print(recipe.read_text(), flush=True)
    run_lockstep(Path("ours"), 1, {}, recipe)
    run_peer(recipe, 1, "--epochs=3", "--save=theirs")
    models = {
        "Untuned": study.model or MINILM,
        "Lockstep": "ours/final",
        "sentence-transformers": "theirs",
    }
    scores = {name: search_test_file(model) for name, model in models.items()}
    print("| | Precision at 1 | MAP |\n|---|---|---|")
    for name, (first, average) in scores.items():
        print(f"| {name} | {first:.3f} | {average:.3f} |")
    untuned, ours, theirs = scores.values()
    return ours[0] > untuned[0] and ours[1] > untuned[1] and ours[1] >= theirs[1] - 0.01


def speed(study: Study) -> bool:
    """Pairs per second over shuffled batches of 64 after the third, in turns, for two rounds."""
    recipe = init(study, write_pairs(BATCH * (3 + study.scaled(30))))
    settings = ONLY_STEPS | {"max_duration": "1ep"}
    seconds: dict[tuple[str, int], list[float]] = defaultdict(list)
    for _ in range(2):
        for workers in sorted({1, min(2, cores())}):
            seconds["Lockstep", workers] += run_lockstep(
                Path("ours"), workers, settings, recipe
            ).step_seconds[3:]
            seconds["sentence-transformers", workers] += run_peer(recipe, workers).step_seconds[3:]
    best: dict[str, float] = defaultdict(float)
    for (program, workers), steps in seconds.items():
        rate = BATCH * len(steps) / sum(steps)
        best[program] = max(best[program], rate)
        print(f"{program}, {workers} worker(s): {rate:.1f} pairs/s")
    ratio = best["Lockstep"] / best["sentence-transformers"]
    print(f"Best against best: {ratio:.2f}")
    return ratio >= 2.5


def memory(study: Study) -> bool:
    """The peak of one step's tensors, beyond the weights, gradients and optimizer state."""
    recipe, peaks = init(study, write_pairs(study.scaled(10_000))), []
    for batch in (study.scaled(1000), study.scaled(10_000)):
        settings = {"global_train_batch_size": batch, "max_duration": "1ba", "log_level": "debug"}
        run = run_lockstep(Path("ours"), 1, ONLY_STEPS | settings, recipe)
        peaks.append(int(re.findall(r"at most (\d+) more", Path("ours.log").read_text())[-1]))
        tensors, resident = peaks[-1] / 1e6, run.peak_bytes / 1e6
        print(f"A batch of {batch}: {tensors:.0f} MB of tensors; {resident:.0f} MB resident in all")
    print(f"Ratio: {peaks[1] / peaks[0]:.2f}")
    return peaks[1] <= 12 * peaks[0]


if __name__ == "__main__":
    main(__doc__, [quality, speed, memory])
