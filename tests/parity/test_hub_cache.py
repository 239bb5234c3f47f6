"""Lockstep and huggingface_hub each read, offline, a cache that the other wrote."""

import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir

MODEL = "google-bert/bert-base-uncased"
FILES = ["config.json", "tokenizer_config.json", "vocab.txt"]


@pytest.fixture
def fetch(build_dir):
    def run(cache, offline):
        result = subprocess.run(
            [build_dir / "tests" / "bin" / "hub_fetch", MODEL, "main", *FILES],
            env=os.environ | {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": str(int(offline))},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        commit, *paths = result.stdout.splitlines()
        return commit, [Path(path) for path in paths]

    return run


def test_python_reads_our_cache(fetch, hub_folder, tmp_path):
    reference = hub_folder(MODEL)
    commit, _ = fetch(tmp_path, offline=False)

    assert commit == reference.name
    for name in FILES:
        path = Path(hf_hub_download(MODEL, name, cache_dir=tmp_path, local_files_only=True))
        assert path.read_bytes() == (reference / name).read_bytes()
        assert path.readlink() == (reference / name).readlink()
    scan = scan_cache_dir(tmp_path)
    assert scan.warnings == []
    assert [(repo.repo_id, list(repo.refs)) for repo in scan.repos] == [(MODEL, ["main"])]


def test_we_read_pythons_cache(fetch, hub_folder):
    snapshot = hub_folder(MODEL)
    commit, paths = fetch(snapshot.parents[2], offline=True)

    assert commit == snapshot.name
    assert paths == [snapshot / name for name in FILES]
