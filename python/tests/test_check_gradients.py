"""`check`, on gradients and on modules."""

import jax
import jax.numpy as jnp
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


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
def test_a_sound_kernel_passes_with_its_gradient(x, dtype):
    report = check(stable_softmax, softmax, (x.to(dtype),), gradients=True)
    assert report.passed
    assert {own.name for own in report} == {"output", "the gradient of inputs[0]"}


def test_a_right_value_with_a_wrong_gradient(x):
    def kernel(x):
        return x * x.detach()

    assert check(kernel, torch.square, (x,)).passed
    message = failure(kernel, torch.square, (x,), gradients=True)
    assert "the gradient of inputs[0] is wrong" in message and "scaled" in message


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


def test_sums_that_cancel_inside_a_jax_reference_are_allowed_for():
    x = jnp.asarray(np.random.default_rng(0).standard_normal((64, 128)), "float32")
    assert check(lambda x: jnp.exp(jax.nn.log_softmax(x)), jax.nn.softmax, (x,), gradients=True)


def test_inputs_that_require_a_gradient_are_the_only_ones_to_get_one(x):
    def kernel(x, table):
        return x * table.detach()

    table = x.cos()
    assert "gradient of inputs[1]" in failure(kernel, torch.mul, (x, table), gradients=True)
    report = check(kernel, torch.mul, (x.requires_grad_(), table), gradients=True)
    assert {own.name for own in report} == {"output", "the gradient of inputs[0]"}


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [F16, BF16])
def test_a_maximum_that_is_not_detached_only_warns(x, dtype, axis):
    def shifted(x, leak=0):
        top = x.amax(axis, keepdim=True)
        terms = (x - top).exp()
        return terms / terms.sum(axis, keepdim=True) + leak * (top - top.detach())

    arguments = lambda x: x.softmax(axis), (x.to(dtype),)
    with pytest.warns(tensorcmp.WeakPassWarning, match="is not detached"):
        check(shifted, *arguments, gradients=True)
    assert "gradient" in failure(lambda x: shifted(x, 0.01), *arguments, gradients=True)


class Affine(torch.nn.Module):
    """With `slope`, its values are the same, and its bias has that share of its gradient."""

    def __init__(self, slope=1.0):
        super().__init__()
        self.slope = slope
        self.weight = torch.nn.Parameter(torch.linspace(1, 2, 128))
        self.bias = torch.nn.Parameter(torch.zeros(128))
        self.other = torch.nn.Parameter(torch.zeros(128))

    def forward(self, x):
        bias = self.bias * self.slope if self.slope else self.bias.detach()
        return x * (self.weight + self.other) + bias


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_the_weights_of_modules_have_their_gradients_compared(x, dtype):
    reference, inputs = Affine().to(dtype), (x.to(dtype),)
    addresses = [own.data_ptr() for own in reference.parameters()]
    report = check(Affine().to(dtype), reference, inputs, gradients=True)
    assert {f"the gradient of {name}" for name in ("weight", "bias", "other")} < {
        own.name for own in report
    }
    for slope in 0.5, 0:
        message = failure(Affine(slope).to(dtype), reference, inputs, gradients=True)
        assert "the gradient of bias is wrong" in message
    assert addresses == [own.data_ptr() for own in reference.parameters()]
    assert all(own.grad is None and own.dtype == dtype for own in reference.parameters())


def test_a_weight_in_a_closure_has_its_gradient_compared():
    table, ids = torch.randn(50, 64, requires_grad=True), torch.arange(80) % 50

    def reference(ids):
        return torch.nn.functional.embedding(ids, table)

    assert check(lambda ids: table[ids], reference, (ids,), gradients=True).passed
    message = failure(lambda ids: table.detach()[ids], reference, (ids,), gradients=True)
    assert "the gradient of table is wrong" in message


def test_a_weight_that_cannot_be_paired_is_named(x):
    weight = torch.randn(128, 64, requires_grad=True)
    packed, derived = weight.detach().T.clone().requires_grad_(), weight * 1
    with pytest.warns(tensorcmp.WeakPassWarning, match="unchecked_gradient.* for weight"):
        check(lambda x: x @ packed.T, lambda x: x @ weight, (x,), gradients=True)
    with pytest.warns(tensorcmp.WeakPassWarning, match="unchecked_gradient.*no leaf"):
        check(lambda x: x @ derived, lambda x: x @ derived, (x,), gradients=True)


def test_a_module_among_the_inputs_is_copied_and_judged(x):
    def reference(module, x):
        return module(x)

    def writing(module, x):
        result = module(x)
        module.weight.data.zero_()
        return result

    def without_bias(module, x):
        return x * (module.weight + module.other)

    def halved(module, x):
        module.slope = 0.5
        return module(x)

    inputs = Affine(), x
    assert check(reference, reference, inputs, gradients=True)["the gradient of inputs[0].bias"]
    assert "changed inputs[0].weight" in failure(writing, reference, inputs)
    assert "other values in inputs[0].bias" in failure(without_bias, reference, inputs)
    assert "of inputs[0].bias is wrong" in failure(halved, reference, inputs, gradients=True)
    assert inputs[0].slope == 1 and inputs[0].weight.all()


def test_running_statistics_are_judged_and_left_as_they_were(x):
    def with_momentum(momentum):
        def function(norm, x):
            norm.momentum = momentum
            return norm(x)

        return function

    norm = torch.nn.BatchNorm1d(128)
    assert check(norm, lambda x: norm(x), (x,), gradients=True).passed
    assert check(with_momentum(0.1), with_momentum(0.1), (norm, x), gradients=True).passed
    assert "running_mean is wrong" in failure(with_momentum(0.11), with_momentum(0.1), (norm, x))
    assert not norm.running_mean.any() and norm.num_batches_tracked == 0


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_the_reference_may_leave_its_maximum_attached(x, dtype):
    def eager(x):
        terms = (x - x.amax(-1, keepdim=True)).exp()
        return terms / terms.sum(-1, keepdim=True)

    assert check(softmax, eager, (x[:16].to(dtype),), gradients=True).passed


def test_torchs_own_settings_hide_nothing(x, monkeypatch):
    with torch.inference_mode():
        assert "gradient" in failure(lambda x: x * x.detach(), torch.square, (x,), gradients=True)
        report = check(lambda x: x * (1 / 3), lambda x: x.float() / 3, (x,))
        assert report["output"].metrics.max_abs_error == (x * (1 / 3) - x.double() / 3).abs().max()
    monkeypatch.setattr(torch.utils.deterministic, "fill_uninitialized_memory", False)
    assert "6,144 of 6,144" in failure(torch.empty_like, torch.zeros_like, (x,))
    assert not torch.utils.deterministic.fill_uninitialized_memory
