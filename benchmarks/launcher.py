"""`lockstep run` and torchrun, taking turns: start-up, memory, output, and many nodes."""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from runs import BUILD, describe_machine

LAUNCHERS = {
    "Lockstep": [str(BUILD / "bin/lockstep"), "run"],
    "torchrun": [sys.executable, "-m", "torch.distributed.run"],
}
ONE_NODE = ["--standalone", "--local-addr=127.0.0.1", "--no-python"]
QUIET = subprocess.DEVNULL


def launch_seconds(launcher: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([*launcher, *ONE_NODE, "--nproc-per-node=2", "true"], check=True, stderr=QUIET)
    return time.perf_counter() - began


def launcher_bytes(launcher: list[str]) -> int:
    """The peak resident memory of the launcher and its helpers, while two workers sleep."""
    process = psutil.Popen([*launcher, *ONE_NODE, "--nproc-per-node=2", "sleep", "2"], stderr=QUIET)
    while [child.name() for child in process.children()].count("sleep") < 2:
        time.sleep(0.05)
    time.sleep(1)
    total = 0
    for member in [process, *process.children()]:
        if member.name() != "sleep":
            status = Path(f"/proc/{member.pid}/status").read_text()
            total += int(status.split("VmHWM:")[1].split()[0]) * 1024
    process.wait()
    return total


def print_lines(launcher: list[str], workers: int, lines: int) -> tuple[float, int]:
    """The time until all output has come through a pipe, and the lines that did not come whole."""
    script = f'seq -f "rank $RANK line %.0f" {lines}'
    command = [*launcher, *ONE_NODE, f"--nproc-per-node={workers}", "sh", "-c", script]
    began = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=QUIET).stdout
    seconds = time.perf_counter() - began
    seen = Counter(output.splitlines())
    wanted = (b"rank %d line %d" % (rank, n + 1) for rank in range(workers) for n in range(lines))
    return seconds, sum(seen[line] != 1 for line in wanted)


def rendezvous_seconds(launcher: list[str], nodes: int, patience: float) -> float | None:
    """From the start of the first launcher until the last worker has run, if they all do."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        flags = [f"--nnodes={nodes}", "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}"]
        flags += ["--local-addr=127.0.0.1", "--no-python", "sh", "-c", f"touch {scratch}/$RANK"]
        began = time.time()
        processes = [subprocess.Popen([*launcher, *flags], stderr=QUIET) for _ in range(nodes)]
        while time.time() < began + patience and any(it.poll() is None for it in processes):
            time.sleep(0.1)
        for process in processes:
            process.kill()
            process.wait()
        times = [mark.stat().st_mtime for mark in Path(scratch).iterdir()]
        return max(times) - began if len(times) == nodes else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--lines", type=int, default=100_000)
    parser.add_argument("--nodes", type=int, default=64, help="each torchrun takes about 0.2 GB")
    parser.add_argument("--patience", type=float, default=120, help="seconds, for the nodes")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TMPDIR"] = scratch  # for the folders that torchrun leaves
        turns = [[launch_seconds(it) for it in LAUNCHERS.values()] for _ in range(args.rounds)]
        start = [statistics.median(column) for column in zip(*turns, strict=True)]
        memory = [launcher_bytes(it) for it in LAUNCHERS.values()]
        output = [print_lines(it, args.workers, args.lines) for it in LAUNCHERS.values()]
        meeting = [rendezvous_seconds(it, args.nodes, args.patience) for it in LAUNCHERS.values()]

    rows = {
        "Launch and reap two workers": [f"{1e3 * seconds:.1f} ms" for seconds in start],
        "The launcher's memory": [f"{size / 1e6:.1f} MB" for size in memory],
        f"{args.workers} workers print {args.lines:,} lines each": [
            f"{seconds:.1f} s, {broken:,} lost or mixed" for seconds, broken in output
        ],
        f"{args.nodes} nodes meet": [
            f"{seconds:.2f} s" if seconds else f"not within {args.patience} s"
            for seconds in meeting
        ],
    }
    print(f"{describe_machine()}\n\n| | {' | '.join(LAUNCHERS)} |\n|---|---|---|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"\n{start[1] / start[0]:.0f}x as fast, in {memory[0] / memory[1]:.3f}x the memory")


if __name__ == "__main__":
    main()
