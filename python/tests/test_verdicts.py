"""What default settings must say about small kernels, sound and faulty."""

import math
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import tensorcmp

BF16, F16, F32, F64 = torch.bfloat16, torch.float16, torch.float32, torch.float64
FP8 = torch.float8_e4m3fn
VOCABULARY = 128_256


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def seen(actual, expected, **options):
    """None if the assertion fails, and otherwise the codes of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            tensorcmp.assert_close(actual, expected, **options)
        except tensorcmp.MismatchError:
            return None
    assert tensorcmp.allclose(actual, expected, strict=True, **options) == (not caught)
    return [str(each.message).partition(":")[0] for each in caught]


def findings(actual, expected, **options):
    return tensorcmp.compare(actual, expected, **options).tensors[0].findings


def operands(dtype, m, k, n, draw=torch.randn):
    return draw(m, k).to(dtype), draw(k, n).to(dtype)


def exact(a, b):
    return a.double() @ b.double()


def summed_narrowly(a, b, tile):
    """A matmul that rounds its total to the operands' type after each tile."""
    total = 0
    for left, right in zip(a.float().split(tile, 1), b.float().split(tile), strict=True):
        total = (total + left @ right).to(a.dtype).float()
    return total.to(a.dtype)


def cross_entropy_gradient():
    """The one-hot term alone, and the whole."""
    term = -F.one_hot(torch.randint(VOCABULARY, (16,)), VOCABULARY)
    return term, torch.randn(16, VOCABULARY, dtype=F64).softmax(-1) + term


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
@pytest.mark.parametrize("sharpness", [1, 2])
@pytest.mark.parametrize("has_baseline", [False, True])
def test_causal_attention_backward_passes_or_is_said_to_cancel(dtype, sharpness, has_baseline):
    q, k, v, upstream = torch.randn(4, 1, 3, 192, 64).to(dtype)

    def gradient(backend, dtype):
        query = (q.to(dtype) * sharpness).requires_grad_()
        with sdpa_kernel(backend):
            keys = k.to(dtype) * sharpness
            out = F.scaled_dot_product_attention(query, keys, v.to(dtype), is_causal=True)
        return torch.autograd.grad(out, query, upstream.to(dtype))[0]

    pair = gradient(SDPBackend.FLASH_ATTENTION, dtype), gradient(SDPBackend.MATH, F64)
    options = {"baseline": gradient(SDPBackend.MATH, dtype)} if has_baseline else {}
    if seen(*pair, **options) != []:
        assert dtype != F32 and findings(*pair, **options)[0].code == "cancellation"


def test_sums_that_cancel_pass():
    tone = (torch.arange(4800, dtype=F64) * math.tau / 16).cos().float()
    assert seen(torch.fft.rfft(tone), torch.fft.rfft(tone.double())) == []
    a, b = operands(BF16, 96, 512, 200)
    b[:, ::50] *= 128
    assert seen(summed_narrowly(a, b, 128), exact(a, b)) == []
    x = 3 * torch.randn(48, 900) - 6
    assert seen(x / 2 * (1 + (x / math.sqrt(2)).erf()), F.gelu(x.double())) == []


def test_a_fault_beside_far_larger_values_fails():
    padded = F.pad(torch.rand(24, 64), (0, 0, 40, 0), value=9.96921e36)
    assert seen(padded * (padded > 1), padded) is None
    scores = torch.randn(128, 50)
    negated, masked = (F.pad(x, (0, 78), value=-1000) for x in (-scores, scores))
    assert seen(negated.to(BF16), masked) is None
    table = torch.rand(40, 3, dtype=F64)
    table[:, :2] = 1.7e12 + 1e6 * table[:, :2]
    assert seen(table.index_fill(1, torch.tensor(2), -5), table) is None
    channels = torch.randn(256, 128)
    channels[:, :8] /= 1000
    assert seen(channels.index_fill(1, torch.arange(8), 0).to(BF16), channels) is None


def test_a_bias_within_the_tolerance_fails():
    logits = torch.randn(64, 32000).to(BF16).float()
    short = logits - logits[:, :-1280].logsumexp(-1, keepdim=True)
    assert seen(short.to(BF16), logits.double().log_softmax(-1)) is None
    values = 50 * torch.randn(128, 512)
    assert seen((1.05 * values).to(FP8), values) is None
    assert seen((1.05 * values).to(FP8).ravel(), values.ravel()) is None


