"""CUDA arrays through the Python package, on the stand-in for the driver."""

import ctypes
import importlib.util
import itertools
import sys
from pathlib import Path

import mock_torch
import numpy as np
import pytest
import simulated
import vectors
from simulated import GpuArray, RocmArray, upload

import tensorcmp
from tensorcmp._arrays import as_tensor
from tensorcmp.criteria import Onednn

VALUES = np.random.default_rng(0).standard_normal((40, 50), np.float32)


def entry(actual, expected, **options):
    return tensorcmp.compare(actual, expected, **options).to_dict()["tensors"][0]


def test_the_script_for_real_cards_checks_the_vectors():
    # The Rust tests run them all.
    cases = list(itertools.islice(vectors.cases(), 0, None, 7))
    assert [fault for case in cases for fault in vectors.faults(case, upload, "cuda:0")] == []
    case = next(case for case in cases if "0" in (case.get("close") or ""))
    assert list(vectors.faults(case, upload, "cuda:0", 100)) == []
    assert len(list(vectors.faults({**case, "passed": True, "close": "1"}, upload, "cuda:1"))) == 4


def test_cuda_arrays_are_compared_where_they_are():
    wrong = VALUES.copy()
    wrong[7, 9] += 1
    copied = simulated.bytes_to_host()
    assert tensorcmp.allclose(GpuArray(VALUES), GpuArray(VALUES), rtol=1e-6)
    assert simulated.bytes_to_host() == copied
    with pytest.raises(AssertionError, match=r"(?s)on cuda:0.*\[7, 9\]"):
        tensorcmp.assert_close({"x": GpuArray(wrong)}, {"x": GpuArray(VALUES)})
    close = tensorcmp.isclose(GpuArray(wrong), GpuArray(VALUES))
    assert np.argwhere(~close).tolist() == [[7, 9]]


def test_further_operands_are_read_on_the_device():
    padded, rows = VALUES.copy(), (np.arange(40) >= 5).astype(np.int64)
    padded[:5] = np.nan
    masked = entry(GpuArray(padded), GpuArray(VALUES), where=GpuArray(rows))
    assert (masked["verdict"], masked["compared"], masked["device"]) == ("pass", 35 * 50, "cuda:0")
    atol = GpuArray(np.linspace(0, 0.49, 50, dtype=np.float32))
    loose = entry(GpuArray(VALUES + 0.095), GpuArray(VALUES), atol=atol)
    assert (loose["mismatches"], loose["device"]) == (40 * 10, "cuda:0")
    stale = entry(GpuArray(VALUES), GpuArray(VALUES * (1 + 2e-6)), before=GpuArray(VALUES))
    assert (stale["verdict"], stale["device"]) == ("fail", "cuda:0")


def test_codes_with_scales_are_decoded_on_the_device():
    scales = np.abs(VALUES).max(1, keepdims=True) / 127
    codes = GpuArray(np.round(VALUES / scales).astype(np.int8))
    for own, verdict in (scales, "pass"), (np.roll(scales, 1), "fail"):
        actual = tensorcmp.Tensor.quantized(codes, GpuArray(own), block=(1, -1))
        result = entry(actual, GpuArray(VALUES))
        assert (result["verdict"], result["device"]) == (verdict, "cuda:0")


def test_a_producer_is_asked_for_its_device_once():
    class Counting:
        asked, __dlpack__ = 0, VALUES.__dlpack__

        def __dlpack_device__(self):
            self.asked += 1
            return 1, 0

    producer = Counting()
    as_tensor(producer)
    assert producer.asked == 1


def test_a_mask_on_the_host_moves_the_comparison_there():
    masked = entry(GpuArray(VALUES), GpuArray(VALUES), where=np.arange(40) >= 5)
    assert (masked["verdict"], masked["compared"], masked["device"]) == ("pass", 35 * 50, "cpu")


def test_work_that_is_still_queued_comes_first():
    actual, expected = GpuArray(VALUES), GpuArray(VALUES)
    assert tensorcmp.allclose(actual, expected)
    expected.write(VALUES[:1] + 1)
    assert entry(actual, expected)["mismatches"] == 50


@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[1:, ::-3], lambda x: x.ravel()[1:]])
def test_views_and_a_side_on_the_host(view):
    dense = np.ascontiguousarray(view(VALUES))
    for other, device in (GpuArray(dense), "cuda:0"), (dense, "cpu"):
        result = entry(GpuArray(VALUES, view), other, criterion="exact")
        assert (result["verdict"], result["device"]) == ("pass", device)


def test_a_reversed_view_as_cupy_exports_it():
    backwards = GpuArray(VALUES, lambda x: x[::-1, ::-2])
    for axis in range(2):
        backwards.description.strides[axis] %= 1 << 62
    assert tensorcmp.allclose(backwards, VALUES[::-1, ::-2], criterion="exact")


