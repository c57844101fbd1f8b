"""A real cluster of worker processes, on the loopback interface."""

import json
import os
import signal
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster, WorkerPlugin
from safetensors.numpy import save_file

import tensorcmp
from tensorcmp._dask.arrays import Graph
from tensorcmp.criteria import Onednn

LAYERS = [f"h.{k}.w" for k in range(12)]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    folder = str(tmp_path_factory.mktemp("workers"))
    cluster = LocalCluster(n_workers=2, local_directory=folder, **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def same(report, reference):
    assert report.to_dict() == reference.to_dict()
    assert str(report) == str(reference)


def kill_one_part_way(client, prefix, marker):
    """The first worker to have finished two such tasks dies as it begins its third."""

    class Killer(WorkerPlugin):
        finished = 0

        def transition(self, key, start, finish, **_):
            if prefix in str(key) and start == "executing" and finish == "memory":
                self.finished += 1
            if prefix in str(key) and finish == "executing" and self.finished >= 2:
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    client.wait_for_workers(2)
    client.register_plugin(Killer(), name="killer")
    return set(client.nthreads())


def arrays():
    rng = da.random.default_rng(0)
    expected = rng.standard_normal((4000, 1000), chunks=(400, 1000)).astype(np.float32)
    rows = da.arange(4000, chunks=400)[:, None]
    return da.where(rows // 10 == 271, expected * np.float32(1.05), expected), expected


def test_arrays_stay_on_the_workers_and_outlive_one(client, tmp_path, monkeypatch):
    reference = tensorcmp.compare(*map(np.asarray, arrays()))
    assert not reference.passed

    def on_a_worker(chunk, own=os.getpid()):  # noqa: B008
        assert os.getpid() != own
        return chunk

    received, compute = [], Graph.compute
    monkeypatch.setattr(
        Graph, "compute", lambda *all: received.extend(answers := compute(*all)) or answers
    )
    sides = [side.map_blocks(on_a_worker, meta=side._meta) for side in arrays()]
    before = kill_one_part_way(client, "tensorcmp-scan", tmp_path / "killed")
    same(tensorcmp.compare(*sides, client=client), reference)
    assert (tmp_path / "killed").exists() and len(before & set(client.nthreads())) == 1
    assert 0 < sum(map(len, received)) < sides[0].nbytes / 20


@pytest.mark.parametrize("has_room", [True, False])
def test_chunks_are_computed_once_if_there_is_room(client, has_room, tmp_path, monkeypatch):
    def logged(chunk, log=str(tmp_path / "log")):
        with open(log, "a") as file:
            file.write(".")
        return chunk

    if not has_room:
        monkeypatch.setattr("tensorcmp._dask.arrays._MOST_KEPT", 0)
    ones = da.ones(9000, chunks=3000)
    assert tensorcmp.allclose(ones, ones.map_blocks(logged, meta=np.empty(0)), client=client)
    assert (tmp_path / "log").read_text() == "..." * (1 if has_room else 3)


def test_the_default_client_a_check_and_a_mask(client):
    actual, expected = (side[2500:2800] for side in arrays())
    criterion = Onednn(check=lambda element: element.index // 1000 in range(210, 220))
    reference = tensorcmp.isclose(np.asarray(actual), np.asarray(expected))
    with client.as_current():
        assert tensorcmp.allclose(actual, expected, criterion=criterion)
        assert not tensorcmp.allclose({"x": actual}, {"x": expected.compute()})
        assert np.array_equal(tensorcmp.isclose(actual, expected).compute(), reference)


def save_sharded(folder, tensors, count):
    folder.mkdir()
    homes = {
        name: f"model-{k % count + 1:05}-of-{count:05}.safetensors"
        for k, name in enumerate(tensors)
    }
    for shard in set(homes.values()):
        save_file({name: tensors[name] for name in homes if homes[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))


@pytest.fixture
def checkpoints(tmp_path, monkeypatch):
    """As paths relative to a working directory that is not the workers'."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    expected = {name: rng.standard_normal((300, 1000), np.float32) for name in LAYERS}
    expected |= {"empty": np.zeros(0), "turned": np.arange(6.0).reshape(2, 3)}
    actual = {name: tensor.astype(np.float16) for name, tensor in expected.items()}
    save_sharded(tmp_path / "trusted", actual, 1)
    actual["h.10.w"] *= 1.05
    actual["h.4.w"][17] = 0
    actual["turned"] = actual["turned"].T.copy()
    actual["extra"] = actual.pop("h.7.w")
    save_sharded(tmp_path / "actual", actual, 3)
    save_sharded(tmp_path / "expected", expected, 5)
    return "actual", "expected"


def test_sharded_checkpoints_outlive_a_worker(client, checkpoints, tmp_path):
    reference = tensorcmp.compare(*checkpoints)
    summary = reference.to_dict()["summary"]
    assert (summary["close"], summary["different"], summary["unpaired"]) == (9, 3, 2)
    before = kill_one_part_way(client, "tensorcmp-compare", tmp_path / "killed")
    same(tensorcmp.compare(*checkpoints, client=client), reference)
    assert (tmp_path / "killed").exists() and len(before & set(client.nthreads())) == 1


def test_checkpoints_with_rules_and_a_baseline(client, checkpoints, tmp_path):
    rules = "version = 1\n[[rule]]\nmatch = 'turned'\ntranspose = true"
    (tmp_path / "rules.toml").write_text(rules)
    mended = {"config": "rules.toml", "rename": {"extra": "h.7.w"}}
    for options, passes in [
        (mended | {"ignore": "h.4.w"}, False),
        (mended | {"ignore": ["h.4.w", "h.10.w"], "baseline": "trusted"}, True),
        ({"only": ["h.1.w", "extra"]}, False),
        ({"only": "empty"}, True),
        ({"only": "empty", "strict": True}, False),
    ]:
        reference = tensorcmp.compare(*checkpoints, **options)
        same(tensorcmp.compare(*checkpoints, client=client, **options), reference)
        assert tensorcmp.allclose(*checkpoints, client=client, **options) == passes
    with pytest.raises(tensorcmp.MismatchError, match=r"h\.10\.w"):
        tensorcmp.assert_close(*checkpoints, client=client)
    with pytest.warns(tensorcmp.WeakPassWarning, match="zeros would pass"):
        tensorcmp.assert_close(*checkpoints, only="h.1.w", atol=9, client=client)
    with pytest.raises(ValueError, match="paths for all"):
        tensorcmp.compare("actual", np.ones(3), client=client)


@pytest.mark.parametrize("afterwards", [None, "version = 1\ncriterion = 'allclose:atol=99'"])
def test_the_workers_never_read_the_rules_file(client, checkpoints, afterwards, monkeypatch):
    assert os.getcwd() not in client.run(os.getcwd).values()
    rules, get = Path("rules.toml"), client.get
    files = (*checkpoints, "only = ['h.1.w', 'h.2.w']\n[[rule]]\nmatch = 'h.2.w'\n")
    lazy = ({"x": da.ones(9, chunks=4)}, {"x": np.full(9, 1 + 1e-13)}, "[[rule]]\nmatch = 'x'\n")

    def once_the_file_is_changed(*arguments, **keywords):
        rules.unlink(missing_ok=True) if afterwards is None else rules.write_text(afterwards)
        return get(*arguments, **keywords)

    monkeypatch.setattr(client, "get", once_the_file_is_changed)
    for actual, expected, start in (files, lazy):
        text = f"version = 1\n{start}criterion = 'exact'"
        rules.write_text(text)
        reference = tensorcmp.compare(actual, expected, config=rules)
        assert reference.summary.different == 1
        same(tensorcmp.compare(actual, expected, config=rules, client=client), reference)
        assert not rules.exists() or rules.read_text() != text


def test_checkpoints_with_further_operands(client, checkpoints):
    rows = np.arange(300) != 17
    np.save("rows.npy", rows)
    save_file({"h.4.w": rows}, "masks.safetensors")
    save_file({"h.4.w": np.where(rows, 0.01, 9.0)[:, None]}, "atol.safetensors")
    save_file({"h.4.w": np.full((300, 1000), 9, np.float32)}, "before.safetensors")
    forgiving = Onednn(check=lambda element: element.index // 1000 == 17 or element.diff < 0.01)
    for options, passes in [
        ({}, False),
        ({"where": "rows.npy"}, True),
        ({"where": "masks.safetensors", "precision": "bf16"}, True),
        ({"atol": "atol.safetensors"}, True),
        ({"before": "before.safetensors", "where": "rows.npy"}, True),
        ({"before": "before.safetensors"}, False),
        ({"criterion": {"h.4.w": forgiving}}, True),
        ({"config": {"criterion": "allclose:atol=0.01", "allow": 0.004}}, True),
    ]:
        reference = tensorcmp.compare(*checkpoints, only="h.4.w", **options)
        assert reference.passed == passes, options
        same(tensorcmp.compare(*checkpoints, only="h.4.w", client=client, **options), reference)
    with pytest.raises(ValueError, match="where is no path"):
        tensorcmp.compare(*checkpoints, where=rows, client=client)


def test_a_mask_on_the_client_or_the_workers(client):
    actual, expected = (side[2500:2800] for side in arrays())
    rows = np.arange(300) // 10 != 21
    reference = tensorcmp.compare(np.asarray(actual), np.asarray(expected), where=rows)
    assert reference.passed
    for mask in (torch.from_numpy(rows), da.from_array(rows, 70)):
        same(tensorcmp.compare(actual, expected, where=mask, client=client), reference)


def test_captures_keep_their_order_and_first_divergence(client, tmp_path):
    names, paths = ["stem", "body", "neck", "head"], [tmp_path / "actual", tmp_path / "expected"]
    torch.manual_seed(0)
    model, inputs = torch.nn.Sequential(), torch.randn(50, 64)
    for name in names:
        model.add_module(name, torch.nn.Linear(64, 64))
    for path in reversed(paths):
        with tensorcmp.capture(model, path):
            model(inputs)
        model.neck.bias.data.zero_()
    report = tensorcmp.compare(*paths, client=client)
    same(report, tensorcmp.compare(*paths))
    assert [tensor["name"] for tensor in report.to_dict()["tensors"]][1:5] == names
    assert report.tensors[0].name == "(input)[input]"
    assert report.to_dict()["first_divergence"] == "neck"


def test_a_report_on_very_many_tensors_is_as_short(client, tmp_path):
    tensors = dict.fromkeys(map(str, range(20_001)), np.ones(2))
    save_file(tensors, tmp_path / "expected")
    save_file(tensors | {"7": np.zeros(2)}, tmp_path / "actual")
    paths = tmp_path / "actual", tmp_path / "expected"
    report = tensorcmp.compare(*paths, client=client)
    assert len(report.to_dict()["tensors"][7]["worst"]) == 1
    assert str(report) == str(tensorcmp.compare(*paths))


def test_a_worker_that_sees_other_files_objects(client, checkpoints, tmp_path, monkeypatch):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.setattr(os, "getcwd", lambda: str(elsewhere))
    with pytest.raises(OSError, match="elsewhere/actual"):
        tensorcmp.compare(*checkpoints, client=client)
    for name in checkpoints:
        save_sharded(elsewhere / name, {layer: np.ones(3) for layer in LAYERS}, 1)
    with pytest.raises(OSError, match="same files at the same paths"):
        tensorcmp.allclose(*checkpoints, only="h.1.w", client=client)


def test_the_workers_are_told_how_to_read_raw_files(client, tmp_path):
    values, paths = np.arange(12.0).reshape(3, 4), [tmp_path / f"{k}.bin" for k in "aeb"]
    for array, path in zip([values.T + 1, values, values.T], paths, strict=True):
        array.astype(np.float64 if array is values else np.float16).tofile(path)
    options = {"dtype": "f64", "shape": (3, 4), "actual_dtype": np.float16, "actual_layout": "ba"}
    report = tensorcmp.compare(*paths[:2], baseline=paths[2], client=client, **options)
    same(report, tensorcmp.compare(*paths[:2], baseline=paths[2], **options))
    assert report.to_dict()["tensors"][0]["metrics"]["max_abs_error"] == 1
