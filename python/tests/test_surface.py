"""Every name that has been released. Add to the list; never change or remove an entry."""

import dataclasses
import importlib
import inspect
import pkgutil
import subprocess
import sys

import pytest

import tensorcmp
from tensorcmp import criteria

RULE = "criterion=None, rtol=None, atol=None, equal_nan=False"
PAIRING = (
    f"actual, expected, *, {RULE}, baseline=None, only=None, ignore=None, rename=None, "
    "config=None, strict=False, threads=None, client=None"
)
OPERANDS = "where=None, before=None, precision=None"
PORTS = "pair=None, ranks=False, common=False, save_config=None"
COMPARING = f"({PAIRING}, {OPERANDS}, allow=None, scores=None, {PORTS}, **files)"

# Each name has its signature, its base classes, or None if it is an attribute or a class.
RELEASED = {
    "tensorcmp": {
        "allclose": COMPARING,
        "assert_close": f"({PAIRING}, {OPERANDS}, allow=None, msg=None, scores=None, "
        f"{PORTS}, **files)",
        "compare": COMPARING,
        "isclose": f"(actual, expected, *, {RULE}, threads=None, {OPERANDS}, **files)",
        "capture": "(model, path, *, gradients=False, only=None)",
        "capture_onnx": "(model, feeds, path, *, only=None, every_node=False)",
        "record": "(path)",
        "check": "(kernel, reference, inputs, *, sizes=None, vary=True, gradients=False, "
        "mutates=(), precision=None, seed=0)",
        "criteria": None,
        "MismatchError": AssertionError,
        "WeakPassWarning": UserWarning,
        "Report": None,
        "Report.passed": None,
        "Report.first_divergence": None,
        "Report.not_compared": None,
        "Report.tensors": None,
        "Report.verdict": None,
        "Report.summary": None,
        "Report.suggestions": None,
        "Report.error": None,
        "Report.differing_inputs": None,
        "Report.patterns": None,
        "Report.to_config": "(self)",
        "Report.to_dict": "(self)",
        "Report.to_html": "(self)",
        "Report.to_junit": "(self)",
        "Tensor": None,
        "Tensor.dtype": None,
        "Tensor.shape": None,
        "Tensor.from_bytes": "(data, dtype, shape=None, packed=False, layout=None)",
        "Tensor.quantized": "(codes, scales, block=(1, 32), zero_points=None, global_scale=None, "
        "swizzled=False)",
    },
    "tensorcmp.numpy": {
        "allclose": "(a, b, rtol=1e-05, atol=1e-08, equal_nan=False)",
        "isclose": "(a, b, rtol=1e-05, atol=1e-08, equal_nan=False)",
        "assert_allclose": "(actual, desired, rtol=1e-07, atol=0, equal_nan=True, err_msg='', "
        "verbose=True, *, strict=False)",
    },
    "tensorcmp.torch": {
        "allclose": "(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)",
        "isclose": "(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)",
        "assert_close": "(actual, expected, *, allow_subclasses=True, rtol=None, atol=None, "
        "equal_nan=False, check_device=True, check_dtype=True, check_layout=True, "
        "check_stride=False, msg=None)",
    },
}

PARAMETERS = {
    "Allclose": "rtol atol equal_nan allow",
    "Auto": "rtol scale per_row equal_nan allow precision adaptive",
    "Baseline": "factor floor equal_nan precision luck",
    "Cutlass": "epsilon nonzero_floor",
    "Exact": "equal_nan bits allow",
    "Logits": "max_kl max_row_kl min_top1 precision",
    "Metric": "max_abs_error max_rel_error max_ulp max_mean_abs_error max_rms_error max_rel_l2 "
    "min_cosine min_pearson min_snr_db min_max_abs_error min_max_rel_error min_max_ulp "
    "min_mean_abs_error min_rms_error min_rel_l2 max_cosine max_pearson max_snr_db equal_nan",
    "Migraphx": "rms_tol tolerance allclose atol rtol",
    "Numpy": "rtol atol equal_nan",
    "Onednn": "threshold norm zero_trust_percent op_output_has_nans has_eltwise_post_op "
    "has_prim_ref has_exp_post_op has_nonnegative_post_op has_comparison_post_op has_dst_scale "
    "allow_i32_saturation allow_reduced_fpmath flush_subnormals label check",
    "Paddle": "rtol atol equal_nan",
    "Quantized": "max_block_steps max_steps max_bias max_rel_l2 max_lost equal_nan",
    "Topk": "ordered rtol atol",
    "Torch": "rtol atol equal_nan",
    "Ulp": "max equal_nan allow",
    "Xla": "tolerance verbose",
}


def signature(function):
    plain = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in plain]))


def described(name, item):
    if not inspect.isclass(item):
        yield name, signature(item) if callable(item) else None
        return
    yield name, None if item.__base__ is object else item.__base__
    for member in vars(item):
        if not member.startswith("_"):
            yield from described(f"{name}.{member}", getattr(item, member))


@pytest.mark.parametrize("name", RELEASED)
def test_a_module_has_just_the_released_names_and_signatures(name):
    module = importlib.import_module(name)
    found = [entry for key in module.__all__ for entry in described(key, getattr(module, key))]
    assert dict(found) == RELEASED[name]


def test_a_file_keeps_its_keywords():
    sides, properties = ("", "actual_", "expected_"), ("format", "dtype", "shape", "layout")
    assert tensorcmp.allclose(1, 1, **{side + key: None for side in sides for key in properties})


def test_no_other_module_is_public():
    modules = {module.name for module in pkgutil.iter_modules(tensorcmp.__path__)}
    assert {name for name in modules if not name.startswith("_")} == {"criteria", "numpy", "torch"}
    assert isinstance(tensorcmp.__version__, str)


def test_the_command_does_not_wait_for_numpy():
    program = "import sys, tensorcmp.__main__; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
    assert set(tensorcmp.__all__) <= set(dir(tensorcmp))


def test_the_criteria_keep_their_keywords():
    assert set(criteria.__all__) == {*PARAMETERS, "Criterion", "OnednnElement"}
    for name, keywords in PARAMETERS.items():
        typed = getattr(criteria, name)
        assert issubclass(typed, criteria.Criterion)
        assert signature(typed) == f"(*, {', '.join(f'{key}=None' for key in keywords.split())})"
    fields = " ".join(field.name for field in dataclasses.fields(criteria.OnednnElement))
    assert fields == "dtype index raw exp got diff rel threshold"


def test_the_fixture_keeps_its_keywords(tensor_snapshot):
    assert signature(tensor_snapshot) == (
        "(actual, name=None, *, criterion=None, rtol=None, atol=None, equal_nan=None, "
        "strict=False, where=None, precision=None, allow=None)"
    )
