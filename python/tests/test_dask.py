"""Dask arrays, on the schedulers that need no cluster. The reference is the same call on NumPy."""

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
import torch

import tensorcmp
from tensorcmp._dask import arrays, geometry, tasks
from tensorcmp.criteria import Onednn

#: Nearly five tiles, whose seams fall inside rows.
SHAPE = (3, 431, 1001)
CRITERIA = [
    "auto",
    "allclose:rtol=1e-3,atol=1e-5",
    "exact:bits=true",
    "ulp:max=900",
    "metric:max_rel_l2=1e-5",
    "xla:tolerance=1e-3,verbose=true",
    "onednn:threshold=1e-3",
    "onednn:threshold=1e-5,norm=true",
    "cutlass:epsilon=1e-3",
    "paddle",
    "migraphx:allclose=true,rms_tol=1e-6",
    "numpy",
    "torch",
]


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def noisy(noise, shape=SHAPE, seed=0):
    rng = np.random.default_rng(seed)
    expected = rng.standard_normal(shape, np.float32)
    return expected * (1 + np.float32(noise) * rng.standard_normal(shape, np.float32)), expected


def faulty():
    actual, expected = noisy(1e-6)
    actual[1, 90:95] *= 1.01
    actual[2, 400, 7] += 3
    return actual, expected


def same(report, reference):
    assert report.to_dict() == reference.to_dict()
    assert str(report) == str(reference)


def check(actual, expected, chunks=((2, 100, -1), (1, 300, 333)), **options):
    """Returns the verdict."""
    pair = zip((actual, expected), chunks, strict=True)
    sides = [x if own is None else da.from_array(x, own, name=False) for x, own in pair]
    reference = tensorcmp.compare(actual, expected, **options)
    same(tensorcmp.compare(*sides, **options), reference)
    assert tensorcmp.allclose(*sides, **options) == reference.passed
    return reference.passed


@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_criterion_gives_the_same_report_to_the_last_bit(criterion):
    actual, expected = faulty()
    assert not check(actual, expected, criterion=criterion)
    assert check(expected.copy(), expected, criterion=criterion)


def test_large_lines_have_their_own_scales_although_chunks_cut_them():
    rng = np.random.default_rng(1)
    expected, noise = rng.standard_normal((2, *SHAPE), np.float32)
    actual = expected + np.float32(3e-6) * noise
    for side in actual, expected:
        side[1, 100] *= 100
        side[..., 500] *= 100
    assert not tensorcmp.allclose(actual, expected, criterion="auto:per_row=false")
    assert check(actual, expected)
    assert tensorcmp.isclose(da.from_array(actual, (1, 300, 333)), expected).all().compute()
    actual[2, 7, 7] += 1e-3
    assert not check(actual, expected)


def test_a_lost_column_and_a_bias_fail_as_they_do_on_one_machine():
    expected = np.random.default_rng(2).standard_normal(SHAPE, np.float32)
    expected[..., 17] *= 1e-4
    assert check(expected.astype(np.float16), expected)
    assert not check((expected * (np.arange(SHAPE[-1]) != 17)).astype(np.float16), expected)
    assert not check((expected * np.float32(1.0007)).astype(np.float16), expected)


def test_no_criterion_is_left_out():
    names = {name.lower() for name in tensorcmp.criteria.__all__}
    tested = {criterion.partition(":")[0] for criterion in CRITERIA}
    tested |= {"logits", "quantized", "topk"}  # on Dask, in test_quantized.py
    assert names - tested == {"baseline", "criterion", "onednnelement"}


@pytest.mark.parametrize(
    "chunks",
    [
        (-1, -1),
        ((1, 200, -1), (1, 200, -1)),
        ((-1, -1, 150), (1, -1, -1)),
        ((((3,), (0, 430, 0, 1), (1, 1000))), None),
        (None, (2, 250, 600)),
    ],
)
def test_any_chunks_and_one_side_in_memory(chunks):
    assert not check(*faulty(), chunks)


@pytest.mark.parametrize("shape", [(), (0,), (4, 0), (7,), (600_000,)])
def test_odd_shapes(shape):
    expected = np.random.default_rng(0).standard_normal(shape)
    chunks = (250_000, 3 if expected.size < 10 else 70_001)
    assert check(np.array(expected + 1), expected, chunks) == (expected.size == 0)
    mask = tensorcmp.isclose(da.from_array(expected, chunks[1]), expected).compute()
    assert mask.shape == shape and mask.all()


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float4_e2m1fn, ">f8", "i8", "c8"])
def test_types(dtype):
    actual, expected = noisy(0.1, (300, 1001))
    assert not check((4 * actual).astype(dtype), 4 * expected, ((70, 500), None))
    assert not check((4 * actual).astype(dtype), 4 * expected, (None, (70, 500)))


