"""Samples per second and peak memory of Lockstep and the Trainer, taking turns on the same cores.

For each workload, a trial finds each program's fastest setup, and the Trainer's runner-up if it is
close. These then take turns on the same batches, and only those rounds count.
"""

import argparse
import importlib.util
import json
import math
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from pathlib import Path

import generated
import peer
import torch
from runs import BUILD, Run, describe_machine
from transformers import AutoConfig, AutoTokenizer
from transformers.trainer_pt_utils import get_length_grouped_indices
from turns import Setup, take_turn
from workloads import WORKLOADS, Row, Workload, write_rows

STATE_BYTES = 16  # for each parameter: its value, its gradient and two moments
SURVEYED_BATCHES = 50  # as many as the Trainer sorts together in a large data set
WARMUP_SEED = 1_000_000
CLOSE = 1.1  # a setup within this factor of the fastest is not ruled out by the trial


@dataclass
class Tally:
    """A setup's timed steps, by round."""

    setup: Setup
    samples: list[int] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def per_second(self, counts: list[int]) -> float:
        return sum(counts) / sum(self.seconds)


def matrix_rate(gpu: bool) -> float:
    """The FLOP/s of the BLAS that both programs use, on a large product."""
    size = 8192 if gpu else 4096
    a = torch.randn(size, size).to(*(("cuda", torch.bfloat16) if gpu else ("cpu",)))
    result, seconds = torch.empty_like(a), []
    for _ in range(4):
        start = time.perf_counter()
        torch.mm(a, a, out=result)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / statistics.median(seconds[1:])


def product_rates(tokens: int) -> dict[str, float]:
    """See product_rate.cpp."""
    command = [str(BUILD / "tests/bin/product-rate"), str(tokens)]
    return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def flops_per_token(model: str) -> int:
    """Six for each weight of the blocks' linear layers."""
    config = AutoConfig.from_pretrained(model)
    hidden = config.hidden_size
    inner = getattr(config, "intermediate_size", 4 * hidden)
    keys = (
        hidden
        * getattr(config, "num_key_value_heads", config.num_attention_heads)
        // config.num_attention_heads
    )
    mlp = (3 if config.model_type == "llama" else 2) * inner
    return int(6 * config.num_hidden_layers * hidden * (2 * hidden + 2 * keys + mlp))


