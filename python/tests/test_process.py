"""Living in a Python process: imports, threads, signals and forks."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, sys, threading
import numpy as np
import tensorcmp
endless = np.broadcast_to(np.float32(1), (1 << 48,))
"""


def run(script):
    """The timeout only turns a hang into a failure."""
    program = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(program, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_panic_is_an_ordinary_exception():
    script = """
        from tensorcmp._native import Worker
        try:
            Worker.codes_at(tensorcmp.Tensor.from_bytes(b"1", "u8"), [1])
        except RuntimeError as error:
            print(error)
        tensorcmp.assert_close(1, 1)
    """
    assert run(script).startswith("a bug in tensorcmp: assertion failed")


def test_no_framework_is_imported():
    script = """
        import tensorcmp.numpy
        tensorcmp.assert_close({"a": [1.0]}, {"a": np.ones(1)})
        frameworks = {"torch", "jax", "paddle", "ml_dtypes", "scipy", "pytest", "dask", "distributed"}
        print(sorted((frameworks | {"tensorcmp._dask"}) & set(sys.modules)))
    """
    assert run(script) == "[]"


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("function", ["allclose", "compare"])
def test_another_thread_runs_and_ctrl_c_is_answered(function, threads):
    # The timer's thread needs the interpreter lock to send the signal at all.
    script = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            tensorcmp.{function}(endless, endless, threads={threads})
        except KeyboardInterrupt:
            print(tensorcmp.allclose(endless[:1 << 20], endless[:1 << 20]))
    """
    assert run(script) == "True"


def test_a_forked_child_gets_threads_of_its_own():
    script = """
        x = np.ones(1 << 22)
        assert tensorcmp.allclose(x, x, threads=2)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if tensorcmp.allclose(x, x, threads=2) else 1)
        print(os.waitpid(child, 0)[1], tensorcmp.allclose(x, x + 1, threads=2))
    """
    assert run(script) == "0 False"


def test_many_threads_compare_at_once():
    script = """
        from concurrent.futures import ThreadPoolExecutor
        x = np.ones(1 << 19, np.float32)
        check = tensorcmp.criteria.Onednn(check=lambda element: tensorcmp.allclose(x, x))
        def job(k):
            y = x.copy()
            y[k] = 2
            return tensorcmp.allclose(y, x, criterion=check if k % 2 else "auto")
        print(list(ThreadPoolExecutor(4).map(job, range(12))) == [False, True] * 6)
    """
    assert run(script) == "True"


def test_ctrl_c_is_answered_while_files_are_opened_and_the_reading_ends(tmp_path):
    # These are 100 GB of text to parse.
    (tmp_path / "first.txt").write_text((" " * 100 + "0.5\n") * 100_000)
    for k in range(10_000):
        (tmp_path / f"{k}.txt").symlink_to("first.txt")
    script = f"""
        import time
        threads = set(os.listdir("/proc/self/task"))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            tensorcmp.compare({str(tmp_path)!r}, 1)
        except KeyboardInterrupt:
            while set(os.listdir("/proc/self/task")) - threads:
                time.sleep(0.01)
            print(tensorcmp.allclose({str(tmp_path / "0.txt")!r}, np.full(100_000, 0.5)))
    """
    assert run(script) == "True"


def test_a_jax_array_over_explicit_axes_is_read_in_pieces(monkeypatch):
    script = """
        import jax
        from tensorcmp import _arrays, _devices

        mesh = jax.make_mesh((2,), ("x",), (jax.sharding.AxisType.Explicit,))
        values = np.arange(64 * 6, dtype=np.float32).reshape(64, 6)
        with jax.set_mesh(mesh):
            for spec in jax.P("x"), jax.P(None, "x"):
                array = jax.device_put(values, jax.NamedSharding(mesh, spec))
                tensor = _devices.jax_in_pieces(array, _arrays.from_numpy)
                [entry] = tensorcmp.compare(tensor, values + (values == 200)).tensors
                assert entry.mismatches == 1 and tuple(entry.worst[0].index) == (33, 2)
    """
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=2")
    run(script)


def test_dask_may_plan_its_queries(monkeypatch):
    script = """
        import dask.array as da

        values = np.arange(600, dtype=np.float32).reshape(20, 30)
        actual, expected = da.from_array(values, (7, 9)), da.from_array(values.T.copy(), 11).T
        tensorcmp.assert_close(actual * 2, expected + expected, where=np.arange(20) > 2)
        wrong = actual + (actual == 95)
        assert tuple(tensorcmp.compare(wrong, expected).tensors[0].worst[0].index) == (3, 5)
        assert tensorcmp.isclose(wrong, values).compute().sum() == 599
        codes = tensorcmp.Tensor.quantized((actual % 7).astype("i1"), np.full((20, 3), 0.5), (1, 10))
        assert tensorcmp.allclose(codes, values % 7 / 2) and not tensorcmp.allclose(codes, values)
        rules = {"version": 1, "rule": [{"match": "w", "transpose": True}]}
        assert tensorcmp.allclose({"w": actual}, {"w": expected.T}, config=rules)
    """
    monkeypatch.setenv("DASK_ARRAY__QUERY_PLANNING", "true")
    run(script)
