"""Judges real quantisations of a Llama model against the original, sound and damaged.

    python python/benchmarks/quantised.py MODEL_FOLDER WORK_FOLDER [SCHEME...]

A scheme is a type of `llama-quantize`, which must be on the path, or one of the writers of the
readers' fixtures. It needs what those need, and the `gguf` package. It keeps the files that it makes.
"""

import json
import runpy
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from safetensors.torch import load_file

import tensorcmp

FIXTURES = Path(__file__).parents[2] / "crates/tensorcmp-io/tests/fixtures/checkpoints"
MAKER = runpy.run_path(str(FIXTURES / "make_fixtures.py"))
RANDOM = np.random.default_rng(0)
#: For each kind of fault.
TRIALS = 40

Tensors = dict[str, torch.Tensor]


def write_gguf(model: Path, weights: Tensors, path: Path) -> None:
    """With just what `llama-quantize` reads."""
    config, writer = json.loads((model / "config.json").read_text()), gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers := config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, weight in weights.items():
        own = names.get_name(name, try_suffixes=[".weight"])
        if weight.ndim == 1:
            writer.add_tensor(own, weight.float().numpy())
        else:
            codes = weight.bfloat16().view(torch.uint8).numpy()
            writer.add_tensor(own, codes, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def damaged(weight: torch.Tensor) -> Iterator[tuple[str, torch.Tensor, tuple[int, int] | None]]:
    """Each fault's name, the weight with it, and where its 64 elements start."""
    row, other = map(int, RANDOM.choice(len(weight), 2, replace=False))
    start = 64 * int(RANDOM.integers(weight.shape[1] // 64))
    for name, new in (("replaced", weight[other, start : start + 64]), ("zeroed", 0)):
        copy = weight.clone()
        copy[row, start : start + 64] = new
        yield name, copy, (row, start)
    copy = weight.clone()
    copy[[row, other]] = weight[[other, row]]
    yield "swapped", copy, None
    yield "scaled", (1.1 * weight.float()).to(weight.dtype), None


def caught(weights: Tensors, judge: Callable[[torch.Tensor, torch.Tensor], Any]) -> str:
    """`judge` quantises a damaged weight, and compares it with the sound one."""
    counts: dict[str, int] = {}
    for name in RANDOM.choice(list(weights), TRIALS):
        # A band of rows keeps it quick.
        weight = weights[name][:192]
        for fault, copy, place in damaged(weight):
            (tensor,) = judge(copy, weight).tensors
            row, column = tensor.worst[0].index if tensor.worst else (-1, 0)
            is_found = tensor.verdict == "fail" and place in (None, (row, column // 64 * 64))
            counts[fault] = counts.get(fault, 0) + is_found
    return ", ".join(f"{fault} {count}" for fault, count in counts.items())


def show(scheme: str, actual: Path, expected: Path, faults: str) -> None:
    tensors = [own for own in tensorcmp.compare(actual, expected).tensors if own.actual_format]
    failed = [own.name for own in tensors if own.verdict != "pass"]
    margin = max(own.criteria[0].margin or 0 for own in tensors)
    print(f"| {scheme} | {len(tensors)} | {len(failed)} | {margin:.2f} | {faults} |", *failed[:3])


def in_gguf(scheme: str, model: Path, weights: Tensors, work: Path) -> None:
    if not (original := work / "bf16.gguf").exists():
        write_gguf(model, weights, original)

    def quantise(source: Path, path: Path) -> None:
        subprocess.run(
            ["llama-quantize", source, path, scheme, "1"], check=True, capture_output=True
        )

    def judge(copy: torch.Tensor, weight: torch.Tensor) -> Any:
        write_gguf(model, {"model.layers.5.mlp.down_proj.weight": copy}, work / "one.gguf")
        quantise(work / "one.gguf", work / "damaged.gguf")
        return tensorcmp.compare(work / "damaged.gguf", weight)

    if not (path := work / f"{scheme}.gguf").exists():
        quantise(original, path)
    show(scheme, path, original, caught({k: w for k, w in weights.items() if w.ndim == 2}, judge))


def in_safetensors(scheme: str, model: Path, weights: Tensors, work: Path) -> None:
    write, save = MAKER["WRITERS"][scheme], MAKER["save"]
    layers = {name: weight for name, weight in weights.items() if name.endswith("proj.weight")}

    def judge(copy: torch.Tensor, weight: torch.Tensor) -> Any:
        config, parts, _ = write(copy)
        save(work / "damaged", config, {f"layer.{key}": part for key, part in parts.items()})
        return tensorcmp.compare(work / "damaged", {"layer.weight": weight})

    if not (work / scheme).exists():
        tensors = {name: weight for name, weight in weights.items() if name not in layers}
        for name, weight in layers.items():
            config, parts, _ = write(weight)
            tensors |= {name.removesuffix("weight") + key: part for key, part in parts.items()}
        save(work / scheme, config, tensors)
    show(scheme, work / scheme, model, caught(layers, judge))


def main() -> None:
    model, work = map(Path, sys.argv[1:3])
    weights = load_file(model / "model.safetensors")
    work.mkdir(exist_ok=True)
    print(f"| Scheme | Tensors | False alarms | Largest margin | Faults found, of {TRIALS} |")
    # gpt-oss's scheme is for experts, which a Llama has none of.
    for scheme in sys.argv[3:] or ["Q8_0", "Q4_K_M", *MAKER["WRITERS"].keys() - {"mxfp4"}]:
        (in_safetensors if scheme in MAKER["WRITERS"] else in_gguf)(scheme, model, weights, work)


if __name__ == "__main__":
    with torch.no_grad():
        main()
