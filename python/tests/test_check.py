"""`check`, on small kernels with one fault each."""

import functools
import itertools
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from check_helpers import failure, softmax, stable_softmax

import tensorcmp
from tensorcmp import check

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
pytestmark = pytest.mark.filterwarnings("error::tensorcmp.WeakPassWarning")


@pytest.fixture
def x():
    return torch.randn(48, 128, generator=torch.manual_seed(0))


def row_sums(x):
    return x.sum(-1)


def rows(m, n):
    return (torch.randn(m, n),)


def test_a_fault_that_the_given_inputs_hide(x):
    def naive(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    assert check(naive, softmax, (x,), vary=False).passed
    message = failure(naive, softmax, (x,))
    assert "fails on inputs[0] times 40" in message and "passes on: the given inputs" in message
    assert "tensorcmp.check(naive, softmax, inputs, seed=0)" in message


def test_positive_inputs_do_not_hide_a_matmul_that_multiplies_nothing():
    def means(a, b):
        return (a.float().sum(1, keepdim=True) * b.float().sum(0) / len(b)).to(a.dtype)

    torch.manual_seed(0)
    operands = torch.rand(32, 8192).to(BF16), torch.rand(8192, 32).to(BF16)
    assert "is wrong" in failure(means, torch.matmul, operands)


@pytest.mark.parametrize("library", [torch, np])
def test_memory_that_is_never_written(x, library):
    def kernel(x):
        out = library.empty_like(x)
        out[:, :-1] = x[:, :-1] * 0
        return out

    message = failure(kernel, lambda x: x * 0, (x if library is torch else x.numpy(),))
    assert "never written" in message and "column 127" in message
    assert not torch.are_deterministic_algorithms_enabled()


def test_an_input_that_is_changed_or_returned(x):
    kept = x.clone()
    assert "changed inputs[0]" in failure(lambda x: x.mul_(2).clone(), lambda x: x * 2, (x,))
    assert "is the memory of inputs[0]" in failure(lambda x: x, torch.clone, (x,))
    assert torch.equal(x, kept)


def test_a_cached_result(x):
    for key in (lambda x: None), torch.Tensor.data_ptr:
        cache = {}
        message = failure(lambda x: cache.setdefault(key(x), softmax(x)), softmax, (x,))  # noqa: B023
        assert "an earlier call" in message


def test_runs_may_differ_by_rounding_and_no_more(x):
    def drifting(step):
        calls = itertools.count()
        return lambda x: softmax(x) * (1 + step * (next(calls) % 2))

    assert check(drifting(2**-23), softmax, (x,)).passed
    assert "a second run" in failure(drifting(1e-2), softmax, (x,))


def test_a_ragged_tail_is_shrunk_and_reproduced():
    def tiled(x):
        return x[:, : x.shape[1] // 32 * 32].sum(-1)

    message = failure(tiled, row_sums, rows, sizes={"m": 16, "n": 128})
    assert "fails only when n is no multiple of 32" in message
    line = "tensorcmp.check(tiled, row_sums, rows, sizes={'m': 1, 'n': 1}, vary=False, seed=0)"
    assert line in message
    with pytest.raises(tensorcmp.MismatchError):
        eval(line)


def test_an_extent_of_one():
    message = failure(lambda x: x.sum(-1).squeeze(), row_sums, rows, sizes={"m": 16, "n": 8})
    assert "another shape" in message and "only when m is 1" in message


def test_strides_must_be_followed_or_refused(x):
    def assuming(x):
        return softmax(x.as_strided(x.shape, (x.shape[1], 1)))

    def refusing(x):
        assert x.is_contiguous()
        return assuming(x)

    assert "fails on strided views" in failure(assuming, softmax, (x,))
    assert check(refusing, softmax, (x,)).passed


def test_an_update_is_judged_by_its_change(x):
    def step(rate, dtype=F32):
        def update(weights, grads):
            weights.copy_(weights - rate * grads.to(dtype))

        return update

    inputs = x, torch.randn(x.shape)
    assert check(step(1e-5, torch.float64), step(1e-5), inputs, mutates=[0])
    assert "inputs[0] is wrong" in failure(step(0.9e-5), step(1e-5), inputs, mutates=[0])


def test_a_kernel_cannot_choose_its_tolerance(x):
    def narrow(x):
        return softmax(x).to(BF16)

    assert "coarser than f32" in failure(narrow, softmax, (x,))
    assert "is wrong" in failure(lambda x: narrow(x).float(), softmax, (x,))
    assert check(narrow, softmax, (x,), precision=BF16).passed
    assert "is torch.int64" in failure(lambda x: softmax(x).long(), softmax, (x,))


def test_arguments_and_results_nest(x):
    def reference(parts, how):
        return {
            "top": parts["x"].max(how["axis"]),
            "rest": [parts["x"][parts["ids"]], None, "text"],
        }

    def kernel(parts, how):
        return reference(parts, how) | {"rest": [parts["x"][parts["ids"] - 1], None, "text"]}

    inputs = {"x": x, "ids": torch.tensor([3, 1, 4])}, {"axis": -1}
    assert len(check(reference, reference, inputs).tensors) == 3
    assert "output['rest'][0] is wrong" in failure(kernel, reference, inputs)


def test_a_variation_that_the_reference_cannot_take_is_dropped(x):
    assert check(lambda x: x.abs().log2() / np.log2(np.e), torch.log, (x.abs() + 2,)).passed


def test_an_input_that_follows_from_the_others_is_kept_true(x):
    def kernel(x, lse):
        return (x - lse).exp()

    assert check(kernel, lambda x, _: softmax(x), (x, x.logsumexp(-1, keepdim=True))).passed


def test_what_16_bits_hide_is_doubted(x):
    def kernel(x):
        return (x.float() * 1.0001).tanh().to(x.dtype)

    with pytest.warns(tensorcmp.WeakPassWarning, match="differs_in_f32"):
        check(kernel, torch.tanh, (x.to(BF16),))


def test_truncation_fails(x):
    def kernel(x):
        return (softmax(x.float()).view(torch.int32) & -65536).view(F32).to(BF16)

    assert "rounded toward zero" in failure(kernel, softmax, (x.to(BF16),))


def test_a_reference_with_no_run_in_f64_says_so(x):
    def reference(x):
        assert x.dtype == F32
        return softmax(x)

    with pytest.warns(tensorcmp.WeakPassWarning, match="no_f64_run"):
        check(stable_softmax, reference, (x,))
    assert "is wrong" in failure(lambda x: softmax(x) * 1.001, reference, (x,))


def test_the_triton_example_prints_what_the_guide_shows():
    root = Path(__file__).parents[2]
    command = [sys.executable, root / "examples/triton_softmax.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (
        printed[: printed.index("  rule ")] in (root / "docs/guides/test-a-kernel.md").read_text()
    )


def test_a_pass_that_proves_nothing_warns(x):
    with pytest.warns(tensorcmp.WeakPassWarning, match="all_zero"):
        check(torch.zeros_like, lambda x: x - x, (x,))


def test_random_state_is_shared_by_both_and_left_alone(x):
    def draws():
        return torch.rand(()), np.random.rand(), random.random()

    def dropout(x):
        return x * (torch.rand(x.shape) > 0.5)

    outcomes = []
    for is_checked in False, True:
        torch.manual_seed(1), np.random.seed(1), random.seed(1)
        assert not is_checked or check(dropout, dropout, rows, sizes={"m": 40, "n": 64})
        outcomes.append(draws())
    assert outcomes[0] == outcomes[1]


def test_whose_exception_it_is(x):
    def broken(x):
        raise IndexError("no such tile")

    assert "the kernel raised IndexError: no such tile" in failure(broken, softmax, (x,))
    with pytest.raises(ValueError, match=r"the reference cannot take.*no such tile"):
        check(softmax, broken, (x,))
    with pytest.raises(TypeError, match="a tuple of arguments"):
        check(softmax, softmax, x)
    with pytest.raises(ValueError, match="mutates has 2"):
        check(softmax, softmax, (x,), mutates=[2])
    with pytest.raises(TypeError, match="mutates must list positions"):
        check(softmax, softmax, (x,), mutates=0)
    with pytest.raises(TypeError, match="seed must be an integer"):
        check(softmax, softmax, (x,), seed=None)
    with pytest.raises(ValueError, match="returns nothing"):
        check(lambda x: None, lambda x: None, (x,))


@pytest.mark.parametrize("prepare", [softmax, lambda x: x.to(torch.float8_e4m3fn)])
def test_a_cached_result_shows_on_inputs_that_are_not_varied(x, prepare):
    def doubled(x):
        return x.float() * 2

    cache = {}
    assert "cached" in failure(lambda x: cache.setdefault(0, doubled(x)), doubled, (prepare(x),))


def test_ones_and_zeros_hide_nothing(x):
    message = failure(lambda x, _: x + 0, torch.mul, (x, torch.ones(128)))
    assert "inputs[1]" in message and "ignores an input" in message
    adding, copying = (lambda x, out: out.add_(x)), (lambda x, out: out.copy_(x))
    assert "other values in inputs[1]" in failure(adding, copying, (x, x * 0), mutates=[1])


def test_the_answer_that_the_reference_left_is_not_the_kernels(x):
    out = torch.zeros(x.shape)
    assert "left its answer" in failure(lambda x: out, lambda x: out.copy_(x * 2), (x,))


def test_a_maximum_that_starts_at_zero_shows_beside_masks(x):
    def kernel(x):
        terms = (x - x.amax(-1, keepdim=True).clamp(min=0)).exp()
        return terms / terms.sum(-1, keepdim=True)

    x[:, 100:] = -np.inf
    assert "lowered, times 40" in failure(kernel, softmax, (x,))


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_ties_may_be_broken_either_way(x, dtype):
    def from_the_end(x):
        values, places = x.flip(-1).sort(stable=True, descending=True)
        return values[:, :4], x.shape[1] - 1 - places[:, :4]

    assert check(from_the_end, lambda x: x.topk(4), (x.to(dtype),)).passed


def test_records_and_generators_are_copied(x):
    def reference(record, generator):
        return SimpleNamespace(y=record.x * 2 + torch.rand((), generator=generator))

    def kernel(record, generator):
        return SimpleNamespace(y=record.x.mul_(2) + torch.rand((), generator=generator))

    inputs, kept = (SimpleNamespace(x=x), torch.Generator()), x.clone()
    assert check(reference, reference, inputs)["output.y"]
    assert "changed inputs[0].x" in failure(kernel, reference, inputs)
    assert torch.equal(x, kept) and torch.equal(
        inputs[1].get_state(), torch.Generator().get_state()
    )


def test_the_kernel_never_gets_the_memory_of_an_expanded_input():
    x, w = torch.linspace(-2, 2, 512).reshape(8, 64), torch.linspace(1, 3, 64).expand(8, 64)
    addresses = set()

    def kernel(x, w):
        addresses.add(w.data_ptr())
        return x * w

    tensorcmp.check(kernel, torch.mul, (x, w))
    assert w.data_ptr() not in addresses


def layer_norm(x):
    return torch.nn.functional.layer_norm(x, x.shape[-1:])


def test_a_variance_that_cancels_is_doubted(x):
    def two_pass(x):
        centred = x - x.mean(-1, keepdim=True)
        return centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt()

    def one_pass(x):
        mean, square = x.mean(-1, keepdim=True), (x * x).mean(-1, keepdim=True)
        return (x - mean) * (square - mean * mean + 1e-5).rsqrt()

    assert check(two_pass, layer_norm, (x,)).passed
    with pytest.warns(tensorcmp.WeakPassWarning, match="cancels: on inputs.0. raised by 4,096"):
        check(one_pass, layer_norm, (x,))
    assert "the given inputs" in failure(one_pass, layer_norm, (x + 1000,))


def test_an_epsilon_that_shows_only_if_all_inputs_are_small(x):
    def norm(eps):
        return lambda x, residual: torch.rms_norm(x + residual, x.shape[-1:], eps=eps)

    inputs = x.to(BF16), x.flip(0).to(BF16)
    assert "inputs[0] and inputs[1] times 0.001" in failure(norm(1e-5), norm(1e-6), inputs)


def test_outliers_show_a_maximum_of_the_first_tile(x):
    def kernel(x):
        terms = (x - x[:, :16].amax(-1, keepdim=True)).exp()
        return terms / terms.sum(-1, keepdim=True)

    assert "with outliers" in failure(kernel, softmax, (x * 0.6,))


def test_a_cast_inside_is_no_slip_in_f32(x):
    def kernel(x):
        return (softmax(x.float()).to(BF16).float() @ x.float().T).to(x.dtype)

    assert check(kernel, lambda x: softmax(x) @ x.T, (x.to(BF16),)).passed


def test_an_error_that_only_the_reference_excuses_is_doubted():
    def in_16_bits(step):
        return lambda x: sum(part.sum(0) for part in x.split(step))

    def narrow_only(x):
        return x.sum(0) if x.dtype == torch.float64 else in_16_bits(4)(x)

    inputs = (torch.randn(1024, 128, generator=torch.manual_seed(0)).to(BF16),)
    for own, other in (8, 32), (4, 16):
        with pytest.warns(tensorcmp.WeakPassWarning, match="times the error that the reference"):
            check(in_16_bits(own), in_16_bits(other), inputs, vary=False)
    with pytest.warns(tensorcmp.WeakPassWarning, match="the reference is as inaccurate"):
        check(in_16_bits(8), narrow_only, inputs, vary=False)


def test_one_huge_value_does_not_widen_the_tolerance_of_the_rest(x):
    mask = torch.zeros(4, 8).index_fill(1, torch.tensor([5, 6]), -1e30)
    assert "given inputs" in failure(lambda x, m: x * 2 + m, torch.add, (x[:4, :8], mask))
    assert "given inputs" in failure(lambda x: x.relu().exp(), torch.exp, (x[0, :32] * 20,))


def test_memory_stays_within_a_few_copies():
    x = np.random.default_rng(0).standard_normal((1024, 1024)).astype(np.float16)

    def kernel(x):
        return np.stack([(row.astype(np.float32) / 3 * 5).astype(row.dtype) for row in x])

    tracemalloc.start()
    try:
        assert check(kernel, lambda x: x / 3 * 5, (x,)).passed
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * 2 * x.astype(float).nbytes


def test_a_scalar_result_is_doubted_too(x):
    def kernel(x):
        return (x.float().square().mean() * 1.0002).to(x.dtype)

    with pytest.warns(tensorcmp.WeakPassWarning, match="differs_in_f32"):
        check(kernel, lambda x: x.square().mean(), (x.to(BF16),))


def test_padding_that_counts_shows_at_an_odd_extent_with_an_offset():
    def kernel(x):
        return torch.nn.functional.pad(x, (0, -x.shape[1] % 32)).amax(-1)

    def inputs(n):
        return (torch.rand(16, n),)

    message = failure(kernel, lambda x: x.amax(-1), inputs, sizes={"n": 64})
    assert "fails on n=65 and inputs[0] lowered" in message and "no multiple of 32" in message
    assert "sizes={'n': 1}, seed=0)" in message


def test_each_layout_shows_its_own_fault(x):
    def dense_rows(x):
        x = x if x.stride(1) == 1 else x.contiguous()
        return x.as_strided(x.shape, (x.shape[1], 1)) * 2

    def row_major_result(x):
        out = torch.empty_like(x)
        out.as_strided(x.shape, (x.shape[1], 1)).copy_(x * 2)
        return out

    assert "fails on padded rows" in failure(dense_rows, lambda x: x * 2, (x,))
    assert "fails on transposed views" in failure(row_major_result, lambda x: x * 2, (x,))


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_other_values_keep_the_given_order_of_axes(x, dtype):
    strides = []

    def kernel(x):
        strides.append(x.stride())
        if x.stride() != (1, 128):
            raise ValueError("x must be column-major")
        return softmax(x)

    assert check(kernel, softmax, (x.to(dtype).T,)).passed
    assert sum(own != (1, 128) for own in strides) == 2


def test_later_inputs_are_made_large_too(x):
    def kernel(up, gate):
        return up * gate * gate.exp() / (1 + gate.exp())

    message = failure(kernel, lambda up, gate: up * gate * gate.sigmoid(), (x, x.flip(0)))
    assert "fails on inputs[1] times 40" in message


def test_a_buffer_for_results_is_not_the_input_that_is_varied(x):
    def writing(function):
        return lambda out, x: out.copy_(function(x))

    def from_zero(x):
        terms = (x - x.amax(-1, keepdim=True).clamp(min=0)).exp()
        return terms / terms.sum(-1, keepdim=True)

    message = failure(writing(from_zero), writing(softmax), (torch.rand(x.shape), x), mutates=[0])
    assert "fails on inputs[1] lowered, times 40" in message


def test_a_row_of_zeros_shows_a_missing_guard(x):
    def kernel(x):
        return x / x.norm(dim=1, keepdim=True)

    assert "a row of zeros" in failure(kernel, torch.nn.functional.normalize, (x,))


@pytest.mark.parametrize("array", [torch.Tensor.bfloat16, lambda x: x.half().numpy()])
def test_a_tie_excuses_only_the_indices_that_are_tied(x, array):
    def with_first(row, index):
        def kernel(x):
            places = x.argmax(-1)
            places[row] = index
            return places

        return kernel

    x[::4, 20] = x[::4, 90] = 5
    run = functools.partial(check, reference=lambda x: x.argmax(-1), inputs=(array(x),), vary=False)
    assert run(with_first(0, 90)).passed
    for row in 0, 1:
        with pytest.raises(tensorcmp.MismatchError, match=r"failed +1 of 48"):
            run(with_first(row, 21))


def test_ties_of_zeros_may_be_broken_either_way(x):
    def from_the_end(x):
        return 127 - x.relu().flip(-1).argsort(stable=True)

    assert check(from_the_end, lambda x: x.relu().argsort(stable=True), (x,)).passed
    assert check(lambda x: 127 - x[:, ::-1].argsort(kind="stable"), np.argsort, (x.numpy(),))


def test_a_kernel_may_work_in_place_where_its_reference_does_not(x):
    assert check(lambda x: x.mul_(2), lambda x: x * 2, (x,), mutates=[0]).passed
    assert "output is wrong" in failure(lambda x: x.mul_(3), lambda x: x * 2, (x,), mutates=[0])
    message = failure(lambda x: x.mul_(2)[0], lambda x: x[0] * 2, (x,), mutates=[0])
    assert "inputs[0] is wrong" in message


def test_a_reference_may_add_a_captured_weight_in_place(x):
    weight = x.T.clone()
    assert check(
        lambda y: y @ weight * 1.0000001, lambda y: torch.zeros(48, 48).addmm_(y, weight), (x,)
    )


def test_a_reference_that_depends_on_strides_does_not_fail_a_sound_kernel(x):
    def reference(x):
        out = x.clone()
        out.flatten()[::7] = 0
        return out

    def kernel(x):
        return reference(x.contiguous())

    check(kernel, reference, (x,))
    assert "views" in failure(lambda x: kernel(x.as_strided(x.shape, (128, 1))), reference, (x,))


def test_the_usual_formula_for_gelu_may_cancel_in_its_tail(x):
    gelu = torch.nn.functional.gelu
    check(lambda x: 0.5 * x * (1 + torch.erf(x * 0.5**0.5)), gelu, (x,))
    assert "is wrong" in failure(lambda x: gelu(x).where(x > -4.5, 0), gelu, (x,))
