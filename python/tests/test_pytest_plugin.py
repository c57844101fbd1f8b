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
    pytester.makepyfile("def test_it(tensor_snapshot): tensor_snapshot(1), tensor_snapshot(2, '0')")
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
