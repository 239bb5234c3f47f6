"""`lockstep run` beside torchrun, with Python programs, and lockstep-worker under torchrun."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from torch.distributed.run import get_args_parser
from transformers import AutoConfig, AutoModel

ROOT = Path(__file__).resolve().parents[2]
DDP = ROOT / "tests" / "parity" / "scripts" / "ddp.py"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
JOB = """
model: {pretrained_model_name: bert}
max_seq_len: 40
train_loader: {path: train.tsv, text_columns: [first, second], label_column: kind}
global_train_batch_size: 8
max_duration: 5ep
optimizer: {name: adamw, lr: 1e-3}
"""


@pytest.fixture
def launchers(build_dir, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests" / "fixtures" / "training", tmp_path, dirs_exist_ok=True)
    (tmp_path / "job.yaml").write_text(JOB)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHON_EXEC", sys.executable)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ours = [build_dir / "bin" / "lockstep", "run", "--standalone", "--local-addr=127.0.0.1"]
    return {"ours": ours, "torchrun": TORCHRUN}


def launch(command, *arguments, status=0):
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def losses(run):
    rows = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [row["train/loss"] for row in rows]


def test_every_flag_of_torchrun_is_honoured_or_refused_by_name(launchers):
    for action in get_args_parser()._actions:
        for flag in action.option_strings:
            value = [] if action.nargs == 0 else ["1"]
            done = subprocess.run(
                [*launchers["ours"], flag, *value, "--help"], capture_output=True, text=True
            )
            refusal = f"{flag.replace('_', '-')} is not supported"
            assert done.returncode == 0 or refusal in done.stderr, done.stderr


def test_environment_and_logs_are_those_of_torchrun(launchers):
    flags = ["--nproc_per_node=2", "--max-restarts=1", "--role=coach", "-t", "1", "-r", "1:2"]
    seen = {}
    for name, command in launchers.items():
        program = [
            "--no-python",
            "sh",
            "-c",
            f"env -0 > {name}.env$RANK; echo out $0",
            "${local_rank}",
        ]
        done = launch(command, *flags, f"--log-dir={name}", *program)
        [run] = Path(name).iterdir()
        files = {str(it.relative_to(run)): it.read_text() for it in run.rglob("*.log")}
        pairs = Path(f"{name}.env1").read_text().strip("\0").split("\0")
        variables = dict(pair.split("=", 1) for pair in pairs)
        assert variables["TORCHELASTIC_ERROR_FILE"].endswith(f"{run}/attempt_0/1/error.json")
        seen[name] = files, sorted(done.stdout.splitlines()), variables

    assert seen["ours"][:2] == seen["torchrun"][:2]
    ours, theirs = seen["ours"][2], seen["torchrun"][2]
    added = {name for name in theirs if os.environ.get(name) != theirs[name]}
    own = {
        "MASTER_PORT",
        *(f"TORCHELASTIC_{it}" for it in ("RUN_ID", "ERROR_FILE", "USE_AGENT_STORE")),
    }
    contract = {name for name in added if not name.startswith(("KMP_", "TORCHINDUCTOR_"))}
    assert len(contract) > 15
    assert {name for name in contract if ours.get(name) != theirs[name]} == own


def test_a_ddp_script_gives_the_same_losses_and_its_failure_is_named(launchers):
    launch(launchers["torchrun"], "--nproc-per-node=2", DDP, "torchrun.json")
    flags = ["--nproc-per-node=2", "--max-restarts=1"]
    done = launch(launchers["ours"], *flags, DDP, "ours.json", "--fail-once")
    assert Path("ours.json").read_text() == Path("torchrun.json").read_text()
    [error] = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert error.startswith("error: rank 1 (") and error.endswith("ValueError: a bad batch")


def test_a_trainer_script_gives_the_same_losses(launchers):
    rows = (ROOT / "examples" / "demo" / "train.tsv").read_text().splitlines()[1:97]
    cells = [row.split("\t") for row in rows]
    lines = [f"{text}\t{int(label == 'defect')}\n" for text, label in cells]
    Path("rows.tsv").write_text("sentence\tlabel\n" + "".join(lines))
    config = AutoConfig.from_pretrained("bert", max_position_embeddings=128, num_labels=2)
    AutoModel.from_config(config).save_pretrained("bert")
    results = []
    for name, command in launchers.items():
        script = [ROOT / "benchmarks" / "peer.py", "--model=bert", "--train=rows.tsv"]
        launch(command, "--nproc-per-node=2", *script, f"--output={name}.json")
        results.append(json.loads(Path(f"{name}.json").read_text()))
    assert len(results[0]["step_seconds"]) == 3
    assert results[0]["loss"] == results[1]["loss"]


def test_the_worker_under_torchrun_restarts_whichever_rank_is_late(launchers, build_dir):
    worker = build_dir / "bin" / "lockstep-worker"
    launch([worker, "job.yaml", "save_folder=expected"])
    # Two attempts lose a rank once the ranks have met, and each later one has a rank that is late.
    Path("flaky").write_text(f"""
        attempt=$TORCHELASTIC_RESTART_COUNT
        ((attempt == RANK + 1)) && sleep 2
        ((attempt == 2 || RANK == 1)) && exec {worker} "$@"
        {worker} "$@" > log-$attempt 2>&1 &
        until grep -q '^step' log-$attempt; do sleep 0.002; done
        kill -9 $!; exit 1
    """)
    flags = ["--nproc-per-node=2", "--max-restarts=2", "--no-python", "bash", "flaky", "job.yaml"]
    launch(launchers["torchrun"], *flags, "save_folder=run", "save_interval=1ba")
    assert Path("log-1").exists()
    assert losses("run") == pytest.approx(losses("expected"), abs=1e-4, rel=1e-4)


def test_torchrun_reads_the_workers_error_file(launchers, build_dir):
    program = ["--no-python", build_dir / "bin" / "lockstep-worker", "job.yaml", "sed=1"]
    done = launch(launchers["torchrun"], "--nproc-per-node=2", *program, status=1)
    assert "traceback : argument 'sed=1': unknown key 'sed'" in done.stderr
