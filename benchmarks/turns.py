"""One turn of a benchmark: Lockstep or the Trainer on a workload's rows, in the order given."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runs import RECIPE, Run, run_lockstep, run_trainer
from workloads import Row, Workload, write_rows


@dataclass(frozen=True)
class Setup:
    program: str  # Lockstep or Trainer
    workers: int = 1
    compiled: bool = False
    threads: int | None = None  # of each worker; by default they share the cores
    gpu: bool = False
    liger: bool = False

    def __str__(self) -> str:
        workers = f"{self.workers} worker{'s' if self.workers > 1 else ''}"
        return ", ".join(
            [self.program, workers] + ["compiled"] * self.compiled + ["Liger"] * self.liger
        )


def take_turn(setup: Setup, workload: Workload, rows: list[Row], save_interval: int = 0) -> Run:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_rows(path := scratch / "rows.jsonl", rows)
        if setup.program == "Trainer":
            flags = [f"--model={workload.model}", f"--task={workload.task}", f"--train={path}"]
            flags += [f"--batch={workload.batch}", f"--max-seq-len={workload.max_seq_len}"]
            flags += ["--in-order", "--lr=5e-5", f"--save-steps={save_interval}"]
            flags += ["--compile"] * setup.compiled + ["--gpu"] * setup.gpu
            flags += ["--liger"] * setup.liger
            return run_trainer(scratch / "result.json", setup.workers, flags)
        settings: dict[str, Any] = {
            "task": workload.task,
            "model.pretrained_model_name": workload.model,
            "max_seq_len": workload.max_seq_len,
            "train_loader.path": path,
            "train_loader.shuffle": "false",
            "token_cache": scratch / "tokens",
            "global_train_batch_size": workload.batch,
            "max_duration": "1ep",
            "save_interval": f"{save_interval}ba" if save_interval else "never",
            "console_log_interval": "1ba",
        }
        if setup.gpu:
            settings |= {"device": "gpu", "precision": "amp_bf16"}
        return run_lockstep(scratch / "run", setup.workers, settings, RECIPE, setup.threads)
