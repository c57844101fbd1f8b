"""The ranks of a tensor-parallel run, against one whole run."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import tensorcmp

LAYERS = 3


def run(world):
    """Each rank's tensors, and the whole ones."""
    random, ranks, whole = np.random.default_rng(0), [{} for _ in range(world)], {}

    def add(name, expected, parts):
        whole[name] = expected
        for rank, part in zip(ranks, parts, strict=True):
            rank[name] = part.copy()

    def noise(*shape):
        return random.normal(size=shape).astype("f4")

    for n in range(LAYERS):
        add(f"h.{n}.up", x := noise(32, 12), np.split(x, world))
        add(f"h.{n}.down", x := noise(12, 32), np.split(x, world, 1))
        add(f"h.{n}.norm", x := noise(40), [x] * world)
        add(f"h.{n}.partial", (x := noise(world, 6, 40)).sum(0), x)
        x = noise(3, world, 4, 8)
        add(f"h.{n}.qkv", x.reshape(-1, 8), x.swapaxes(0, 1).reshape(world, -1, 8))
        add(f"h.{n}.kv", x := noise(8, 8), np.repeat(np.split(x, 2), world // 2, 0))
    add("embed", (x := noise(32, 8))[:29], np.split(x, world))
    add("uneven", x := noise(7, 5), np.array_split(x, world))
    add("ids", x := np.arange(6), [x] * world)
    return ranks, whole


def failures(ranks, whole, **keywords):
    report = tensorcmp.compare(ranks, whole, ranks=True, **keywords)
    assert tensorcmp.allclose(ranks, whole, ranks=True, **keywords) == report.passed
    return {tensor.name: tensor.ranks for tensor in report if not tensor}


@pytest.mark.parametrize("world", [2, 4])
def test_each_way_of_sharing_is_found(world, tmp_path):
    ranks, whole = run(world)
    for k, tensors in enumerate(ranks):
        save_file(tensors, tmp_path / f"tp_rank_{k:02}_of_{world}.safetensors")
    report = tensorcmp.compare(tmp_path, whole, ranks=True)
    assert report and len(report.tensors) == len(whole), report
    assert {pattern.expected[0]: pattern.steps[0] for pattern in report.patterns} == {
        "h.{n}.up": "join the ranks on axis 0",
        "h.{n}.down": "join the ranks on axis 1",
        "h.{n}.norm": "replicated on the ranks",
        "h.{n}.partial": "sum the ranks",
        "h.{n}.qkv": "join the ranks on axis 0, in 3 fused parts",
        "h.{n}.kv": "join the ranks on axis 0",
        "embed": "join the ranks on axis 0",
        "uneven": "join the ranks on axis 0",
        "ids": "replicated on the ranks",
    }
    assert [own.name for own in report.not_compared] == ["embed[29:32]"]
    narrow = [{x: w.astype(ml_dtypes.bfloat16) for x, w in rank.items()} for rank in ranks]
    assert failures(narrow, whole) == {}
    assert failures({f"rank{k}": rank for k, rank in enumerate(ranks)}, whole) == {}


@pytest.mark.parametrize("name", ["up", "down", "norm", "partial", "qkv", "kv"])
@pytest.mark.parametrize("factor", [0, 1.5])
@pytest.mark.parametrize(("world", "rank"), [(2, 0), (2, 1), (4, 3)])
def test_a_failure_names_its_rank(world, rank, factor, name):
    ranks, whole = run(world)
    ranks[rank][f"h.1.{name}"] *= factor
    assert failures(ranks, whole) == {f"h.1.{name}": (rank,)}
    assert f"rank {rank}" in str(tensorcmp.compare(ranks, whole, ranks=True))


def test_replicas_must_be_equal_unless_a_rule_says_otherwise():
    ranks, whole = run(4)
    ranks[2]["h.0.norm"][17] *= 1 + 2e-7
    assert failures(ranks, whole) == {"h.0.norm": (2,)}
    assert failures(ranks, whole, criterion={"*.norm": "ulp:max=4"}) == {}
    whole["h.0.norm"] += 1
    assert failures(ranks, whole, criterion={"*.norm": "ulp:max=4"}) == {"h.0.norm": (0, 1, 2, 3)}


def test_a_layer_that_lacks_its_reduction_is_no_sum():
    ranks, whole = run(2)
    for k, rank in enumerate(ranks):
        rank["h.1.norm"] = whole["h.1.norm"] / 2 + (-1) ** k * whole["h.0.norm"]
    assert list(failures(ranks, whole)) == ["h.1.norm"]


@pytest.mark.parametrize("shares", [(1, 0), (0.5, 0.5)])
def test_only_a_rule_makes_a_sum_of_what_looks_like_faulty_replicas(shares):
    whole = {"bias": np.arange(1.0, 9)}
    ranks = [{"bias": whole["bias"] * share} for share in shares]
    assert list(failures(ranks, whole)) == ["bias"]
    assert failures(ranks, whole, config={"rule": [{"match": "bias", "ranks": "summed"}]}) == {}


def test_swapped_ranks_and_a_lost_tensor_fail():
    ranks, whole = run(4)
    swapped = failures([ranks[0], ranks[2], ranks[1], ranks[3]], whole)
    assert swapped["h.0.up"] == swapped["h.2.down"] == (1, 2)
    del ranks[1]["h.0.norm"], ranks[3]["h.0.up"]
    report = tensorcmp.compare(ranks, whole, ranks=True)
    assert [x.message[:15] for x in report if not x] == ["rank 1 lacks it", "rank 3 lacks it"]
    rules = [{"match": "*.norm", "ranks": "replicated"}, {"match": "*.up", "ranks": {"join": 0}}]
    assert list(failures(ranks, whole, config={"rule": rules})) == ["h.0.up"]


def test_renames_maps_and_rules_apply_on_each_rank():
    q, k = np.arange(32.0).reshape(8, 4), -np.arange(16.0).reshape(4, 4)
    parts = zip(np.split(q, 2), np.split(k, 2), strict=True)
    ranks = [{"model.qk": np.concatenate(own).T} for own in parts]
    steps = [{"transpose": True}, {"split": 0, "sizes": [2, 1]}]
    keywords = {"rename": {"model.": ""}}
    split = {"map": [{"actual": "qk", "expected": ["q", "k"], "steps": steps}]}
    assert failures(ranks, {"q": q, "k": k}, config=split, **keywords) == {}
    rule = {"match": "qk", "transpose": True, "ranks": {"join": 0, "sizes": [2, 1]}}
    fused = {"qk": np.concatenate([q, k])}
    assert failures(ranks, fused, config={"rule": [rule]}, **keywords) == {}


def test_files_of_one_tensor_are_joined_whatever_its_name(tmp_path):
    (tmp_path / "ranks").mkdir()
    np.save(tmp_path / "reference.npy", whole := np.arange(8.0))
    for error, wrong in ((0, {}), (1, {"reference": (1,)})):
        for k in range(2):
            save_file({"out": whole + k * error}, tmp_path / f"ranks/{k}.safetensors")
        assert failures(tmp_path / "ranks", tmp_path / "reference.npy") == wrong


def test_a_fused_qkv_may_have_fewer_heads_of_k_and_v():
    whole = np.random.default_rng(0).normal(size=(96, 8))
    pieces = zip(*(np.split(part, 4) for part in np.split(whole, [64, 80])), strict=True)
    ranks = [{"qkv": np.concatenate(own)} for own in pieces]
    assert failures(ranks, {"qkv": whole}) == {}
    ranks[2]["qkv"][-1] = 0
    assert failures(ranks, {"qkv": whole}) == {"qkv": (2,)}


def test_rows_that_only_the_last_rank_adds_are_no_padding():
    rows = np.random.default_rng(0).normal(size=(35, 8))
    assert failures([{"w": x} for x in np.split(rows, [8, 16, 24])], {"w": rows[:32]})


def test_a_folder_that_is_not_of_ranks_is_refused(tmp_path):
    whole = np.arange(8.0)
    for k, part in enumerate(np.split(whole, 4)):
        np.save(tmp_path / f"rank{k}.npy", part)
    assert tensorcmp.allclose(tmp_path, whole, ranks=True)
    with pytest.raises(ValueError, match="cannot be paired by content"):
        tensorcmp.compare(tmp_path, whole, ranks=True, pair="content")
    (tmp_path / "rank2.npy").unlink()
    with pytest.raises(ValueError, match="rank 2 is missing"):
        tensorcmp.compare(tmp_path, whole, ranks=True)
    np.save(tmp_path / "other.npy", whole)
    with pytest.raises(ValueError, match="needs a file for each rank"):
        tensorcmp.compare(tmp_path, whole, ranks=True)
