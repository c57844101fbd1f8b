"""Each framework's arrays are read rightly and in place, or refused."""

import gc

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import paddle
import pytest
import scipy.sparse
import torch

from tensorcmp import allclose, assert_close, compare
from tensorcmp._arrays import as_tensor

VALUES = np.array([[1, 2, 4], [0.5, 1, 2]])
SIGNED = VALUES * [1, -1, 1]
ML_FLOATS = [name for name in dir(ml_dtypes) if "float" in name and name != "float8_e5m3fnu"]
TORCH_FLOATS = [name for name in ML_FLOATS if hasattr(torch, name)] + ["half", "float", "double"]


def assert_reads(array, values, dtype=None):
    report = compare(array, np.asarray(values), criterion="exact")
    assert report.passed, report
    assert dtype in (None, report.to_dict()["tensors"][0]["actual_dtype"])


class Producer:
    """Nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **arguments):
        return self.array.__dlpack__(**arguments)


class OldProducer(Producer):
    def __dlpack__(self):
        return self.array.__dlpack__()


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefdFD", ">f2", ">i8", ">c8", *ML_FLOATS, "int4"])
def test_numpy_in_any_storage(dtype):
    array = np.tile(VALUES, (40, 30)).astype(getattr(ml_dtypes, dtype, dtype))
    views = [array, array.T, array[::-1, 1::2], array[0, 1], array[0, 1, ...], array[:0]]
    for view in [*views, np.broadcast_to(array[0], (3, 90))]:
        assert_reads(view, np.array(view).astype(complex if array.dtype.kind == "c" else float))


def test_numpy_unaligned_and_subclassed(tmp_path):
    records = np.zeros((2, 3), [("flag", "u1"), ("x", "f8")])
    records["x"] = SIGNED
    np.save(tmp_path / "x.npy", SIGNED)
    for array in (records["x"], np.load(tmp_path / "x.npy", mmap_mode="r")):
        assert_reads(array, SIGNED, "f64")


@pytest.mark.parametrize("name", TORCH_FLOATS)
def test_torch_floats(name):
    tensor = torch.tensor(VALUES).to(getattr(torch, name))
    assert_reads(tensor, VALUES)
    assert_reads(tensor.T[1:], VALUES.T[1:])
    assert_reads(tensor[1, 2].expand(2, 2), np.full((2, 2), 2))
    assert_reads(tensor[:0], VALUES[:0])


def test_torch_packed_float4():
    packed = torch.tensor([[0x21, 0xA7], [0x43, 0x05]], dtype=torch.uint8)
    packed = packed.view(torch.float4_e2m1fn_x2)
    assert_reads(packed, [[0.5, 1, 6, -1], [1.5, 2, 3, 0]], "f4e2m1")
    assert_reads(packed.T, [[0.5, 1, 1.5, 2], [6, -1, 3, 0]])
    assert_reads(packed[1, 0], [1.5, 2])


def test_torch_lazy_signs_and_gradients():
    values = SIGNED + 1j * VALUES[::-1]
    tensor = torch.tensor(values, requires_grad=True)
    assert tensor.conj().is_conj() and tensor.conj().imag.is_neg()
    assert_reads(tensor, values)
    assert_reads(tensor.conj(), values.conj())
    assert_reads(tensor.conj().imag, -values.imag)
    assert_reads(torch._neg_view(tensor.conj()).T, -values.conj().T)
    assert_reads(torch._neg_view(torch.tensor([1, -2])), [-1, 2])
    assert_reads(torch.nn.Parameter(torch.ones(2)), [1, 1])


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float8_e4m3fn", "float4_e2m1fn", "int4"])
def test_jax(name):
    assert_reads(jnp.asarray(VALUES[0]).astype(name), VALUES[0])


def test_other_dlpack_producers():
    assert_reads(Producer(SIGNED.T[::-1]), SIGNED.T[::-1], "f64")
    assert_reads(OldProducer(SIGNED > 1), SIGNED > 1, "bool")
    assert_reads(OldProducer(jnp.asarray(SIGNED, jnp.float8_e5m2)), SIGNED, "f8e5m2")
    assert_reads(Producer(jnp.asarray(SIGNED, jnp.float4_e2m1fn)), SIGNED, "f4e2m1")
    assert_reads(paddle.to_tensor(SIGNED, stop_gradient=False).astype("bfloat16"), SIGNED, "bf16")
    assert_reads(paddle.to_tensor(SIGNED).T[1:], SIGNED.T[1:])


def test_arrays_are_read_in_place():
    base, narrow = torch.zeros(4, 4, dtype=torch.complex64), np.zeros(4, ml_dtypes.bfloat16)
    views = [base.T, base.conj(), base.conj().imag, base.numpy()[::-1], Producer(base), narrow[::2]]
    tensors = [as_tensor(view) for view in views]
    base += 1 + 1j
    narrow += narrow.dtype.type(1)
    for tensor, value in zip(tensors, [1 + 1j, 1 - 1j, -1, 1 + 1j, 1 + 1j, 1], strict=True):
        assert_reads(tensor, np.full(tensor.shape, value))


def test_a_view_keeps_its_array_alive():
    size = 1 << 22
    tensors = [
        as_tensor(make(size)) for make in (np.ones, torch.ones, lambda n: Producer(np.ones(n)))
    ]
    gc.collect()
    assert all(allclose(tensor, np.ones(size)) for tensor in tensors)


@pytest.mark.filterwarnings("ignore")
def test_complex32_is_widened():
    values = SIGNED + 1j * VALUES
    narrow = torch.tensor(values).to(torch.complex32)
    assert_reads(narrow, values, "c64")
    assert_reads(narrow.requires_grad_().T.conj(), values.T.conj(), "c64")


@pytest.mark.filterwarnings("ignore")
def test_quantised_tensors_are_dequantised():
    quantised = torch.quantize_per_tensor(torch.tensor(SIGNED).float(), 0.5, 10, torch.quint8)
    assert_reads(quantised, SIGNED, "f32")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("cause", "make"),
    [
        ("masked array", lambda: np.ma.masked_array([1.0], mask=[True])),
        ("masked array", lambda: [np.ma.masked_array([1.0], mask=[True])]),
        ("masked array", lambda: [1.0, np.ma.masked]),
        ("sparse array", lambda: scipy.sparse.eye(2)),
        ("to_dense", lambda: torch.eye(2).to_sparse()),
        ("to_dense", lambda: torch.eye(2).to_mkldnn()),
        ("to_dense", lambda: paddle.eye(2).to_sparse_coo(2)),
        ("MaskedTensor", lambda: torch.masked.masked_tensor(torch.ones(1), torch.tensor([False]))),
        ("nested tensor", lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])),
        ("meta device", lambda: torch.ones(1, device="meta")),
        ("placeholder", lambda: torch.empty(2, dtype=torch.uint4)),
        ("object", lambda: np.array([1], object)),
        ("datetime", lambda: np.array([1], "M8[s]")),
        ("float128", lambda: np.ones(1, np.longdouble)),
        ("V2", lambda: np.zeros(1, "V2")),
        ("float8_e5m3fnu", lambda: np.ones(1, ml_dtypes.float8_e5m3fnu)),
        ("from_bytes", lambda: b"1234"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(cause, make):
    value = make()
    with pytest.raises(TypeError, match=cause):
        assert_close(value, value)


def test_a_tensor_whose_storage_is_gone_is_refused():
    tensor = torch.ones(4, 1 << 20)
    tensor.untyped_storage().resize_(4)
    with pytest.raises(ValueError, match="freed or shrunk"):
        compare(tensor, 1)


def test_a_flush_to_zero_mode_hides_nothing():
    tiny, zero = np.full(600_000, 1e-40, np.float32), np.zeros(600_000, np.float32)
    assert torch.set_flush_denormal(True)
    try:
        assert not allclose(tiny[:8], zero[:8], criterion="exact")
        assert not allclose(tiny, zero, criterion="exact", threads=5)
        assert (tiny == zero).all(), "the caller's mode is left as it was"
    finally:
        torch.set_flush_denormal(False)


class OnOtherDevice:
    """An array on a device that only its own library can read. It notes each copy's size."""

    def __init__(self, array, copies):
        self.array, self.copies, self.shape = array, copies, array.shape

    def reshape(self, shape):
        return OnOtherDevice(self.array.reshape(shape), self.copies)

    def __getitem__(self, part):
        return OnOtherDevice(self.array[part], self.copies)

    def __dlpack_device__(self):
        return 14, 0

    def __dlpack__(self, *, dl_device, max_version):
        self.copies.append(self.array.size)
        return self.array.__dlpack__(dl_device=dl_device, max_version=max_version)


def test_another_kind_of_device_is_read_in_pieces():
    expected, copies = np.arange(1 << 20, dtype=np.float32).reshape(1024, 1024), []
    actual = expected.copy()
    actual[1000, 3] = 0
    remote = compare(OnOtherDevice(actual, copies), OnOtherDevice(expected, copies))
    ours, reference = (r.to_dict()["tensors"][0] for r in (remote, compare(actual, expected)))
    assert ours["worst"][0]["index"] == [1000, 3]
    assert {**ours, "findings": None} == {**reference, "findings": None}
    assert max(copies) <= 1 << 18
    assert allclose(OnOtherDevice(expected[:0], copies), expected[:0])


def test_a_failed_copy_from_a_device_is_no_pass():
    class Lost(list):
        def append(self, size):
            if size > 1:
                raise MemoryError("the device is gone")

    zeros = np.zeros(100, np.float32)
    with pytest.raises(RuntimeError, match="the device is gone"):
        allclose(OnOtherDevice(zeros, Lost()), zeros)
