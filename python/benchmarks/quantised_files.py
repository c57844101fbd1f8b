"""Writers of quantised checkpoints, in each format's layout but with simple quantisers."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import torch
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]
Saver = Callable[[Tensors, Path], None]
WIDTH = 4096
# GPTQ moves each weight before it rounds it, so many codes are not the nearest.
COMPENSATION = 0.2


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_saver(kind: str) -> Saver:
    def write(tensors: Tensors, path: Path) -> None:
        dtype, writer = gguf.GGMLQuantizationType[kind], gguf.GGUFWriter(path, "llama")
        for name, tensor in tensors.items():
            writer.add_tensor(name, gguf.quantize(tensor.float().numpy(), dtype), raw_dtype=dtype)
        finish(writer)

    return write


def save_q4_k(tensors: Tensors, path: Path) -> None:
    """The `gguf` package cannot make this format, so these are simply rounded to nearest."""
    writer = gguf.GGUFWriter(path, "llama")
    for name, tensor in tensors.items():
        groups = tensor.float().view(-1, 8, 32)
        depths = (-groups.amin(2)).clamp(min=0)
        wanted = torch.stack([(groups.amax(2) + depths) / 15, depths], 1)
        factors = (wanted.amax(2, keepdim=True) / 63).half()
        small = (wanted / factors).ceil().clamp(1, 63)
        scales, depths = (small * factors)[..., None].unbind(1)
        codes = ((groups + depths) / scales).round().clamp(0, 15).byte()
        first, last = small.byte().chunk(2, 2)
        parts = [factors.view(torch.uint8), first | last >> 4 << 6]
        parts += [last[:, 0] & 15 | last[:, 1] << 4, codes[:, ::2] | codes[:, 1::2] << 4]
        blocks = torch.cat([part.flatten(1) for part in parts], 1).view(len(tensor), -1)
        writer.add_tensor(name, blocks.numpy(), raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    finish(writer)


def int4(tensor: torch.Tensor, noise: float = 0) -> tuple[torch.Tensor, Tensors]:
    """In groups of 128, with the other parts as GPTQ and AWQ store them. `noise` is in steps."""
    groups = tensor.float().view(len(tensor), -1, 128)
    scales = (groups.abs().amax(2) / 7).half()
    units = groups / scales[..., None] + noise * torch.randn_like(groups)
    codes = (units.round() + 8).clamp(0, 15).to(torch.uint8).flatten(1)
    zeros = torch.full((WIDTH // 128, len(tensor) // 2), 0x88, dtype=torch.uint8)
    return codes, {"scales": scales.T, "qzeros": zeros.view(torch.int32)}


def nibbles(codes: torch.Tensor) -> torch.Tensor:
    return (codes[..., ::2] | codes[..., 1::2] << 4).contiguous()


def as_gptq(tensor: torch.Tensor) -> Tensors:
    codes, parts = int4(tensor, COMPENSATION)
    return {"qweight": nibbles(codes).view(torch.int32).T, **parts}


def as_reordered_gptq(tensor: torch.Tensor) -> Tensors:
    order = torch.randperm(WIDTH)
    codes, parts = int4(tensor[:, order], COMPENSATION)
    words = nibbles(codes[:, order.argsort()]).view(torch.int32)
    return {"qweight": words.T, "g_idx": (order.argsort() // 128).int(), **parts}


def as_awq(tensor: torch.Tensor) -> Tensors:
    codes, parts = int4(tensor)
    evens_first = codes.T.reshape(WIDTH, -1, 4, 2).mT.flatten(1)
    return {"qweight": nibbles(evens_first).view(torch.int32), **parts}


def as_packed_int4(tensor: torch.Tensor) -> Tensors:
    codes, parts = int4(tensor, COMPENSATION)
    return {
        "weight_packed": nibbles(codes).view(torch.int32),
        "weight_scale": parts["scales"].T,
        "weight_shape": torch.tensor(tensor.shape),
    }


def nearest(values: torch.Tensor, levels: torch.Tensor) -> torch.Tensor:
    return torch.bucketize(values, (levels[1:] + levels[:-1]) / 2).byte()


def as_nf4(tensor: torch.Tensor, is_nested: bool = False) -> Tensors:
    """The levels are quantiles of a normal distribution, much as nf4's are."""
    levels = torch.special.ndtri(torch.linspace(0.03, 0.97, 16))
    levels, blocks = levels / levels[-1], tensor.float().view(-1, 64)
    largest = blocks.abs().amax(1)
    codes = nearest(blocks / largest[:, None], levels).view(-1, 2).flip(1)
    parts = {"absmax": largest, "quant_map": levels}
    state: dict[str, Any] = {"shape": tensor.shape, "blocksize": 64}
    if is_nested:
        rest, fine = (largest - largest.mean()).view(-1, 256), torch.linspace(-1, 1, 256)
        most = rest.abs().amax(1)
        parts["absmax"] = nearest(rest / most[:, None], fine).flatten()
        parts |= {"nested_absmax": most, "nested_quant_map": fine}
        state |= {"nested_blocksize": 256, "nested_offset": largest.mean().item()}
    text = bytearray(json.dumps(state).encode())
    parts["quant_state.bitsandbytes__nf4"] = torch.frombuffer(text, dtype=torch.uint8)
    return {"weight": nibbles(codes), **{f"weight.{key}": part for key, part in parts.items()}}


