"""Quantised tensors, logits and top-k from each framework, in memory and on Dask."""

import dask
import dask.array as da
import gguf
import ml_dtypes
import numpy as np
import pytest
import torch

import tensorcmp
from tensorcmp import Tensor

RANDOM = np.random.default_rng(0)
INPUT = RANDOM.standard_normal((256, 512)).astype(ml_dtypes.bfloat16)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def mxfp4(values):
    """As the OCP's specification has it: the codes, and the exponents of the scales."""
    blocks = values.astype(np.float32).reshape(len(values), -1, 32)
    exponents = np.floor(np.log2(np.abs(blocks).max(-1))) - 2
    codes = (blocks / np.exp2(exponents)[..., None]).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
    return codes.reshape(values.shape), (exponents + 127).astype(np.uint8)


def packed(codes, first=0):
    nibbles = codes.view(np.uint8)
    pairs = nibbles[:, first::2] | nibbles[:, 1 - first :: 2] << 4
    return torch.from_numpy(pairs).view(torch.float4_e2m1fn_x2)


def swizzled(scales):
    rows, columns = scales.shape
    padded = np.pad(scales, [(0, -rows % 128), (0, -columns % 4)])
    return padded.reshape(-1, 4, 32, padded.shape[1] // 4, 4).transpose(0, 3, 2, 1, 4).ravel()


def finding(actual, expected=INPUT):
    report = tensorcmp.compare(actual, expected)
    assert report.passed == tensorcmp.allclose(actual, expected)
    return None if report.passed else report.tensors[0].findings[0].code


def test_a_kernels_mxfp4_passes_against_its_input_and_its_faults_are_named():
    codes, scales = mxfp4(INPUT)
    exponents = torch.from_numpy(scales).view(torch.float8_e8m0fnu)
    sound = Tensor.quantized(packed(codes), exponents)
    assert (repr(sound), sound.dtype, sound.shape) == (
        "Tensor(MXFP4 [256, 512])",
        "f32",
        INPUT.shape,
    )
    tensorcmp.assert_close(sound, INPUT, strict=True)
    assert finding(Tensor.quantized(codes, swizzled(scales), swizzled=True)) is None
    assert finding(Tensor.quantized(packed(codes, first=1), scales)) == "swapped_nibbles"
    assert finding(Tensor.quantized(codes, swizzled(scales).reshape(256, 16))) == "swizzled_scales"
    assert finding(Tensor.quantized(codes, scales + 1)) == "exponent_bias"
    assert finding(Tensor.quantized(codes, scales - 1)) == "exponent_bias"


def test_nvfp4_has_a_global_scale():
    blocks = INPUT.astype(np.float32).reshape(256, -1, 16)
    factor = np.abs(blocks).max() / (6 * 448)
    scales = (np.abs(blocks).max(-1) / 6 / factor).astype(ml_dtypes.float8_e4m3fn)
    units = blocks / (scales.astype(np.float32) * factor)[..., None]
    codes = units.clip(-6, 6).astype(ml_dtypes.float4_e2m1fn).reshape(INPUT.shape)
    view = Tensor.quantized(codes, scales, (1, 16), global_scale=torch.tensor([factor]))
    assert tensorcmp.compare(view, INPUT).tensors[0].actual_format == "NVFP4"
    assert finding(view) is None
    assert finding(Tensor.quantized(codes, scales, 16, global_scale=1.3 * factor)) == "scaled"


@pytest.mark.parametrize(
    ("shape", "block"),
    [((), (1, 32)), ((1, 1), None), ((6,), (1, -1)), ((6, 1), None), ((10,), (-1, 1)), ((2, 3), 4)],
)
def test_the_ways_to_give_a_block(shape, block):
    codes = RANDOM.integers(0, 255, (6, 10), np.uint8)
    scales = RANDOM.random(shape).astype(np.float32) if shape else 0.25
    if block == 4:
        block, full = (4, 4), np.kron(scales, np.ones((4, 4), np.float32))[:6, :10]
    else:
        full = np.reshape(scales, (6, 1)) if shape == (6,) else scales
    view = Tensor.quantized(codes, scales, block, zero_points=100)
    tensorcmp.assert_close(view, (codes.astype(np.float32) - 100) * full, criterion="exact")


def test_misuse_is_explained():
    codes, scales = mxfp4(INPUT)
    with pytest.raises(ValueError, match=r"need scales of shape \[256, 16\], not \[16, 256\]"):
        Tensor.quantized(codes, scales.T)
    with pytest.raises(ValueError, match=r"need zero points of shape \[256, 16\], not \[3\]"):
        Tensor.quantized(codes, scales, zero_points=[1, 2, 3])
    with pytest.raises(ValueError, match="must be positive"):
        Tensor.quantized(codes, scales, (1, 0))
    with pytest.raises(ValueError, match="global_scale must be one number"):
        Tensor.quantized(codes, scales, global_scale=np.ones(2))
    with pytest.raises(TypeError, match="scales must be an array"):
        Tensor.quantized(codes, None)


@pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
def test_torchs_quantised_tensors_are_judged_by_their_steps(tmp_path):
    weight = torch.from_numpy(INPUT.astype(np.float32))
    scales, zeros = weight.abs().amax(1).double() / 127, torch.zeros(256, dtype=torch.int64)
    for quantise in (
        lambda x: torch.quantize_per_tensor(x, 0.04, 128, torch.quint8),
        lambda x: torch.quantize_per_channel(x, scales, zeros, 0, torch.qint8),
        lambda x: torch.quantize_per_tensor(x, 0.625, 8, torch.quint4x2),
        lambda x: torch.quantize_per_channel(
            x, 19 * scales.float(), zeros + 7.5, 0, torch.quint4x2
        ),
    ):
        torch.save(sound := quantise(weight), path := tmp_path / "weight.pt")
        for own in (sound, path):
            tensorcmp.assert_close(own, weight)
            tensorcmp.assert_close(own, sound.dequantize(), criterion="exact")
            assert tensorcmp.isclose(own, sound.dequantize()).all()
        assert finding(quantise(weight.roll(1, 0)), weight) == "shifted"


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("has_imatrix", [False, True])
def test_a_gguf_file_may_clip_only_if_it_was_made_with_an_imatrix(tmp_path, has_imatrix, parts):
    original = INPUT.astype(np.float32)
    clipped = original.copy()
    clipped[7, 32:64] = clipped[7, 32:64].clip(-0.5, 0.5)
    kind = gguf.GGMLQuantizationType.Q4_0
    writer = gguf.GGUFWriter(tmp_path / "q.gguf", "llama", split_max_tensors=parts - 1)
    if has_imatrix:
        writer.add_string("quantize.imatrix.file", "imatrix.gguf")
    for name in "ab":
        writer.add_tensor(name, gguf.quantize(clipped, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    report = tensorcmp.compare(min(tmp_path.iterdir()), dict.fromkeys("ab", original))
    assert [report[name].verdict == "pass" for name in "ab"] == [has_imatrix] * 2


def assert_same(report, reference):
    (own,), (other,) = report.tensors, reference.tensors
    assert (own.verdict, own.worst, own.actual_format) == (
        other.verdict,
        other.worst,
        other.actual_format,
    )
    figures, wanted = (
        x.to_dict()["tensors"][0]["criteria"][0]["figures"] for x in (report, reference)
    )
    assert figures == {k: pytest.approx(v, rel=1e-5) for k, v in wanted.items()}


@pytest.mark.parametrize("is_damaged", [False, True])
def test_codes_or_their_original_may_be_on_dask(is_damaged):
    codes, scales = mxfp4(original := INPUT[:200])
    if is_damaged:
        codes[77, 64:128], scales[77, 2:4] = 0, 135
    reference = tensorcmp.compare(Tensor.quantized(codes, scales), original)
    assert reference.passed != is_damaged
    lazy = da.from_array(codes, (90, 200))
    for actual, expected in (
        (Tensor.quantized(codes, scales), da.from_array(original, (70, 300))),
        (Tensor.quantized(lazy, da.from_array(scales, 7)), original),
        (Tensor.quantized(lazy, swizzled(scales), swizzled=True), da.from_array(original, 128)),
    ):
        assert_same(tensorcmp.compare(actual, expected), reference)
    with pytest.raises(ValueError, match="need scales of shape"):
        Tensor.quantized(lazy, scales.T)


@pytest.mark.parametrize(("shape", "block"), [((), None), ((50, 1), None), ((2, 3), (32, 32))])
def test_dask_cuts_chunks_at_whole_blocks(shape, block):
    codes = RANDOM.integers(-100, 100, (50, 70), np.int8)
    scales = np.float32(RANDOM.random(shape) + 1)
    lazy, local = (Tensor.quantized(x, scales, block, 3) for x in (da.from_array(codes, 20), codes))
    tensorcmp.assert_close(lazy, local, criterion="exact")


def test_logits_have_torchs_figures_in_memory_and_on_dask():
    torch.manual_seed(0)
    expected = 3 * torch.randn(2, 9, 5000)
    actual, baseline = (expected + 0.1 * torch.randn_like(expected) for _ in range(2))
    is_token = torch.arange(18).reshape(2, 9) % 9 < 7
    q, p = (x[is_token].double().log_softmax(-1) for x in (actual + 20, expected))
    divergences = (p.exp() * (p - q)).sum(-1)
    operands = {
        "actual": actual + 20,
        "expected": expected,
        "baseline": baseline,
        "where": is_token,
    }
    report = tensorcmp.compare(**operands, criterion="logits")
    figures = report.tensors[0].criteria[0].figures
    assert report.passed
    assert figures["mean_kl"] == pytest.approx(divergences.mean().item(), rel=1e-5)
    assert figures["p99_kl"] == pytest.approx(divergences.quantile(0.99).item(), rel=1e-5)
    assert figures["top1"] == pytest.approx((q.argmax(-1) == p.argmax(-1)).double().mean().item())
    chunked = {key: da.from_array(x.numpy(), (1, 4, 1900)[: x.ndim]) for key, x in operands.items()}
    assert_same(tensorcmp.compare(**chunked, criterion="logits"), report)


def test_a_top_k_may_break_ties_its_own_way():
    scores = torch.randint(0, 6, (50, 64), generator=torch.Generator().manual_seed(0)).bfloat16()
    expected = scores.topk(8)
    indices = 63 - scores.flip(-1).sort(descending=True, stable=True).indices[:, :8].int()
    assert not torch.equal(indices.long(), expected.indices)
    tensorcmp.assert_close((expected.values.clone(), indices), expected, scores=scores)
    tensorcmp.assert_close(indices[:, 0], scores.argmax(-1), scores=scores)
    lazy = [da.from_array(x.numpy(), 20) for x in (indices, expected.indices, scores.float())]
    tensorcmp.assert_close(*lazy[:2], scores=lazy[2], criterion="topk:ordered=true")
    indices[31, 2] = scores[31].argmin()
    with pytest.raises(tensorcmp.MismatchError, match=r"wrong_choice: in row \[31\]"):
        tensorcmp.assert_close(indices, expected.indices, scores=scores)
    assert "atol" not in str(tensorcmp.compare(indices, expected.indices))