def test_passes_that_only_some_values_need():
    actual, expected = faulty()
    # A NaN makes MIGraphX's running maximum start again.
    actual[1, 3, 3] = np.nan
    assert not check(actual, expected, criterion=["migraphx", "auto"])
    # The sample misses these, so the scale takes a scan.
    expected = np.where(np.abs(expected) > 3.3, expected, 0)
    assert not check(expected * np.float32(1.001), expected)
    # Every row is borderline, and those across a seam are summed again on the client.
    ones = np.ones((600, 1001))
    assert check(ones + 0.0010625 * (1 - 1e-6), ones, (100, 70), criterion="auto:rtol=0.004")
    assert not check(ones + 0.0010625 * (1 + 1e-6), ones, (100, 70), criterion="auto:rtol=0.004")


def zero_every_eighth_column(x):
    return np.where(np.arange(x.shape[-1]) % 8 == 3, 0, x)


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("unwritten", zero_every_eighth_column),
        ("non_finite", lambda x: np.where(np.arange(600)[:, None] > 590, np.float32("nan"), x)),
        ("scaled", lambda x: x * 1.05),
        ("shifted", lambda x: np.roll(x, 1, 0)),
        ("transposed", lambda x: x.T.copy()),
    ],
)
def test_findings(code, fault):
    _, expected = noisy(0, (600, 600))
    reference = tensorcmp.compare(fault(expected), expected)
    assert code in [finding["code"] for finding in reference.to_dict()["tensors"][0]["findings"]]
    sides = da.from_array(fault(expected), 400), da.from_array(expected, 250)
    same(tensorcmp.compare(*sides), reference)


def test_warnings():
    actual, expected = noisy(1e-3, (600, 600))
    assert check(actual, expected, (400, 250), atol=9)
    with pytest.warns(tensorcmp.WeakPassWarning, match="zeros would pass"):
        tensorcmp.assert_close(actual, da.from_array(expected, 250), atol=9)
    scattered = da.from_array(expected, 250)
    same(tensorcmp.compare(scattered, scattered), tensorcmp.compare(expected, expected))


def test_a_baseline():
    (actual, expected), (trusted, _) = faulty(), noisy(1e-6)
    for ours, passes in [(actual, False), (noisy(1.5e-6)[0], True)]:
        reference = tensorcmp.compare(ours, expected, baseline=trusted)
        assert reference.passed == passes
        scattered = da.from_array(trusted, 200)
        same(tensorcmp.compare(ours, expected, baseline=scattered), reference)
        same(tensorcmp.compare(ours, da.from_array(expected, 300), baseline=scattered), reference)


SMALL = (3, 150, 700)


def extras(role):
    """Actual, expected, and keywords without which the first fault would be reported too."""
    actual, expected = noisy(1e-6, SMALL)
    rng = np.random.default_rng(2)
    keywords = {
        "where": {"where": rng.random(SMALL) < 0.8},
        "where rows": {"where": (rng.random(SMALL[:2]) < 0.8).astype(np.int64)},
        "where columns": {"where": rng.random((3, 1, 700)) < 0.8},
        "atol": {"atol": rng.uniform(1e-4, 2e-4, SMALL)},
        "atol columns": {"atol": rng.uniform(1e-4, 2e-4, 700).astype(np.float32)},
        "atol rows": {"atol": rng.uniform(1e-4, 2e-4, (150, 1)).astype(ml_dtypes.bfloat16)},
        "before": {"before": expected + rng.standard_normal(SMALL, np.float32)},
    }[role]
    return actual, expected, keywords


ROLES = ["where", "where rows", "where columns", "atol", "atol columns", "atol rows", "before"]


@pytest.mark.parametrize("role", ROLES)
def test_each_operand_may_be_on_either_machine(role):
    actual, expected, keywords = extras(role)
    wrong = actual.copy()
    wrong[1, 90:95] *= 1.01
    lazy = {key: da.from_array(x, (2, 70, 500)[-x.ndim :]) for key, x in keywords.items()}
    reference = tensorcmp.compare(wrong, expected, **keywords)
    close = tensorcmp.isclose(wrong, expected, **keywords)
    assert (
        not reference.passed and reference.to_dict() != tensorcmp.compare(wrong, expected).to_dict()
    )
    for pair_is_lazy, own in [(True, lazy), (True, keywords), (False, lazy)]:
        sides = [wrong, expected]
        if pair_is_lazy:
            sides = [da.from_array(wrong, (2, 100, -1)), da.from_array(expected, (1, -1, 333))]
        same(tensorcmp.compare(*sides, **own), reference)
        assert np.array_equal(tensorcmp.isclose(*sides, **own).compute(), close)
        assert not tensorcmp.allclose(*sides, **own)
        tensorcmp.assert_close(actual, sides[1], **own)


