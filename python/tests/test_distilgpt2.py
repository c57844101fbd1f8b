"""The manual's example on a real model, which is downloaded."""

import os
import re
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest

ROOT = Path(__file__).parents[2]


def test_each_planted_fault_is_located(tmp_path, monkeypatch):
    try:
        for name in "config.json", "model.safetensors", "tokenizer.json":
            huggingface_hub.hf_hub_download("distilbert/distilgpt2", name)
    except OSError as error:
        pytest.skip(f"distilgpt2 cannot be downloaded: {error}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    Path("examples").symlink_to(ROOT / "examples")
    (block,) = re.findall(
        r"```sh network\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL
    )
    example, command = (
        subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
        for line in block.splitlines()
    )
    assert example.returncode == 0, example.stdout + example.stderr
    assert command.returncode == 1
    assert "the fault enters at h.3.mlp," in command.stdout
