"""The plugin, in real pytest runs."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import tensorcmp

STORED = Path(__file__).parents[2] / "crates/tensorcmp-io/tests/fixtures/snapshot-1.safetensors"


@pytest.fixture
def run(pytester, monkeypatch):
    def run(*flags, value="1.0"):
        monkeypatch.setenv("VALUE", value)
        return pytester.runpytest_subprocess("-p", "no:hypothesispytest", *flags)

    return run


@pytest.fixture
def run_here(pytester, monkeypatch):
    """As `run`, but far quicker, in this process."""

    def run_here(*flags, value="1.0"):
        monkeypatch.setenv("VALUE", value)
        return pytester.runpytest_inprocess("-p", "no:hypothesispytest", *flags)

    return run_here


def snapshots(pytester):
    files = (path for path in pytester.path.glob("__snapshots__/**/*") if path.is_file())
    return {path.name: path for path in files}


def test_a_shorter_loop_does_not_pass(pytester, run):
    pytester.makepyfile(
        test_model="""
        import os

        def test_steps(tensor_snapshot):
            for step in range(int(os.environ["VALUE"])):
                tensor_snapshot(step + 1)
        """
    )
    run("--tensorcmp-update", value="3")
    shorter = run(value="1")
    assert shorter.ret == 1
    shorter.stdout.fnmatch_lines(["*nothing was compared with*test_steps.1.safetensors"])
    run("--tensorcmp-update", value="1")
    assert list(snapshots(pytester)) == ["test_steps.0.safetensors"]


def test_the_life_of_a_snapshot(pytester, run):
    pytester.makepyfile(
        test_model="""
        import os
        import numpy as np

        def test_output(tensor_snapshot):
            tensor_snapshot(np.full((2, 3), eval(os.environ["VALUE"])).T)
            tensor_snapshot({"a": [np.arange(3), 0.5]}, "state", criterion="exact")
        """
    )
    missing = run()
    missing.assert_outcomes(failed=1)
    missing.stdout.fnmatch_lines(["*there is no snapshot*", "*--tensorcmp-update*"])
    assert not snapshots(pytester)

    run("--tensorcmp-update").stdout.fnmatch_lines(["tensorcmp: snapshots written: 2"])
    files = snapshots(pytester)
    assert sorted(files) == ["test_output.0.safetensors", "test_output.state.safetensors"]
    assert load_file(files["test_output.0.safetensors"])["value"].tolist() == [[1, 1]] * 3
    written = {name: path.read_bytes() for name, path in files.items()}

    run(value="1 + 1e-12").assert_outcomes(passed=1)
    run(value="1.1").stdout.fnmatch_lines(["*6 of 6 elements*", "*1 failed*"])
    run(value="np.float16(1)").stdout.fnmatch_lines(
        ["*is f16, but its snapshot is f64*", "*1 fail*"]
    )
    assert {name: path.read_bytes() for name, path in snapshots(pytester).items()} == written

    files["test_output.0.safetensors"].write_bytes(written["test_output.0.safetensors"][:-1])
    run().stdout.fnmatch_lines(["*test_output.0.safetensors: the file is truncated*"])


def test_parallel_workers_each_have_their_own_files(pytester, run):
    pytester.makepyfile(
        """
        import ml_dtypes, numpy as np, pytest

        CASES = ["a", "A", "a/b", "a-b", "../../x", "y" * 300, "y" * 301, "é"]
        TYPES = ["complex128", "bfloat16", "float8_e3m4", "float4_e2m1fn", "float6_e2m3fn", "int4"]

        @pytest.mark.parametrize("case", CASES)
        def test_names(tensor_snapshot, case):
            tensor_snapshot([CASES.index(case), np.nan], case)

        @pytest.mark.parametrize("dtype", TYPES)
        class TestTypes:
            def test_names(self, tensor_snapshot, dtype):
                arrays = [np.arange(n).astype(getattr(ml_dtypes, dtype, dtype)) for n in (3, 4)]
                tensor_snapshot(arrays, criterion="exact:bits=true")
        """
    )
    updated = run("-n", "2", "--tensorcmp-update")
    updated.stdout.fnmatch_lines(["tensorcmp: snapshots written: 14"])
    assert len({name.lower() for name in snapshots(pytester)}) == 14
    run("-n", "2").assert_outcomes(passed=14)


def test_one_name_serves_one_snapshot(pytester, run):
    pytester.makepyfile("def test_it(tensor_snapshot): [tensor_snapshot(1, x) for x in '00']")
    run("--tensorcmp-update").stdout.fnmatch_lines(["*already has a snapshot named '0'*"])


def test_our_frames_are_hidden(pytester, run):
    pytester.makepyfile(
        """
        import tensorcmp, tensorcmp.numpy

        def test_ours(): tensorcmp.assert_close(1, 2)
        def test_misuse(): tensorcmp.assert_close({"a": object()}, 2)
        def test_drop_in(): tensorcmp.numpy.assert_allclose(1, 2)
        def test_snapshot(tensor_snapshot): tensor_snapshot(1)
        """
    )
    result = run("--tb=short")
    result.assert_outcomes(failed=4)
    result.stdout.no_fnmatch_line("*tensorcmp/*.py:*")


def test_a_snapshot_of_version_1_still_opens(pytester, run):
    folder = pytester.path / "__snapshots__" / "test_old"
    folder.mkdir(parents=True)
    shutil.copy(STORED, folder / "test_it.0.safetensors")
    shutil.copy(STORED, folder / "test_it.All-4-11ee4dfe4871.safetensors")
    pytester.makepyfile(
        test_old="""
        import ml_dtypes, numpy as np

        def test_it(tensor_snapshot):
            types = ["float32", "complex128", "float4_e2m1fn", "int4"]
            values = {t: np.array([[1, -2], [3, 4]]).astype(getattr(ml_dtypes, t, t)) for t in types}
            tensor_snapshot(values, criterion="exact:bits=true")
            tensor_snapshot(values, "All 4")
        """
    )
    run().assert_outcomes(passed=1)
    assert tensorcmp.compare(STORED, STORED).passed
    stored = STORED.read_bytes()
    header = json.loads(stored[8 : 8 + int.from_bytes(stored[:8], "little")])
    assert header["__metadata__"]["tensorcmp.snapshot"] == "1"


# Each writes three snapshots if VALUE is 0. Otherwise it changes one, and goes wrong in its way.
TROUBLED = """
import os, unittest
import pytest