def test_all_operands_at_once_and_by_name():
    actual, expected, keywords = extras("before")
    rows, tolerances = extras("where rows")[2]["where"], extras("atol columns")[2]["atol"]
    actual[rows == 0] = np.nan
    lazy = {"where": da.from_array(rows, 40), "atol": da.from_array(tolerances, 300)}
    reference = tensorcmp.compare(actual, expected, where=rows, atol=tolerances, **keywords)
    assert reference.passed
    same(tensorcmp.compare(da.from_array(actual, 99), expected, **lazy, **keywords), reference)
    ours, theirs = {"x": actual, "y": actual[..., 0]}, {"x": expected, "y": expected[..., 0]}
    for where, passes in [(lambda mask: mask, True), (lambda mask: {"y": mask}, False)]:
        reference = tensorcmp.compare(ours, theirs, where=where(rows), allow=0.01)
        assert reference.passed == passes
        same(tensorcmp.compare(ours, theirs, where=where(lazy["where"]), allow=0.01), reference)


def test_constant_and_empty_operands():
    actual, expected = noisy(1e-3, (40, 50))
    for value, passes in [(0.1, True), (1e-9, False)]:
        constant = np.broadcast_to(value, (50,))
        assert check(actual, expected, (20, None), atol=constant, where=[True]) == passes
    assert tensorcmp.allclose(actual, expected, atol=da.from_array(np.float64(0.1)))
    empty = da.zeros((4, 0), chunks=2)
    assert tensorcmp.isclose(empty, empty, where=da.ones(4, dtype=bool)).compute().shape == (4, 0)


@pytest.mark.parametrize("wrap", [np.asarray, lambda mask: da.from_array(mask, 70)])
def test_a_broadcast_mask_travels_at_its_own_size(wrap, monkeypatch):
    actual, expected, keywords = extras("where rows")
    mask, sizes, filling = keywords["where"].astype(np.int8), [], tasks._filling

    def measured(box, part):
        if str(part.dtype) in ("i8", "int8"):
            sizes.append(np.prod(part.shape))
        return filling(box, part)

    monkeypatch.setattr(tasks, "_filling", measured)
    assert tensorcmp.allclose(da.from_array(actual, 200), expected, where=wrap(mask))
    assert 0 < max(sizes) <= mask.size


