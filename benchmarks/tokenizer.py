"""Megabytes per second of Lockstep's tokenizer and `tokenizers`, taking turns on the same cores.

Both encode texts that are in memory, and loading is timed apart. Lockstep starts each turn with
empty caches; `tokenizers` keeps its own, and skips offsets (encode_batch_fast).
"""

import argparse
import csv
import gc
import json
import math
import os
import random
import statistics
import subprocess
import sys
import time
import unicodedata
from importlib.metadata import version
from pathlib import Path

from huggingface_hub import snapshot_download
from runs import BUILD, cores, describe_machine
from tokenizers import Tokenizer

UNLIMITED = 1 << 30
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json"]

XLMR = "FacebookAI/xlm-roberta-base"
SCRIPTS = ["ARABIC", "CJK", "CYRILLIC", "DEVANAGARI", "HANGUL", "THAI"]

type Turn = tuple[float, list[list[int]]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        help="each of its folders is a corpus: the lines of *.txt, the sentences of GLUE's *.tsv",
    )
    parser.add_argument(
        "--scripts",
        nargs="*",
        default=SCRIPTS,
        help="a generated corpus for each of these, as Unicode's names of their letters begin",
    )
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="run one thread and count its CPU time, for a machine that has other work",
    )
    models = ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", XLMR]
    parser.add_argument("--models", nargs="+", default=models, help="hub ids or folders")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", type=int, help="at most this many texts of each corpus")
    return parser.parse_args()


def read_corpus(folder: Path) -> list[str]:
    texts: list[str] = []
    for path in sorted(folder.glob("*.txt")):
        if not path.stem.isupper():  # LICENSE.txt and the like
            texts += path.read_text(encoding="utf-8").split("\n")
    for path in sorted(folder.glob("*.tsv")):
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                texts += [text for column, text in row.items() if column.startswith("sentence")]
    return [text for text in texts if text.strip()]


def generate_corpora(scripts: list[str], rows: int) -> dict[str, list[str]]:
    """Draws XLM-RoBERTa's tokens of each script as often as its scores say that they occur.

    Fewer words repeat than in real text, which is to the disadvantage of both caches.
    """
    if not scripts:
        return {}
    path = Path(snapshot_download(XLMR, allow_patterns=FILES)) / "tokenizer.json"
    by_script: dict[str, dict[str, float]] = {}
    for token, score in json.loads(path.read_text(encoding="utf-8"))["model"]["vocab"]:
        script = unicodedata.name(token[-1], "?").split()[0]
        by_script.setdefault(script, {})[token.replace("\u2581", " ")] = math.exp(score)
    corpora = {}
    for script in scripts:
        tokens = by_script[script.upper()]
        drawn = random.Random(0).choices(list(tokens), list(tokens.values()), k=rows * 40)
        corpora[script.lower()] = ["".join(drawn[i : i + 40]) for i in range(0, len(drawn), 40)]
    return corpora


def run_probe(folder: Path, texts: list[str], threads: int) -> tuple[list[float], list[list[int]]]:
    """The seconds of encoding, its CPU seconds and those of loading; and the ids."""
    encoded = [text.encode() for text in texts]
    requests = b"".join(b"%d %d -1\n%s" % (UNLIMITED, len(text), text) for text in encoded)
    command = [str(BUILD / "tests/bin/tokenizer_probe"), "time", str(folder), str(threads)]
    output = subprocess.run(command, input=requests, stdout=subprocess.PIPE, check=True).stdout
    times, encodings = output.split(b"\n", 1)
    return [float(part) for part in times.split()], [ids for ids, _, _ in json.loads(encodings)]


def run_lockstep(folder: Path, texts: list[str], cpu_time: bool) -> Turn:
    (seconds, cpu_seconds, _), ids = run_probe(folder, texts, 1 if cpu_time else cores())
    return cpu_seconds if cpu_time else seconds, ids


def compare_loading(folder: Path, rounds: int) -> tuple[float, float]:
    """The median CPU seconds of Lockstep and of the peer."""
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(run_probe(folder, [], 1)[0][2])
        start = time.process_time()
        peer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        theirs.append(time.process_time() - start)
        del peer
    return statistics.median(ours), statistics.median(theirs)


def run_peer(tokenizer: Tokenizer, texts: list[str], cpu_time: bool) -> Turn:
    clock = time.process_time if cpu_time else time.perf_counter
    gc.disable()  # so that the peer does not pay for this script's lists
    start = clock()
    encodings = tokenizer.encode_batch_fast(texts)
    seconds = clock() - start
    gc.enable()
    return seconds, [encoding.ids for encoding in encodings]


def compare(folder: Path, texts: list[str], rounds: int, cpu_time: bool) -> tuple[float, float]:
    """The median seconds of Lockstep and of the peer. Exits if any id differs."""
    peer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    peer.no_padding()
    peer.no_truncation()
    run_peer(peer, texts[:1000], cpu_time)  # starts its threads
    turns = []
    for _ in range(rounds):
        ours, our_ids = run_lockstep(folder, texts, cpu_time)
        theirs, their_ids = run_peer(peer, texts, cpu_time)
        for text, mine, expected in zip(texts, our_ids, their_ids, strict=True):
            if mine != expected:
                sys.exit(f"the ids differ for {text!a}:\n{mine}\n{expected}")
        turns.append((ours, theirs))
    return statistics.median(t[0] for t in turns), statistics.median(t[1] for t in turns)


def main() -> None:
    args = parse_arguments()
    if args.cpu_time:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
    folders = sorted(args.data.iterdir()) if args.data else []
    corpora = {path.name: read_corpus(path)[: args.rows] for path in folders}
    corpora = {name: texts for name, texts in corpora.items() if texts}
    if args.data and not corpora:
        sys.exit(f"no folder in {args.data} has text")
    corpora |= generate_corpora(args.scripts, args.rows or 5000)
    print(f"{describe_machine()}, tokenizers {version('tokenizers')}; median of {args.rounds}")
    print("One thread, by CPU time.\n" if args.cpu_time else "All cores, by the clock.\n")
    print("| Tokenizer | Corpus | MB | Lockstep, MB/s | tokenizers, MB/s | Ratio |")
    print("|---|---|---|---|---|---|")
    loads = []
    for model in args.models:
        folder = Path(
            model if Path(model).is_dir() else snapshot_download(model, allow_patterns=FILES)
        )
        ours, theirs = compare_loading(folder, args.rounds)
        loads.append(
            f"{model} loads in {ours:.2f} s of CPU time, and {theirs:.2f} s in tokenizers."
        )
        for name, texts in corpora.items():
            size = sum(len(text.encode()) for text in texts) / 1e6
            ours, theirs = compare(folder, texts, args.rounds, args.cpu_time)
            rates = f"{size / ours:.1f} | {size / theirs:.1f} | {theirs / ours:.1f}x"
            print(f"| {model} | {name} | {size:.1f} | {rates} |", flush=True)
    print("", *loads, "All ids are identical.", sep="\n")


if __name__ == "__main__":
    main()
