"""Copies distilgpt2 into four other formats with their real writers, and compares each with it.

    pip install gguf onnx onnxscript torch transformers
    python examples/formats.py

It downloads 350 MB, and writes 1.1 GB to a temporary folder.
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM

# The original also stores each block's causal mask, which is no longer a weight.
MASKS = ["--ignore", "*.attn.bias"]


def save_onnx(model: Any, path: Path) -> None:
    model.config.use_cache = False
    tokens = torch.zeros(1, 8, dtype=torch.long)
    # The optimiser would fold some weights into constants with other names.
    torch.onnx.export(model.transformer, (tokens,), path, optimize=False, verbose=False)


def save_gguf(model: Any, path: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, model.config.n_layer)
    writer = gguf.GGUFWriter(path, "gpt2")
    for name, tensor in model.transformer.state_dict().items():
        array = (tensor.t() if ".c_" in name else tensor).contiguous().numpy()
        kind = gguf.GGMLQuantizationType["Q8_0" if array.ndim == 2 else "F32"]
        new_name = names.get_name(f"transformer.{name}", try_suffixes=(".weight", ".bias"))
        writer.add_tensor(new_name, gguf.quantize(array, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def compare(folder: Path, *arguments: str) -> bool:
    print("\n$ tensorcmp", shlex.join(arguments), flush=True)
    command = [sys.executable, "-m", "tensorcmp", *arguments]
    return subprocess.run(command, cwd=folder, check=False).returncode == 0


def main(folder: Path) -> bool:
    original = snapshot_download(
        "distilbert/distilgpt2", allow_patterns=["*.json", "*.safetensors"]
    )
    (folder / "distilgpt2").symlink_to(original)
    model = AutoModelForCausalLM.from_pretrained(original).eval()
    torch.save(model.state_dict(), folder / "model.pt")
    model.save_pretrained(folder / "sharded", max_shard_size="100MB")
    save_onnx(model, folder / "model.onnx")
    save_gguf(model, folder / "model.gguf")

    print("\nWith no options, the hints say what the two layouts do not share.")
    fails_at_first = not compare(folder, "model.pt", "distilgpt2")
    verdicts = [
        compare(folder, "model.pt", "distilgpt2", *MASKS, "--ignore", "lm_head.weight"),
        compare(folder, "sharded", "distilgpt2", *MASKS),
        compare(folder, "model.onnx", "distilgpt2", *MASKS, "--rename", "^=transformer."),
        compare(folder, "model.gguf", "distilgpt2"),
    ]
    return fails_at_first and all(verdicts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if main(Path(temporary)) else 1)
