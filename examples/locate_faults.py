"""Plants faults in one block of distilgpt2 and has tensorcmp find where each enters.

It needs torch and transformers, and downloads the model. Run it with a folder as its argument to
keep the captures. The exit code is 1 if a fault is missed or misplaced, or a sound run is flagged.
"""

import copy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer  # type: ignore[import-not-found, unused-ignore]

import tensorcmp

MODEL = "distilbert/distilgpt2"
TEXT = (
    "The harbour was quiet that morning, and the ferry left ten minutes early. Nobody on the quay "
    "could say why, although the keeper of the lighthouse later claimed that he had seen a storm "
    "gathering far out over the water."
)


def scale(mlp: Any) -> None:
    mlp.c_proj.register_forward_hook(lambda module, arguments, output: output * 1.05)


def drop_bias(mlp: Any) -> None:
    mlp.c_fc.bias.data.zero_()


def sigmoid_for_gelu(mlp: Any) -> None:
    mlp.act = torch.nn.Sigmoid()


def zero_a_token(mlp: Any) -> None:
    token = torch.tensor([20])
    mlp.register_forward_hook(lambda module, arguments, output: output.index_fill(1, token, 0))


# Each with the module at which it must be found.
FAULTS: dict[str, tuple[Callable[[Any], None] | None, str | None]] = {
    "none": (None, None),
    "a 5% scale": (scale, "h.3.mlp.c_proj"),
    "a dropped bias": (drop_bias, "h.3.mlp.c_fc"),
    "a sigmoid for GELU": (sigmoid_for_gelu, "h.3.mlp.act"),
    "one token zeroed": (zero_a_token, "h.3.mlp"),
}


def main(folder: Path) -> bool:
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids

    def load(dtype: torch.dtype, attention: str) -> Any:
        return AutoModel.from_pretrained(MODEL, dtype=dtype, attn_implementation=attention)

    def record(model: Any, name: str) -> Path:
        path = folder / f"{name}.safetensors"
        with torch.no_grad(), tensorcmp.capture(model, path):
            model(tokens, use_cache=False)
        return path

    reference = record(load(torch.float64, "eager"), "f64")
    all_found = True
    print(f"{'type':6}{'fault':20}{'first divergence':18}{'flagged':9}by torch's tolerance")
    for label, dtype in {"f32": torch.float32, "bf16": torch.bfloat16}.items():
        eager, sdpa = record(load(dtype, "eager"), f"{label}-eager"), load(dtype, "sdpa")
        for fault, (plant, place) in FAULTS.items():
            model = copy.deepcopy(sdpa)
            if plant:
                plant(model.h[3].mlp)
            run = record(model, f"{label}-{plant.__name__ if plant else 'sdpa'}")
            ours = tensorcmp.compare(run, reference, baseline=eager)
            torchs = tensorcmp.compare(run, eager, criterion="torch")
            found = ours.first_divergence
            print(f"{label:6}{fault:20}{found or '-':18}{flagged(ours):9}{flagged(torchs)}")
            all_found &= found == place and ours.passed == (place is None)
    return all_found


def flagged(report: tensorcmp.Report) -> str:
    result = report.to_dict()
    return f"{result['summary']['different']}/{len(result['tensors'])}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        folder.mkdir(parents=True, exist_ok=True)
        sys.exit(0 if main(folder) else 1)