def fp4(units: torch.Tensor) -> torch.Tensor:
    sizes = nearest(units.abs(), torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]))
    return nibbles(sizes | (units < 0).byte() << 3)


def as_gpt_oss(tensor: torch.Tensor) -> Tensors:
    blocks = tensor.float().view(1, len(tensor), -1, 32)
    exponents = blocks.abs().amax(3).log2().floor() - 2
    codes = fp4(blocks / exponents.exp2()[..., None])
    return {"weight_blocks": codes, "weight_scales": (exponents + 127).byte()}


def save_experts(tensors: Tensors, path: Path) -> None:
    """transformers has the transposes of gpt-oss's matrices."""
    save_file({name: tensor.T[None].contiguous() for name, tensor in tensors.items()}, path)


def as_nvfp4(tensor: torch.Tensor) -> Tensors:
    blocks = tensor.float().view(len(tensor), -1, 16)
    factor = 6 * 448 / blocks.abs().max()
    scales = (blocks.abs().amax(2) * factor / 6).to(torch.float8_e4m3fn)
    return {
        "weight_packed": fp4((blocks * factor / scales.float()[..., None]).flatten(1)),
        "weight_scale": scales,
        "weight_global_scale": factor[None],
    }


def as_fp8(tensor: torch.Tensor) -> Tensors:
    blocks = tensor.float().view(-1, 128, WIDTH // 128, 128)
    scales = blocks.abs().amax((1, 3), keepdim=True) / 448
    codes = (blocks / scales).to(torch.float8_e4m3fn).view(tensor.shape)
    return {"weight": codes, "weight_scale_inv": scales[:, 0, :, 0]}


def folder_saver(quantise: Callable[[torch.Tensor], Tensors], **scheme: Any) -> Saver:
    def write(tensors: Tensors, path: Path) -> None:
        parts = {
            name.removesuffix("weight") + key: part.contiguous()
            for name, tensor in tensors.items()
            for key, part in quantise(tensor).items()
        }
        path.mkdir()
        (path / "config.json").write_text(json.dumps({"quantization_config": scheme}))
        save_file(parts, path / "model.safetensors")

    return write


GPTQ = {"quant_method": "gptq", "format": "gptq_v2", "group_size": 128}
NVFP4 = {
    "quant_method": "compressed-tensors",
    "format": "nvfp4-pack-quantized",
    "config_groups": {"all": {"weights": {"num_bits": 4, "group_size": 16}}},
}
PACKED = {
    "quant_method": "compressed-tensors",
    "format": "pack-quantized",
    "config_groups": {"all": {"weights": {"num_bits": 4, "group_size": 128}}},
}
SAVERS = {
    "Q8_0": gguf_saver("Q8_0"),
    "Q4_0": gguf_saver("Q4_0"),
    "Q4_K": save_q4_k,
    "MXFP4": gguf_saver("MXFP4"),
    "fp8": folder_saver(as_fp8, quant_method="fp8", weight_block_size=[128, 128]),
    "GPTQ": folder_saver(as_gptq, **GPTQ),
    "GPTQ-reordered": folder_saver(as_reordered_gptq, **GPTQ),
    "AWQ": folder_saver(as_awq, quant_method="awq", group_size=128),
    "int4": folder_saver(as_packed_int4, **PACKED),
    "nf4": folder_saver(as_nf4, quant_method="bitsandbytes"),
    "nf4-nested": folder_saver(partial(as_nf4, is_nested=True), quant_method="bitsandbytes"),
    "NVFP4": folder_saver(as_nvfp4, **NVFP4),
    "gpt-oss": folder_saver(as_gpt_oss, quant_method="mxfp4"),
}
ORIGINAL_SAVERS = {"gpt-oss": save_experts}