def test_bytes_on_the_device_take_any_type_and_layout():
    codes = bytes(range(48))
    options = {"dtype": "f6e3m2", "shape": (8, 8), "packed": True, "layout": "ba"}
    on_device = tensorcmp.Tensor.from_bytes(upload(codes), **options)
    assert tensorcmp.allclose(on_device, tensorcmp.Tensor.from_bytes(codes, **options))
    with pytest.raises(ValueError, match="takes 48 bytes, but there are 47"):
        tensorcmp.Tensor.from_bytes(upload(codes[1:]), **options)
    with pytest.raises(ValueError, match="contiguous"):
        tensorcmp.Tensor.from_bytes(GpuArray(VALUES, lambda x: x.T), "u8")


def test_bytes_on_the_device_are_read_after_a_later_write():
    data = GpuArray(VALUES)
    kept = tensorcmp.Tensor.from_bytes(data, "f32", VALUES.shape)
    assert tensorcmp.allclose(kept, GpuArray(VALUES))
    data.write(VALUES + 1)
    assert not tensorcmp.allclose(kept, GpuArray(VALUES))


def test_the_script_for_real_cards_can_enqueue():
    for actual, agree in (VALUES, 1), (VALUES + 1, 0):
        arrays = [GpuArray(x) for x in (actual, VALUES, np.array([7], np.uint8))]
        actual, expected, answer = map(as_tensor, arrays)
        actual._enqueue_allclose(expected, "paddle", answer)
        assert tensorcmp.allclose(answer, np.array([agree], np.uint8))


def test_a_check_in_python_is_asked_about_the_rejections():
    wrong, asked = VALUES.copy(), []
    wrong[1, 2] *= 2
    rule = Onednn(check=lambda element: asked.append(element.index) or True)
    assert tensorcmp.allclose(GpuArray(wrong), GpuArray(VALUES), criterion=rule)
    assert asked == [52]


def test_a_device_error_is_an_exception_and_leaves_the_context():
    stray, before, after = GpuArray(VALUES), ctypes.c_void_p(), ctypes.c_void_p()
    stray.description.data = VALUES.ctypes.data
    simulated.call("cuCtxGetCurrent", ctypes.byref(before))
    with pytest.raises(RuntimeError, match="not CUDA memory"):
        tensorcmp.allclose(stray, GpuArray(VALUES))
    simulated.call("cuCtxGetCurrent", ctypes.byref(after))
    assert after.value == before.value
    assert tensorcmp.allclose(GpuArray(VALUES), GpuArray(VALUES))


@pytest.fixture
def rocm(monkeypatch):
    [packages] = importlib.util.find_spec("nvidia").submodule_search_locations
    monkeypatch.setenv("CUDA_STAND_IN_NVRTC", str(Path(packages, "cu13/lib/libnvrtc.so.13")))
    monkeypatch.setenv("TENSORCMP_HIP", simulated.LIBRARY)
    monkeypatch.setenv("TENSORCMP_HIPRTC", simulated.LIBRARY)


@pytest.mark.parametrize("hip", [None, "6.3"])
def test_torchs_tensors_are_compared_on_its_current_stream(monkeypatch, rocm, hip):
    torch = mock_torch.build(hip)
    monkeypatch.setitem(sys.modules, "torch", torch)
    device = "rocm:0" if hip else "cuda:0"
    for stream in None, simulated.handle("cuStreamCreate", simulated.NON_BLOCKING):
        torch.current_stream = stream
        actual, expected = torch.Tensor(VALUES), torch.Tensor(VALUES)
        result = entry(actual, expected)
        assert (result["verdict"], result["device"]) == ("pass", device)
        # This is left pending, and only work on the same stream comes after it.
        actual.write(VALUES[:1] + 1)
        assert entry(actual, expected)["mismatches"] == 50


def test_torch_copies_from_an_amd_gpu_that_does_not_work(monkeypatch, rocm):
    torch = mock_torch.build("6.3")
    monkeypatch.setitem(sys.modules, "torch", torch)
    with pytest.warns(RuntimeWarning, match="rocm:6 is compared on the CPU"):
        result = entry(torch.Tensor(VALUES + (VALUES[7, 9] == VALUES), ordinal=6), VALUES)
    assert (result["mismatches"], result["device"]) == (1, "cpu")


def test_an_amd_gpu_is_used_only_if_it_works(rocm):
    class Unusable:
        """On a card that is not there. Only its own library can copy it to the host."""

        def __dlpack_device__(self):
            return 10, 7

        def __dlpack__(self, **options):
            return VALUES.__dlpack__(**options)

    result = entry(RocmArray(VALUES + (VALUES[7, 9] == VALUES)), RocmArray(VALUES))
    assert (result["mismatches"], result["device"]) == (1, "rocm:0")
    with pytest.warns(RuntimeWarning, match="rocm:7 is compared on the CPU"):
        result = entry(Unusable(), VALUES)
    assert (result["verdict"], result["device"]) == ("pass", "cpu")
