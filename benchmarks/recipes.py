"""Nothing but `init` and `train` on small samples, beside the same recipe at other rates."""

import csv
import json
import random
import re
import statistics
import subprocess
from pathlib import Path

from runs import BUILD
from study import Study, main

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FACTORS = (0.25, 0.5, 1, 2, 4)
DEFAULT_SEED = 17


def sample[T](rows: list[T], count: int, seed: int = 17) -> list[T]:
    return random.Random(seed).sample(rows, count)


def lockstep(*words: str) -> None:
    done = subprocess.run([BUILD / "bin/lockstep", *words], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)


def init(data: str, model: str | None) -> Path:
    config = Path(data).with_suffix(".yaml")
    lockstep("init", data, *([f"model.pretrained_model_name={model}"] if model else []))
    print(config.read_text(), flush=True)
    return config


def score(config: Path, test: str, metric: str, *settings: str) -> float:
    """Of final/ on a file that has had no part in choosing it."""
    lockstep("train", str(config), f"test_loader.path={test}", "save_overwrite=true", *settings)
    rows = Path("runs", config.stem, "metrics.jsonl").read_text().splitlines()
    return float(json.loads(rows[-1])[f"test/{metric}"])


def is_near_best(data: str, test: str, metric: str, model: str | None, seeds: int = 1) -> bool:
    """Within 2 points of the best of five rates, or 3% of its loss, in the mean over the seeds."""
    config = init(data, model)
    rate = float(re.findall(r" lr: (\S+)", config.read_text())[0])
    scores = {}
    for factor in sorted(FACTORS, key=lambda it: it != 1):
        runs = [
            score(config, test, metric, f"optimizer.lr={rate * factor}", f"seed={seed}")
            for seed in range(DEFAULT_SEED, DEFAULT_SEED + seeds)
        ]
        scores[factor] = statistics.mean(runs)
        each = ", ".join(f"{it:.4f}" for it in runs)
        print(f"rate {rate * factor:.1e}: {metric} {scores[factor]:.4f} ({each})", flush=True)
    if metric == "loss":
        return scores[1] <= 1.03 * min(scores.values())
    return scores[1] >= max(scores.values()) - 0.02


def sample_lines(name: str, count: int) -> str:
    header, *lines = Path(f"data/{name}/train.tsv").read_text().splitlines(keepends=True)
    Path(f"{name}.tsv").write_text("".join([header, *sample(lines, count)]))
    return f"{name}.tsv"


def banking77(study: Study) -> bool:
    """Two samples of 1,800 rows, scored on the test file."""
    with Path("data/banking77/train.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    scores = []
    for seed in (1, 2):
        with (path := Path(f"sample-{seed}.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *sample(rows, study.scaled(1800), seed)])
        scores.append(score(init(str(path), study.model), "data/banking77/test.csv", "accuracy"))
        print(f"accuracy {scores[-1]:.4f}", flush=True)
    return min(scores) >= 0.85


def sst2(study: Study) -> bool:
    """1,000 rows, scored on the dev file."""
    rows = sample_lines("sst2", study.scaled(1000))
    return is_near_best(rows, "data/sst2/dev.tsv", "accuracy", study.model)


def rte(study: Study) -> bool:
    """600 pairs, scored on the dev file. That has only 277 rows, so each rate gets three seeds."""
    rows = sample_lines("rte", study.scaled(600))
    return is_near_best(rows, "data/rte/dev.tsv", "accuracy", study.model, seeds=3)


def wnut17(study: Study) -> bool:
    """1,000 sentences and MiniLM, scored on the dev file."""
    lines = Path("data/wnut17/train.conll").read_text(encoding="utf-8").splitlines()
    sentences = "\n".join(line.strip() for line in lines).strip().split("\n\n")
    chosen = sample(sentences, study.scaled(1000))
    Path("wnut17.conll").write_text("\n\n".join(chosen) + "\n", encoding="utf-8")
    return is_near_best("wnut17.conll", "data/wnut17/dev.conll", "f1", study.model or MINILM)


def instructions(study: Study) -> bool:
    """160 rows, scored on 100 others."""
    rows = json.loads(Path("data/instructions/instruction-data.json").read_text())
    chosen = sample(rows, 100 + study.scaled(160))
    Path("test.json").write_text(json.dumps(chosen[:100]))
    Path("instructions.json").write_text(json.dumps(chosen[100:]))
    return is_near_best("instructions.json", "test.json", "loss", study.model)


if __name__ == "__main__":
    main(__doc__, [banking77, sst2, rte, wnut17, instructions])
