"""Small files for the manual's examples, each from its format's real writer."""

import json
import shutil
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from safetensors.numpy import save_file
from safetensors.torch import load_file

ROOT = Path(__file__).parents[2]
CHECKPOINTS = ROOT / "crates/tensorcmp-io/tests/fixtures/checkpoints"


def make_all():
    """Those that an example compares agree."""
    values = np.arange(1, 2 * 35 * 7 * 7 + 1, dtype=np.float32).reshape(2, 35, 7, 7) % 251
    for name in ("actual", "expected", "ref"):
        np.save(name, values)
    blocked = np.pad(values, [(0, 0), (0, 13), (0, 0), (0, 0)]).reshape(2, 3, 16, 7, 7)
    blocked.transpose(0, 1, 3, 4, 2).astype(ml_dtypes.bfloat16).tofile("dst.bin")
    for name in ("actual", "expected", "fused", "eager", "f64", "model"):
        save_file({"x": values}, f"{name}.safetensors")
    save_file({"model.x": values, "h.0.attn.bias": values}, "port.safetensors")
    Path("examples").symlink_to(ROOT / "examples")
    make_gpt2()
    make_llama()


def weights(shapes):
    random = np.random.default_rng(0)
    return {f"{name}.weight": random.normal(size=x).astype("f4") for name, x in shapes.items()}


def save_folder(folder, tensors):
    Path(folder).mkdir(parents=True)
    Path(folder, "config.json").write_text("{}")
    save_file(tensors, f"{folder}/model.safetensors")


def save_gguf(path, architecture, tensors, kind):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], 1)
    writer, kind = gguf.GGUFWriter(path, architecture), gguf.GGMLQuantizationType[kind]
    for name, x in tensors.items():
        own = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(own, gguf.quantize(x, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def make_gpt2():
    tensors = weights({"transformer.wte": (40, 32), "transformer.wpe": (16, 32)})
    mask = {"transformer.h.0.attn.bias": np.tri(16, dtype="f4")}
    for folder in ("distilgpt2", "hf-model", "shared/ported", "shared/original"):
        save_folder(folder, tensors | mask)
    save_gguf("model.gguf", "gpt2", tensors, "Q8_0")

    state = {name: torch.from_numpy(x) for name, x in tensors.items()}
    torch.save(state | {"lm_head.weight": state["transformer.wte.weight"]}, "model.pt")

    shards = {name: f"model-{k:05}-of-00002.safetensors" for k, name in enumerate(tensors, 1)}
    Path("sharded").mkdir()
    Path("sharded/model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for name, shard in shards.items():
        save_file({name: tensors[name]}, f"sharded/{shard}")

    inner = [numpy_helper.from_array(x, k.removeprefix("transformer.")) for k, x in tensors.items()]
    onnx.save(helper.make_model(helper.make_graph([], "gpt2", [], [], inner)), "model.onnx")


def make_llama():
    tensors = weights({"model.embed_tokens": (40, 64), "model.layers.0.mlp.up_proj": (96, 64)})
    save_folder("SmolLM2-135M-Instruct", tensors)
    for kind in ("Q8_0", "BF16"):
        save_gguf(f"smollm2-{kind}.gguf", "llama", tensors, kind)
    shutil.copytree(CHECKPOINTS / "gptq_int4", "model-GPTQ")
    original = load_file(CHECKPOINTS / "original.safetensors")["layer.weight"]
    save_folder("model-original", {"layer.weight": original.float().numpy()})