class Contest:
    """All turns of one workload."""

    def __init__(self, workload: Workload, args: argparse.Namespace) -> None:
        self.workload, self.args = workload, args
        self.tokenizer = AutoTokenizer.from_pretrained(workload.model)
        self.peaks: dict[Setup, int] = {}
        self.parameters = 0
        self.matrix_rates: list[float] = []
        self.product_rates: list[dict[str, float]] = []

    def draw(self, batches: int, seed: int) -> list[Row]:
        count = batches * self.workload.batch
        return self.workload.draw(self.args.data, self.tokenizer, count, random.Random(seed))

    def lengths(self, rows: list[Row]) -> list[int]:
        """By the Trainer's tokenizer."""
        with tempfile.TemporaryDirectory() as scratch:
            write_rows(path := Path(scratch) / "rows.jsonl", rows)
            task, length = self.workload.task, self.workload.max_seq_len
            return [
                len(it["input_ids"]) for it in peer.load_rows(path, self.tokenizer, task, length)
            ]

    @cached_property
    def heaviest_batch(self) -> list[Row]:
        """Of many batches the one with the most tokens, and in it the longest of all their rows."""
        rows, size = self.draw(SURVEYED_BATCHES, seed=0), self.workload.batch
        measured = list(zip(self.lengths(rows), rows, strict=True))
        batches = [measured[first : first + size] for first in range(0, len(rows), size)]
        batch = sorted(max(batches, key=lambda it: sum(n for n, _ in it)), key=itemgetter(0))
        return [row for _, row in [*batch[:-1], max(measured, key=itemgetter(0))]]

    @cached_property
    def shorter_batch(self) -> list[Row]:
        """One that is padded to another length than the heaviest, and to no multiple of 8."""
        rows, size = self.draw(SURVEYED_BATCHES, seed=0), self.workload.batch
        lengths = self.lengths(rows)
        most = max((n for n in lengths if n < max(lengths) and n % 8), default=max(lengths))
        shorter = [row for n, row in zip(lengths, rows, strict=True) if n <= most]
        return [rows[lengths.index(most)], *(shorter * size)[: size - 1]]

    def turn(self, tally: Tally, rows: list[Row]) -> Run:
        setup, batch = tally.setup, self.workload.batch
        # DDP builds its buckets anew in step 2, and the compiler starts again at a second shape.
        warmup = self.draw(self.args.warmup - 1, seed=WARMUP_SEED)
        warmup += self.shorter_batch * setup.compiled + self.heaviest_batch
        run = take_turn(setup, self.workload, warmup + rows)
        steps, tokens = len(rows) // batch, sum(self.lengths(rows))
        assert len(run.step_seconds) == len(warmup) // batch + steps
        assert not run.step_tokens or sum(run.step_tokens[-steps:]) == tokens
        timed = run.step_seconds[-steps:]
        if setup.compiled and max(timed) > 10 * statistics.median(timed) + 2:
            raise SystemExit(
                f"{setup} compiled again in a timed step, which took {max(timed):.0f} s"
            )
        tally.samples.append(len(rows))
        tally.tokens.append(tokens)
        tally.seconds.append(sum(timed))
        self.parameters = run.parameters or self.parameters
        steps_text = " ".join(f"{it:.2f}" for it in timed)
        print(
            f"  {setup}: {len(rows) / tally.seconds[-1]:.2f} samples/s, "
            f"{run.peak_bytes / 1e9:.2f} GB; steps of {steps_text} s",
            flush=True,
        )
        return run

    def fastest(self, setups: list[Setup]) -> list[Tally]:
        """With the runner-up, if it is close. Also notes each setup's memory, on the same rows."""
        rows = self.draw(self.args.trial_steps, seed=0)
        tallies = [Tally(setup) for setup in setups]
        for tally in tallies:
            self.peaks[tally.setup] = self.turn(tally, rows).peak_bytes
        best = sorted(tallies, key=lambda tally: tally.seconds)[:2]
        return [Tally(it.setup) for it in best if it.seconds[0] <= CLOSE * best[0].seconds[0]]

    def grouped_rows(self) -> list[Row]:
        """Evenly spaced batches, from long to short, of those that group_by_length makes."""
        batch, steps = self.workload.batch, self.workload.steps
        rows = self.draw(SURVEYED_BATCHES, seed=0)
        order = get_length_grouped_indices(
            self.lengths(rows), batch, SURVEYED_BATCHES, torch.Generator().manual_seed(0)
        )
        firsts = [int((step + 0.5) / steps * len(rows) / batch) * batch for step in range(steps)]
        return [rows[row] for first in firsts for row in order[first : first + batch]]

    def spare_memory(self, program: str) -> float:
        """Beyond the weights, the gradients and the optimizer's state, in its leanest setup."""
        state = 0 if self.args.gpu else STATE_BYTES * self.parameters
        peaks = self.peaks.items()
        return min(peak - it.workers * state for it, peak in peaks if it.program == program)

    def run(self) -> list[str]:
        """Returns the cells of the table's row."""
        args = self.args
        ours = self.fastest([Setup("Lockstep", count, gpu=args.gpu) for count in args.workers])[0]
        # Liger has kernels only for decoders on GPUs.
        has_liger = (
            args.gpu
            and self.workload.task == "causal_lm"
            and importlib.util.find_spec("liger_kernel")
        )
        peers = self.fastest(
            [
                Setup("Trainer", count, compiled, gpu=args.gpu, liger=liger)
                for liger in ([False, True] if has_liger else [False])
                for compiled in ([False] if args.eager else [False, True])
                for count in args.workers
            ]
        )
        for round_ in range(1, args.rounds + 1):
            print(f" round {round_}", flush=True)
            rows = self.draw(self.workload.steps, seed=round_)
            self.matrix_rates.append(matrix_rate(args.gpu))
            self.turn(ours, rows)
            self.matrix_rates.append(matrix_rate(args.gpu))
            if not args.gpu:
                self.product_rates.append(product_rates(ours.tokens[-1] // self.workload.steps))
            for tally in peers:
                self.turn(tally, rows)
        grouped = theirs = min(peers, key=lambda tally: sum(tally.seconds))
        if not self.workload.equal_lengths:
            print(" grouped by length", flush=True)
            self.turn(grouped := Tally(theirs.setup), self.grouped_rows())

        speed, peer_speed = (it.per_second(it.samples) for it in (ours, theirs))
        ratios = [their / our for our, their in zip(ours.seconds, theirs.seconds, strict=True)]
        # Its rows are others, so its tokens are counted as samples of the rounds' mean length.
        grouped_speed = grouped.per_second(grouped.tokens) * sum(ours.samples) / sum(ours.tokens)
        useful = flops_per_token(self.workload.model) * ours.per_second(ours.tokens)
        rate = statistics.mean(self.matrix_rates) * (ours.setup.workers if args.gpu else 1)
        memory, peer_memory = self.spare_memory("Lockstep"), self.spare_memory("Trainer")
        return [
            self.workload.title,
            f"{speed:.2f} ({str(ours.setup).split(', ', 1)[1]})",
            f"{peer_speed:.2f} ({str(theirs.setup).split(', ', 1)[1]})",
            f"{speed / peer_speed:.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            "The same" if grouped is theirs else f"{grouped_speed:.2f}",
            f"{useful / rate:.0%} of {rate / 1e9:.0f} GFLOP/s",
            f"{memory / 1e9:.2f} against {peer_memory / 1e9:.2f} GB",
        ] + ([] if args.gpu else [self.describe_products()])

    def describe_products(self) -> str:
        bare, ours, theirs = (
            statistics.mean(rates[key] for rates in self.product_rates)
            for key in ("bare", "lockstep", "libtorch")
        )
        return f"{ours / bare:.0%} against {theirs / bare:.0%} of {bare:.0f} GFLOP/s"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", choices=list(WORKLOADS), help="default: all")
    parser.add_argument("--data", type=Path, help="without it, one model and its rows are made up")
    parser.add_argument("--generated", choices=list(generated.WORKLOADS), default="encoder")
    parser.add_argument("--gpu", action="store_true", help="in bf16, on one GPU and on all")
    parser.add_argument("--eager", action="store_true", help="do not try torch.compile")
    parser.add_argument("--model", help="in place of each workload's own, as is --batch")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--warmup", type=int, default=2, help="steps that are not timed")
    parser.add_argument("--trial-steps", type=int, default=2)
    parser.add_argument("--steps", type=int, help="timed in each round; by default the workload's")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--workers", type=int, nargs="+")
    args = parser.parse_args()
    if not args.eager and not shutil.which("g++"):
        parser.error("torch.compile needs g++ on the PATH; install it, or add --eager")
    if args.gpu and not torch.cuda.is_available():
        parser.error("--gpu needs a GPU, and PyTorch finds none")
    args.workers = args.workers or sorted({1, torch.cuda.device_count() if args.gpu else 2})
    return args


def main() -> None:
    args = parse_arguments()
    table = []
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [WORKLOADS[name] for name in args.workloads or WORKLOADS]
        for workload in (
            chosen if args.data else [generated.WORKLOADS[args.generated](Path(scratch))]
        ):
            batch = args.batch or workload.batch
            batch += -batch % math.lcm(*args.workers)  # the Trainer needs equal shares
            changed = replace(
                workload,
                batch=batch,
                model=args.model or workload.model,
                steps=args.steps or workload.steps,
            )
            print(workload.title if changed == workload else changed, flush=True)
            table.append(Contest(changed, args).run())
            print(f" {'; '.join(table[-1][1:])}", flush=True)

    gpus = f"{torch.cuda.get_device_name()} in bf16; " if args.gpu else ""
    print(f"\n{gpus}{describe_machine()}{'; without torch.compile' if args.eager else ''}\n")
    header = ["Workload", "Lockstep", "Trainer", "Ratio (by round)", "Trainer, grouped by length"]
    header += ["Useful share", "Host memory" if args.gpu else "Memory beyond the state"]
    header += [] if args.gpu else ["Products, of the FMA rate"]
    for cells in [header, ["---"] * len(header), *table]:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
