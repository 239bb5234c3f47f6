"""What can be known of the GPU's kernels without one: ops, memory traffic, registers and spills."""

import argparse
import json
import re
import shlex
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from runs import BUILD, ROOT

TOKENS = 16_384
MODELS = ["bert-base", "bert-base-mlm", "llama-3.2-1b", "mosaic-bert-base", "modernbert-base"]
# What ptxas says of a kernel. In its mangled name, its own follows its length.
USAGE = re.compile(
    r"entry function '\w*?\d([a-z][a-z_]+)[IE]\w*' for '(sm_\d+)'"
    r".*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers",
    re.DOTALL,
)


def compile_kernels() -> str:
    """What nvcc reports under the CUDA build's own commands."""
    entries = json.loads((ROOT / "build-cuda/compile_commands.json").read_text())
    report = ""
    with tempfile.TemporaryDirectory() as scratch:
        for entry in (it for it in entries if it["file"].endswith(".cu")):
            words = shlex.split(entry["command"])
            words[words.index("-o") + 1] = f"{scratch}/kernels.o"
            command = [str(ROOT / "scripts/with-env"), "cuda", *words, "--resource-usage"]
            done = subprocess.run(
                command, cwd=entry["directory"], check=True, capture_output=True, text=True
            )
            report += done.stderr
    return report


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def print_counts(samples: list[int]) -> None:
    print(f"One micro-batch of {TOKENS:,} tokens in bf16, on the simulated device.")
    print("The traffic leaves out products and flash attention.\n")
    print("| Model | Samples | Ops | Traffic |\n| --- | --- | --- | --- |")
    for model in MODELS:
        for count in samples:
            counts = json.loads(
                output_of(BUILD / "tests/bin/count-ops", model, str(TOKENS), str(count))
            )
            print(
                f"| {model} | {count} | {counts['ops']} | {counts['bytes'] / 1e9:.1f} GB |",
                flush=True,
            )


def print_registers() -> None:
    registers: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    spilled: dict[str, int] = defaultdict(int)
    for kernel, architecture, stack, stores, used in USAGE.findall(compile_kernels()):
        registers[kernel][architecture].append(int(used))
        spilled[kernel] = max(spilled[kernel], int(stack), int(stores))
    architectures = sorted(
        {it for found in registers.values() for it in found}, key=lambda it: int(it[3:])
    )
    print("\nRegisters of each kernel's versions, and the most bytes that one spills.\n")
    print(f"| Kernel | {' | '.join(architectures)} | Spilled |")
    print("|" + " --- |" * (len(architectures) + 2))
    for kernel, found in sorted(registers.items()):
        cells = [
            "-".join(map(str, sorted({min(found[it]), max(found[it])}))) for it in architectures
        ]
        print(f"| {kernel} | {' | '.join(cells)} | {spilled[kernel]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="*", default=[32, 1024])
    args = parser.parse_args()
    print_counts(args.samples)
    print_registers()


if __name__ == "__main__":
    main()