VALUE = int(os.environ["VALUE"])

@pytest.fixture
def shoot(tensor_snapshot):
    return lambda: [tensor_snapshot(VALUE + 1) for _ in range(1 if VALUE else 3)]

@pytest.fixture
def bad_teardown():
    yield
    assert not VALUE

def test_fails_later(shoot):
    shoot()
    assert not VALUE

def test_is_skipped_later(shoot):
    shoot()
    VALUE and pytest.skip()

def test_first_fixture(bad_teardown, shoot): shoot()
def test_last_fixture(shoot, bad_teardown): shoot()

@pytest.mark.parametrize("end", [pytest.fail, pytest.skip, pytest.xfail])
def test_subtest(request, subtests, end):
    with subtests.test():
        VALUE and end("trouble")
    with subtests.test():
        request.getfixturevalue("shoot")()

@pytest.mark.parametrize("strict", [False, True])
def test_known_to_be_wrong(request, shoot, strict):
    request.applymarker(pytest.mark.xfail(VALUE > 0, reason="wrong", strict=strict))
    shoot()

class TestOfUnittest(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def adopt(self, shoot):
        self.shoot = shoot

    def check(self, end):
        with self.subTest():
            VALUE and end("trouble")
        self.shoot()

    def test_fails(self): self.check(self.fail)
    def test_skips(self): self.check(self.skipTest)

    def test_cleanup(self):
        self.addCleanup(self.assertFalse, VALUE)
        self.shoot()

def test_interrupted(shoot):
    shoot()
    if VALUE == 1:
        raise KeyboardInterrupt
    assert not VALUE
"""


def contents(pytester):
    return {name: path.read_bytes() for name, path in snapshots(pytester).items()}


def test_an_update_leaves_the_files_of_a_test_that_did_not_wholly_pass(
    pytester, run, run_here, monkeypatch
):
    pytester.makepyfile(TROUBLED)
    monkeypatch.setenv("TMPDIR", str(staging := pytester.mkdir("staging")))
    assert run_here("--tensorcmp-update", value="0").ret == 0
    before = contents(pytester)
    assert len(before) == 3 * 13
    assert run("--tensorcmp-update", value="1").ret == pytest.ExitCode.INTERRUPTED
    parallel = run_here("--tensorcmp-update", "-n", "1", value="2")
    parallel.stdout.fnmatch_lines(["tensorcmp: snapshots not written, *: 13"])
    run_here("--tensorcmp-update", "--setup-only", value="0")
    assert contents(pytester) == before and not list(staging.glob("tensorcmp*"))


def test_only_the_run_that_passes_is_written(pytester, run_here):
    pytester.makeconftest(
        """
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            runtestprotocol(item, log=False, nextitem=nextitem)
        """
    )
    pytester.makepyfile(
        test_it="""
        import numpy as np

        runs = []

        def test_it(tensor_snapshot):
            runs.append(array := np.array([len(runs) + 1]))
            tensor_snapshot(array)
            array[0] = 99
            if len(runs) == 1:
                tensor_snapshot(1, "first")
                assert False
        """
    )
    run_here("--tensorcmp-update").assert_outcomes(passed=1)
    (path,) = snapshots(pytester).values()
    assert load_file(path)["value"].tolist() == [2]


def test_digits_are_names(pytester, run_here):
    pytester.makepyfile(
        test_it="""
        import os

        NAMES = os.environ["VALUE"]

        def test_named(tensor_snapshot):
            for name in NAMES:
                tensor_snapshot(int(name) + 1, name)

        def test_both(tensor_snapshot):
            tensor_snapshot(7), test_named(tensor_snapshot)

        def test_stored(tensor_snapshot):
            test_named(tensor_snapshot)
        """
    )
    run_here("--tensorcmp-update", value="012").assert_outcomes(passed=3)
    for name, path in snapshots(pytester).items():
        if name.startswith("test_stored"):
            path.rename(path.with_name(f"{name.split('-')[0]}.safetensors"))
    before = contents(pytester)
    assert len(before) == 10 and "test_stored.0.safetensors" in before
    run_here(value="0").assert_outcomes(passed=3)
    run_here("--tensorcmp-update", value="1").assert_outcomes(passed=3)
    assert contents(pytester) == before


def test_nothing_but_a_snapshot_is_replaced_or_deleted(pytester, run_here):
    pytester.makepyfile(
        test_it="""
        def test_blocked(tensor_snapshot): tensor_snapshot(1), tensor_snapshot(2)
        def test_free(tensor_snapshot): tensor_snapshot(1)
        """
    )
    folder = pytester.path / "__snapshots__" / "test_it"
    folder.mkdir(parents=True)
    for name in ("test_blocked.0", "test_free.0", "test_free.2"):
        shutil.copy(STORED, folder / f"{name}.safetensors")
    shutil.copy(STORED.with_name("capture-1.safetensors"), folder / "test_blocked.1.safetensors")
    shutil.copy(STORED.with_name("floats.safetensors"), folder / "test_free.1.safetensors")
    (replaced := folder / "test_free.0.safetensors").chmod(0o640)
    before = contents(pytester)
    result = run_here("--tensorcmp-update")
    result.stdout.fnmatch_lines(
        ["*test_blocked.1.safetensors: *not a snapshot*", "*1 failed, 1 p*"]
    )
    changed = {name for name, _ in before.items() - contents(pytester).items()}
    assert changed == {replaced.name, "test_free.2.safetensors"}
    assert replaced.stat().st_mode & 0o777 == 0o640


def test_a_snapshot_that_proves_little_gives_a_warning(pytester, run_here):
    pytester.makepyfile(
        """
        import numpy as np, pytest, tensorcmp

        @pytest.mark.parametrize(
            ("value", "code"),
            [(np.full(9, np.nan), "non_finite"), (np.zeros(9), "all_zero"), ([], "empty")],
        )
        def test_weak(tensor_snapshot, value, code):
            with pytest.warns(tensorcmp.WeakPassWarning, match=code) as warnings:
                tensor_snapshot(value)
            assert [warning.filename for warning in warnings] == [__file__]

        def test_strict(tensor_snapshot): tensor_snapshot(np.zeros(9), strict=True)
        def test_sound(tensor_snapshot): tensor_snapshot(np.arange(9.0))
        """
    )
    for flags in (["--tensorcmp-update"], []):
        run_here(*flags).assert_outcomes(passed=4, failed=1, warnings=0)
    assert len(snapshots(pytester)) == 4


def test_a_snapshot_takes_a_mask_a_precision_and_a_share(pytester, run_here):
    pytester.makepyfile(
        test_model="""
        import os
        import numpy as np
        import pytest

        def test_step(tensor_snapshot):
            k, x = float(os.environ["VALUE"]), np.linspace(1, 2, 100, dtype=np.float32)
            last = np.arange(100) == 99
            tensor_snapshot(x + k * last, "masked", where=~last)
            tensor_snapshot(x * np.float32(1 + k * 1e-4), "coarse", precision="bf16")
            tensor_snapshot(x + k * last, "mostly", criterion="exact", allow=0.01)
            with pytest.raises(ValueError, match="mask"):
                tensor_snapshot(x, "wrong", where=last[1:])
        """
    )
    assert run_here("--tensorcmp-update").ret == 0
    assert len(snapshots(pytester)) == 3
    folder = snapshots(pytester)["test_step.masked.safetensors"].parent
    shutil.copy(folder / "test_step.masked.safetensors", folder / "test_step.wrong.safetensors")
    assert run_here(value="3").ret == 0
    assert run_here(value="3000").ret == 1
