"""Runs of recipe.yaml on public data, in a scratch folder. Each prints its command."""

import argparse
import contextlib
import json
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runs import RECIPE, ROOT, Run, describe_machine, lockstep_command, run_lockstep


def show(verb: str, settings: dict[str, Any]) -> None:
    overrides = [f"{key}={value}" for key, value in settings.items()]
    command = shlex.join(["lockstep", verb, str(RECIPE.relative_to(ROOT)), *overrides])
    print(f"    {command}", flush=True)


def train(name: str, settings: dict[str, Any]) -> Run:
    show("train", settings | {"save_folder": name})
    return run_lockstep(Path(name), 1, settings, RECIPE)


def evaluate(settings: dict[str, Any]) -> dict[str, float]:
    show("eval", settings)
    command = lockstep_command("eval", RECIPE, settings)
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    scores: dict[str, float] = json.loads(done.stdout)
    return scores


@dataclass
class Study:
    scale: float
    model: str | None

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.scale))


def main(description: str | None, parts: list[Callable[[Study], bool]]) -> None:
    """Runs the parts that the command line names. Each returns whether it showed what it should."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", choices=list(named), help="default: all")
    parser.add_argument("--data", type=Path, required=True, help="has a folder for each data set")
    parser.add_argument("--model", help="a hub id or an absolute path, in place of each part's own")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the steps and the rows")
    args = parser.parse_args()
    data, failed = args.data.resolve(), []
    print(describe_machine())
    for name in args.parts or named:
        print(f"\n{name}: {named[name].__doc__}", flush=True)
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            Path("data").symlink_to(data)
            if not named[name](Study(args.scale, args.model)):
                failed.append(name)
        print(f"This part took {time.monotonic() - start:.0f} s.", flush=True)
    if failed:
        raise SystemExit(f"not as expected: {', '.join(failed)}")
