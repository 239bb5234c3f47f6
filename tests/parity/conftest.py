"""What the comparisons with Python need from outside: the build, public data and hub models."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

ROOT = Path(__file__).resolve().parents[2]
SMALL_FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "chat_template.jinja",
]


def pytest_collection_modifyitems(items):
    for item in items:
        if {"hub_folder", "shared_data", "in_transformers_4"} & set(item.fixturenames):
            item.add_marker("online")


@pytest.fixture(autouse=True)
def own_token_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("LOCKSTEP_SECRET", "the secret of the tests")


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("LOCKSTEP_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "sst2").is_dir():
        pytest.skip(f"no GLUE data in {folder}: set LOCKSTEP_DATA to a folder with sst2/ and rte/")
    return folder


@pytest.fixture(scope="session")
def hub_folder():
    def download(repo_id, weights=False):
        files = SMALL_FILES + (["model.safetensors"] if weights else [])
        try:
            folder = Path(snapshot_download(repo_id, allow_patterns=files))
        except Exception as error:
            pytest.skip(f"the hub did not answer for {repo_id}: {error}")
        if weights and not (folder / "model.safetensors").exists():
            pytest.skip(f"the hub did not answer for the weights of {repo_id}")
        return folder

    return download


@pytest.fixture(scope="session")
def in_transformers_4():
    """Evaluates a saved model there, on a config's rows."""
    script = ROOT / "tests/parity/scripts/score_models.py"
    command = [ROOT / "scripts/with-env", "transformers4", "python", script]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def evaluate(folder, config):
            print(json.dumps(config | {"load_path": str(folder)}), file=peer.stdin, flush=True)
            return json.loads(next(line for line in peer.stdout if line.startswith('{"eval/')))

        yield evaluate


@pytest.fixture
def in_language_fixtures(monkeypatch):
    monkeypatch.chdir(ROOT / "tests" / "fixtures" / "language")


@pytest.fixture
def lockstep(build_dir, tmp_path):
    def train(config, *arguments, name="run"):
        """Returns the run folder and its rows of metrics."""
        path = tmp_path / f"{name}.yaml"
        path.write_text(json.dumps(config | {"save_folder": str(tmp_path / name)}))
        subprocess.run([build_dir / "bin" / "lockstep", "train", path, *arguments], check=True)
        lines = (tmp_path / name / "metrics.jsonl").read_text().splitlines()
        return tmp_path / name, [json.loads(line) for line in lines]

    return train


@pytest.fixture
def probe(build_dir, tmp_path):
    def run(folder, **request):
        """Returns the rows, and the folder of the written files."""
        command = [build_dir / "tests/bin/prompts_probe", folder, tmp_path / "written"]
        output = subprocess.check_output(command, input=json.dumps(request), text=True)
        return json.loads(output), tmp_path / "written"

    return run
