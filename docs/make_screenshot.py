"""Writes report.png: a transformer in which one matmul skips its last, partial tile.

Needs tensorcmp, torch, Pillow and Chromium. The page looks best with Inter and JetBrains Mono.
"""

import contextlib
import copy
import io
import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image
from torch import nn

import tensorcmp

DOCS = Path(__file__).parent
sys.path.append(str(DOCS.parent / "python/tests"))
from browser import Browser

TOKENS, WIDTH, HEADS, LAYERS, TILE = 216, 360, 6, 6, (32, 64)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attn_norm, self.mlp_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.qkv, self.attn_out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp_up, self.mlp_down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.attn_norm(x)).view(TOKENS, 3, HEADS, -1).permute(1, 2, 0, 3)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v)
        x = x + self.attn_out(mixed.transpose(0, 1).reshape(TOKENS, WIDTH))
        return x + self.mlp_down(nn.functional.gelu(self.mlp_up(self.mlp_norm(x))))


def skip_corner_tile(module: nn.Module, inputs: object, output: torch.Tensor) -> None:
    output[TOKENS // TILE[0] * TILE[0] :, WIDTH // TILE[1] * TILE[1] :] = 0


def faulty_run(folder: Path) -> tensorcmp.Report:
    torch.manual_seed(0)
    layers = nn.Sequential(*(Block() for _ in range(LAYERS)))
    reference = nn.ModuleDict({"layers": layers}).double()
    port = copy.deepcopy(reference).float()
    port.layers[3].mlp_down.register_forward_hook(skip_corner_tile)
    tokens = torch.randn(TOKENS, WIDTH)
    for model, x, name in [(port, tokens, "actual"), (reference, tokens.double(), "expected")]:
        with torch.no_grad(), tensorcmp.capture(model, folder / f"{name}.safetensors"):
            model.layers(x)
    with contextlib.chdir(folder):
        return tensorcmp.compare("actual.safetensors", "expected.safetensors")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Browser() as browser:
        page = Path(folder, "report.html")
        page.write_text(faulty_run(Path(folder)).to_html(), encoding="utf-8")
        browser.open(page, width=1160, height=1400, scale=1.5)
        # The table would fill the window, and push the pictures down.
        browser.evaluate("document.querySelector('.scroller').style.maxHeight = '245px'")
        browser.point_at(".heat-map .equal", 0.91, 0.91)
        image = Image.open(io.BytesIO(browser.screenshot("main"))).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE).save(
        DOCS / "report.png", optimize=True
    )


if __name__ == "__main__":
    main()