def test_a_baseline_hides_no_gross_fault():
    def fails(actual, expected):
        return seen(actual.to(BF16), expected, baseline=expected.to(BF16)) is None

    massive = torch.randn(64, 4096)
    massive[0, 3] = -8000
    assert fails(massive.where(massive > -8000, 8000), massive)
    massive[0, 3] = 20000
    zeroed = massive.clone()
    zeroed[0, 4:] = 0
    assert fails(zeroed, massive)
    vector = torch.randn(1 << 22)
    assert fails(F.pad(vector[:-128], (0, 128)), vector)
    term, whole = cross_entropy_gradient()
    assert fails(term / 16, whole / 16)
    logits = 4 * torch.randn(32, 49152)
    ours, trusted = (logits + 0.15 * torch.randn(2, 32, 49152)).to(BF16)
    assert seen(ours, logits, baseline=trusted) == []
    assert (
        seen(ours.scatter(1, logits.argmax(1, keepdim=True), 0), logits, baseline=trusted) is None
    )


def test_a_baseline_holds_actual_to_its_factor_and_must_itself_be_fit():
    a, b = operands(BF16, 64, 1024, 64)
    expected = exact(a, b)
    assert seen(summed_narrowly(a, b, 64), expected, baseline=a @ b) is None
    coarse = tensorcmp.compare(expected.to(torch.float8_e5m2), expected, baseline=expected.float())
    assert not coarse.passed and "finer than" in str(coarse)
    one, other = (expected.roll(step, 0).to(BF16) for step in (1, 2))
    unrelated = tensorcmp.compare(one, expected, baseline=other)
    assert not unrelated.passed and "excuses nothing" in str(unrelated)


def test_a_matmul_that_multiplies_nothing_is_doubted():
    a, b = operands(BF16, 64, 4096, 64, torch.rand)
    means = torch.outer(a.float().sum(1), b.float().mean(0))
    assert seen(means.to(BF16), exact(a, b)) == ["wide_tolerance"]
    assert seen(exact(a, b).to(BF16), exact(a, b)) == []


def test_a_faint_bias_is_doubted():
    q, k, v = (torch.randn(1, 2, length, 64).to(BF16) for length in (96, 6110, 6110))
    unmasked = F.scaled_dot_product_attention(q, *(F.pad(x, (0, 0, 0, 34)) for x in (k, v)))
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double())
    assert seen(unmasked, expected) in (None, ["bias"])
    x = torch.randn(80, 640).to(BF16).float()
    deviation, mean = torch.std_mean(x, -1, keepdim=True)
    assert seen(((x - mean) / deviation).to(BF16), F.layer_norm(x.double(), [640], eps=0)) == [
        "bias"
    ]


def test_truncation_and_underflow_are_doubted():
    values = torch.randn(128, 512)
    cut = (values.view(torch.int32) >> 16).short().view(BF16)
    assert seen(cut, values) == seen(cut, values.to(BF16)) == ["bias"]
    assert seen(cut.ravel(), values.ravel()) == ["bias"]
    assert seen(cut, values, baseline=values.to(BF16)) in (None, ["bias"])
    assert "underflow" in seen((values / 800).to(FP8), values / 800)
    assert "underflow" in seen(values / 5000, torch.zeros_like(values, dtype=FP8))


def test_the_cause_is_named():
    def first(actual, expected, **options):
        return findings(actual, expected, **options)[0].code

    steps = (60 * torch.randn(64, 300)).round().int()
    assert first(steps.char(), steps.clamp(-128, 127).char()) == "wrapped"
    x = (16 * torch.randn(48, 200).to(BF16).float()).clamp(-127, 127)
    assert first((x + x.sign() / 2).trunc().char(), x.round().char()) == "ties"
    shares = (3 * torch.randn(32, 1500)).softmax(-1)
    assert first(shares.where(shares >= 2**-14, 0).half(), shares) == "flushed"
    assert first(0 - x.relu(), -x.relu(), criterion="exact:bits=true") == "signed_zero"
    scales = torch.rand(256, 16) + 0.5
    assert first(scales.view(2, 4, 32, 4, 4).transpose(1, 3).reshape(256, 16), scales) == "permuted"
    for x in torch.randn(64, 384) * 1.5, torch.randn(128, 1024):
        assert first(F.gelu(x, approximate="tanh"), F.gelu(x)) == "approximation"
    qkv, ones = torch.randn(3, 1, 2, 200, 32), torch.ones(200, 200, dtype=torch.bool)
    ahead, causal = (F.scaled_dot_product_attention(*qkv, ones.tril(k)) for k in (1, 0))
    assert first(ahead, causal) == "trend"
    weights = torch.randn(512, 128)
    for x in torch.randn(12, 128, 512):
        assert first((x.to(BF16) @ weights.to(BF16)).float(), x @ weights) == "low_precision"