def test_wrong_values_on_the_workers_are_refused(monkeypatch):
    ones, gathered, gather = da.ones(600_000, chunks=250_000), [], arrays.Chunked.gather

    def counted(self, indices, client):
        gathered.append(len(indices))
        return gather(self, indices, client)

    monkeypatch.setattr(arrays.Chunked, "gather", counted)
    last = da.arange(600_000, chunks=200_000) == 599_999
    for keyword, value, cause in [
        ("atol", -1.0, "negative"),
        ("atol", np.nan, "NaN"),
        ("where", 2, "0 or 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tensorcmp.allclose(ones, ones + 0, **{keyword: da.where(last, value, 1)})
    assert sum(gathered) < 100_000


def test_a_callers_check_sees_the_arrays_own_indices():
    actual, expected = faulty()
    spot = np.ravel_multi_index((2, 400, 7), SHAPE)
    criterion = Onednn(threshold=0.02, check=lambda element: element.index == spot)
    assert check(actual, expected, criterion=criterion)
    assert tensorcmp.isclose(da.from_array(actual, 300), expected, criterion=criterion).all()


def assert_nearly(found, wanted):
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys()
        found, wanted = list(found.values()), list(wanted.values())
    if isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            assert_nearly(*pair)
    else:
        assert found == (pytest.approx(wanted, rel=1e-6) if isinstance(wanted, float) else wanted)


@pytest.mark.parametrize("chunks", [(2, 150, 600), (-1, 100, -1)])
def test_large_grids_are_scanned_in_place(chunks, monkeypatch):
    monkeypatch.setattr(geometry, "MOST_REGROUPED", 0)
    actual, expected = faulty()
    sides = da.from_array(actual, chunks), da.from_array(expected, chunks)
    grid = geometry.Grid(sides[0].chunks)
    assert geometry.partitions([grid, grid]) == grid.boxes()
    for other in (sides[1], sides[1].rechunk(222), expected):
        found = tensorcmp.compare(sides[0], other, criterion=["auto", "migraphx"])
        wanted = tensorcmp.compare(actual, expected, criterion=["auto", "migraphx"])
        assert_nearly(found.to_dict(), wanted.to_dict())
    # No element of this row fails, and no chunk has all of it.
    actual = expected.copy()
    assert tensorcmp.allclose(da.from_array(actual, chunks), sides[1])
    actual[2, 17] *= 1 + 3e-5
    assert not tensorcmp.allclose(da.from_array(actual, chunks), sides[1])


def test_containers_with_rules_and_other_kinds_of_input(tmp_path):
    actual, expected = noisy(1e-3, (6, 50, 40))
    rules = tmp_path / "rules.toml"
    rules.write_text('version = 1\n[[rule]]\nmatch = "turned"\ntranspose = [2, 0, 1]\n')
    theirs = {
        "turned": expected.transpose(2, 0, 1).copy(),
        "h": [torch.from_numpy(expected), np.broadcast_to(np.float32(1), expected.shape)],
        "short": expected[1:],
        "tied": expected,
        "plain": 1.0,
    }

    def ours(wrap):
        kept = {"turned": wrap(actual), "h": [wrap(actual), wrap(actual)], "short": wrap(actual)}
        return kept | {"twin": wrap(expected.copy()), "plain": 1.0}

    scattered = ours(lambda array: da.from_array(array, (4, 30, 25)))
    reference = tensorcmp.compare(ours(np.asarray), theirs, config=rules)
    assert "tied has the same content as twin" in str(reference)
    with dask.config.set(scheduler="threads"):
        same(tensorcmp.compare(scattered, theirs, config=rules), reference)
    np.save(tmp_path / "expected.npy", expected)
    assert not check(actual, tmp_path / "expected.npy", (20, None))
    with pytest.raises(tensorcmp.MismatchError, match=r"h\[0\]"):
        tensorcmp.assert_close(scattered, theirs)


def test_isclose_is_a_lazy_array():
    actual, expected = faulty()
    reference = tensorcmp.isclose(actual, expected)
    assert 0 < reference.sum() < reference.size
    ours = da.from_array(actual, (2, 100, 700))
    for theirs in (da.from_array(expected, 333), expected):
        mask = tensorcmp.isclose(ours, theirs)
        assert isinstance(mask, da.Array) and mask.chunks == ours.chunks
        assert np.array_equal(mask.compute(), reference)
    with pytest.raises(ValueError, match="shape mismatch"):
        tensorcmp.isclose(ours, expected[1:])
    with pytest.raises(ValueError, match="whole tensor"):
        tensorcmp.isclose(ours, expected, criterion="metric:min_cosine=0.9")


def test_chunks_of_unknown_size():
    values = da.arange(1000.0, chunks=300)
    odd = values[values % 2 == 1]
    assert tensorcmp.allclose(odd, np.arange(1.0, 1000, 2), criterion="exact")
    assert np.isnan(odd.shape[0])


class Planted(Exception):
    pass


@pytest.mark.parametrize("function", [tensorcmp.allclose, tensorcmp.compare])
@pytest.mark.parametrize("criterion", ["exact", "auto"])
def test_a_faulty_graph_is_an_error_and_never_a_pass(function, criterion):
    def raising(chunk):
        raise Planted

    # A failed read yields zeros, which here would be the right answer.
    zeros = da.zeros(9000, chunks=5000)
    for fault, error, message in [
        (raising, Planted, None),
        (np.float32, ValueError, r"should be f64 \[.000\], but is f32"),
        (lambda chunk: chunk[1:], ValueError, r"but is f64 \[.999\]"),
        (np.ma.masked_array, TypeError, "masked"),
    ]:
        broken = zeros.map_blocks(fault, meta=np.empty(0))
        for sides in [(zeros, broken), ([broken, 1], [zeros, 1])]:
            with pytest.raises(error, match=message):
                function(*sides, criterion=criterion)


@pytest.mark.parametrize("keep", [slice(1, None), slice(0, -1), slice(0, 0)])
def test_a_lost_partition_is_an_error_and_never_a_pass(keep, monkeypatch):
    plan = geometry.partitions
    monkeypatch.setattr(geometry, "partitions", lambda grids: plan(grids)[keep])
    ones = da.ones(1 << 20, chunks=1 << 18)
    with pytest.raises(ValueError, match="do not understand each other"):
        tensorcmp.allclose(ones, ones + 0, criterion="exact")


def test_a_worker_of_another_release_objects():
    with pytest.raises(RuntimeError, match=r"client has tensorcmp 0\.0\.1, but a worker has"):
        tasks.run("0.0.1", "a_task_of_that_release")


def test_misuse():
    with pytest.raises(TypeError, match=r"distributed\.Client"):
        tensorcmp.compare([1], [1], client="threads")
    with pytest.raises(TypeError, match="actual at x: an array of <U1"):
        tensorcmp.compare({"x": da.from_array(np.array(["a"]))}, {"x": 1})
