"""`check`, on small kernels with one fault each."""

import itertools
import pickle
import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import tensorcmp
from tensorcmp import check

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
pytestmark = pytest.mark.filterwarnings("error::tensorcmp.WeakPassWarning")


@pytest.fixture
def x():
    return torch.randn(48, 128, generator=torch.manual_seed(0))


def failure(*arguments, **keywords):
    with pytest.raises(tensorcmp.MismatchError) as caught:
        check(*arguments, **keywords)
    assert not pickle.loads(pickle.dumps(caught.value)).report.passed
    return " ".join(str(caught.value).split())


def softmax(x):
    return x.softmax(-1)


def row_sums(x):
    return x.sum(-1)


def rows(m, n):
    return (torch.randn(m, n),)


def stable_softmax(x):
    terms = (x.float() - x.amax(-1, keepdim=True)).exp()
    return (terms / terms.sum(-1, keepdim=True)).to(x.dtype)


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
def test_a_sound_kernel_passes_with_its_gradient(x, dtype):
    report = check(stable_softmax, softmax, (x.to(dtype),), gradients=True)
    assert report.passed
    assert {own.name for own in report} == {"output", "the gradient of inputs[0]"}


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


def test_a_right_value_with_a_wrong_gradient(x):
    def kernel(x):
        return x * x.detach()

    assert check(kernel, torch.square, (x,)).passed
    message = failure(kernel, torch.square, (x,), gradients=True)
    assert "the gradient of inputs[0] is wrong" in message and "scaled" in message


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


def test_numpy_and_jax(x):
    def norm(library, eps, axis=-1):
        return lambda x: x / library.sqrt((x * x).mean(axis, keepdims=True) + eps)

    for library, array in (np, x.numpy()), (jnp, jnp.asarray(x.numpy())):
        reference = norm(library, 1e-6)
        assert check(lambda x: reference(x[:, ::-1])[:, ::-1], reference, (array,)).passed  # noqa: B023
        assert "times 0.001" in failure(norm(library, 1.1e-6), reference, (array,))
    assert check(jax.jit(reference), reference, (array,), gradients=True).passed
    stopped = lambda x: x * jax.lax.stop_gradient(x)
    assert "gradient" in failure(stopped, jnp.square, (array,), gradients=True)
    assert not jax.config.jax_enable_x64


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