def test_nothing_untrue_is_said():
    def text(actual, expected):
        report = tensorcmp.compare(actual, expected)
        assert not report.passed and report.tensors[0].findings
        return " ".join(str(report).split())

    masked = F.pad(torch.randn(31, 6), (0, 0, 9, 0), value=-math.inf)
    assert "Inf - Inf" not in text(masked.where(masked.isfinite(), math.inf), masked)
    scores = torch.randn(4, 32, 1020)
    assert "no pattern" not in text(scores[..., :-1].logsumexp(-1), scores.double().logsumexp(-1))
    a, b = operands(F16, 64, 1024, 64)
    assert "too tight" not in text(summed_narrowly(a, b, 32), exact(a, b))
    a, b = operands(BF16, 128, 512, 128)
    assert "reinterpreted" not in text(exact(a, b), F.pad((a @ b)[:-5], (0, 0, 0, 5)))
    term, whole = cross_entropy_gradient()
    assert "every element" not in text(term.to(BF16), whole)
    for ids in torch.randint(64, (8, 2, 40, 8)):
        assert "passes at" not in text(*ids)


@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize("prepare", [torch.clone, torch.relu])
def test_one_correctly_rounded_factor_does_not_fail(dtype, prepare):
    def dropout(x):
        torch.manual_seed(1)
        return F.dropout(x, 0.1)

    x = prepare(torch.randn(256, 128)).to(dtype)
    assert seen(dropout(x), dropout(x.double())) == ["bias"]
    assert seen((x.double() * (1 + torch.finfo(dtype).eps)).to(dtype), x.double()) is None


def test_a_peak_does_not_hide_a_spectrum_that_is_lost():
    spectrum = torch.randn(128, 256, dtype=torch.complex128)
    spectrum[0, 0] = 1e9
    assert seen(spectrum.to(torch.complex64), spectrum) == []
    assert seen(spectrum.where(spectrum.abs() > 1e3, 0).to(torch.complex64), spectrum) is None


def test_masks_that_add_up_hide_nothing():
    places = torch.arange(128)
    masks = -1000.0 * (places > places[:, None]) - 1000 * (places >= 96)
    scores, others = torch.randn(2, 4, 128, 128, dtype=F64) + masks
    assert seen(scores.to(BF16), scores) == []
    assert seen(others.to(BF16), scores) is None


def test_rows_that_pass_only_as_sums_that_cancelled_are_doubted():
    padded = F.pad(torch.randn(80, 256, dtype=F64), (0, 0, 48, 0))
    junk = padded.where(padded != 0, torch.randn(128, 256) * 3e-3)
    assert seen(junk.to(BF16), padded) == ["wide_tolerance"]
    faint = torch.randn(128, 256, dtype=F64)
    faint[5] *= 1e-3
    wrong = faint.to(BF16)
    wrong[5] = wrong[5].flip(0)
    assert seen(wrong, faint) == ["wide_tolerance"]
    wrong[5] = 0
    assert findings(wrong, faint)[0].code == "unwritten"


def test_an_assertion_warns_of_a_constant_where_the_report_does():
    for _ in range(8):
        narrow = 100 + torch.randn(16384, dtype=F64) / 2
        assert seen(narrow[torch.randperm(16384)].to(BF16), narrow) == ["constant_would_pass"]


def test_what_would_pass_does_pass_beside_an_allowance():
    expected = torch.randn(128, 256, dtype=F64)
    for gain in 1.05, 1.3, 3:
        actual = torch.cat([expected[:1] * gain, expected[1:]]).to(BF16)
        report = tensorcmp.compare(actual, expected, allow=0.005)
        tightest = report.tensors[0].criteria[0].tightest
        assert tightest and all(tensorcmp.allclose(actual, expected, criterion=x) for x in tightest)


def test_casts_and_masks_are_named_however_they_are_stored():
    wide = torch.randn(64, 256) * 70
    wrapped = wide.round().int().to(torch.int8)
    assert findings(wrapped, wide.round().clamp(-127, 127).to(torch.int8))[0].code == "wrapped"
    codes = (wide / 16).round().int()
    nibbles = ((codes + 8) % 16 - 8).to(torch.int8)
    assert findings(nibbles, codes.clamp(-8, 7).to(torch.int8))[0].code == "wrapped"
    halves = (wide * 2).round() / 2
    assert findings((halves + 0.5).floor(), halves.round())[0].code == "ties"
    qkv, ones = torch.randn(3, 12, 12, 200, 32), torch.ones(200, 200, dtype=torch.bool)
    both = (F.scaled_dot_product_attention(*qkv, ones.tril(k)).transpose(1, 2) for k in (1, 0))
    assert findings(*both)[0].code == "trend"
