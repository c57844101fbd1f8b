"""Change any one number in any input, and the comparison fails or says that it passed it over."""

import gzip
import json
import pickle
import shutil

import gguf
import h5py
import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
import torch.distributed.checkpoint
import zarr
from onnx import helper, numpy_helper

import tensorcmp


class Numbers:
    """Seeded numbers for a writer to store. One of those that it asks for can be made to differ."""

    def __init__(self, changed=None):
        self.random, self.changed = np.random.default_rng(0), changed
        # For each request, part of the name that `not_compared` may list it under.
        self.excuses = []

    def array(self, *shape, dtype=np.float32, excuse=None):
        values = self.random.integers(2, 100, shape)
        place = self.random.integers(values.size)
        if len(self.excuses) == self.changed:
            values.flat[place] += 1
        self.excuses.append(excuse)
        return values.astype(dtype)

    def tensor(self, *shape, **options):
        return torch.from_numpy(self.array(*shape, **options))

    def int(self, excuse=None):
        return self.array(1, dtype=int, excuse=excuse).item()

    def float(self, excuse=None):
        return self.int(excuse) + 0.5


def npy(path, n):
    with path.open("wb") as file:
        np.save(file, n.array(3, 4))


def npz(path, n):
    with path.open("wb") as file:
        np.savez_compressed(file, a=n.array(3, 4), b=n.array(5, dtype=np.int64), c=n.float())


def safe(path, n):
    notes = {"format": "pt", "step": str(n.int("step"))}
    safetensors.numpy.save_file({"w": n.array(3, 4), "b": n.array(4)}, path, notes)


def checkpoint(path, n, **options):
    weight = torch.nn.Parameter(n.tensor(2, 3))
    weight.scale, weight.amax = n.float(), n.tensor(1)
    state = {
        "model": {"w": weight, "numpy": n.array(2, 2), "scalar": np.float32(n.float())},
        "losses": [n.float(), n.float()],
        "ragged": [n.int(), [n.int(), (n.float(), n.tensor(2))]],
        "odd": [complex(n.int(), n.int()), range(n.int()), {n.int()}, torch.Size([n.int()])],
        "bytes": bytes([n.int()]),
        n.int(): n.float(),
        "view": torch.cat([n.tensor(4), n.tensor(4, excuse="")])[:4],
    }
    torch.save(state, path, **options)


def legacy_checkpoint(path, n):
    checkpoint(path, n, _use_new_zipfile_serialization=False)


def gguf_model(path, n):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_rope_freq_base(n.float())
    writer.add_block_count(n.int())
    writer.add_string("llama.rope.scaling.type", f"yarn{n.int()}")
    writer.add_token_list(["a", str(n.int())])
    writer.add_token_scores([n.float(), n.float()])
    writer.add_array("nested", [[n.float()], [n.float(), n.float()]])
    writer.add_file_type(n.int("general.file_type"))
    writer.add_tensor("w", n.array(2, 3))
    kind = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor("q", gguf.quantize(n.array(2, 32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def onnx_model(path, n):
    def node(operator, output, **attributes):
        return helper.make_node(operator, [], [output], **attributes)

    def tensor(name=None):
        return numpy_helper.from_array(n.array(2, 3), name)

    labels = helper.make_tensor("", onnx.TensorProto.STRING, [1], [str(n.int()).encode()])
    place = numpy_helper.from_array(np.array([n.int()]))
    sparse = helper.make_sparse_tensor(numpy_helper.from_array(n.array(1)), place, [200])
    branch = helper.make_graph([node("Constant", "k", value=tensor())], "b", [], [], [tensor("w")])
    nodes = [
        node("Constant", "c0", value=tensor()),
        node("Constant", "c1", value_float=n.float()),
        node("Constant", "c2", value_ints=[n.int(), n.int()]),
        node("Constant", "c3", value=labels),
        node("Constant", "c4", sparse_value=sparse),
        node("ConstantOfShape", "filled", value=numpy_helper.from_array(n.array(1))),
        node("LinearRegressor", "y", coefficients=[n.float(), n.float()], targets=n.int()),
        node("LeakyRelu", "z", alpha=n.float()),
        node(
            "Custom", "u", mode=f"m{n.int()}", names=["a", str(n.int())], many=[tensor(), tensor()]
        ),
        node("If", "v", then_branch=branch),
    ]
    listed = helper.make_tensor("listed", onnx.TensorProto.INT64, [2], [n.int(), n.int()])
    graph = helper.make_graph(nodes, "main", [], [], [tensor("w"), listed])
    body, default = [node("Constant", "k", value=tensor())], helper.make_attribute("p", n.float())
    function = helper.make_function("own", "f", [], ["k"], body, [], attribute_protos=[default])
    model = helper.make_model(graph, functions=[function], model_version=n.int("graph"))
    helper.set_model_props(model, {"accuracy": str(n.float("accuracy"))})
    model.training_info.add().algorithm.initializer.append(tensor("moment"))
    path.write_bytes(model.SerializeToString())


def onnx_sequence(path, n):
    sequence = numpy_helper.from_list([[n.array(2), n.array(3)], [n.array(2, 2)]], "outputs")
    path.write_bytes(sequence.SerializeToString())


def onnx_optional(path, n):
    path.write_bytes(numpy_helper.from_optional(n.array(2, 2), "y").SerializeToString())


def table(path, n):
    rows = "".join(f"{k},{n.float()},{n.float()}\n" for k in (0, 1, n.int("")))
    path.write_text(f"Run {n.int('line 1')}, layer norm\n,a,b\n{rows}# seed {n.int('line 6')}\n")


def printed(path, n):
    path.write_text(repr(n.tensor(3, 30)))


def zipped_text(path, n):
    path.write_bytes(gzip.compress(f"{n.float()} {n.float()}\n".encode()))


def json_object(path, n):
    results = {"logits": n.array(2, 2).tolist(), "loss": n.float(), "runs": [{"id": str(n.int())}]}
    path.write_text(json.dumps(results))


def hdf5(path, n):
    with h5py.File(path, "w") as file:
        file["layer/w"], file["label"] = n.array(3, 4), str(n.int("label"))
        file.create_dataset("packed", data=n.array(5, 7), chunks=(2, 3), compression="gzip")
        file.attrs.update(scale=n.float(), version=str(n.int("@version")))
        file["packed"].attrs["range"] = n.array(2)


def paddle_state(path, n):
    state = {"w": n.array(3, 4), "step": n.int(), "StructuredToParameterName@@": {"w": "w_0"}}
    path.write_bytes(pickle.dumps(state, 4))


def zarr_store(path, n):
    root = zarr.create_group(path, attributes={"step": n.int()})
    root.create_array("layer/w", data=n.array(5, 7), chunks=(2, 3))
    root.create_array("plain", data=n.array(4), compressors=None, attributes={"scale": n.float()})
    npy(path / "plain/stray.npy", n)


def distributed_checkpoint(path, n):
    state = {"model": {"w": n.tensor(3, 4)}, "step": n.int(), "betas": (n.float(), n.float())}
    torch.distributed.checkpoint.save(state, checkpoint_id=path, no_dist=True)
    npy(path / "extra.npy", n)


FILES = {
    "a.npy": npy,
    "b.npz": npz,
    "c.safetensors": safe,
    "d.pt": checkpoint,
    "e.pth": legacy_checkpoint,
    "g.gguf": gguf_model,
    "h.onnx": onnx_model,
    "i.pb": onnx_sequence,
    "j.pb": onnx_optional,
    "k.csv": table,
    "l.txt": printed,
    "m.txt.gz": zipped_text,
    "n.json": json_object,
    "o.h5": hdf5,
    "p.pdparams": paddle_state,
    "q.zarr": zarr_store,
    "r": distributed_checkpoint,
}


def run_folder(path, n):
    (path / "store.zarr/c").mkdir(parents=True)
    for name in "a.npy", "b.npz", "i.pb", "k.csv", "n.json":
        FILES[name](path / name, n)
    npy(path / ".weight.npy", n)
    for name in "store.zarr/c/0", "out.data", "out.npy.zst", "out.bin", ".state":
        (path / name).write_bytes(n.array(4).tobytes())
    (path / "model.pdparams").write_bytes(pickle.dumps({"w": n.array(2)}))
    (path / "summary.txt").write_text(f"1 2\n{n.int()} x\n")
    (path / "metrics.yaml").write_text(f"loss: {n.float()}\n")
    npy(path / "lstm.h", n)
    (path / "softmax_log.txt").write_text(f"eps = 0.001\n1 2\n{n.float()} 4\ndone\n")
    for name in "train.log", "README.md", "run.py":
        (path / name).write_text(f"It took {n.int(name)} s to run.\nDone.\n")


def model_folder(path, n):
    (path / "checkpoint-500").mkdir(parents=True)
    weights = "consolidated.safetensors"
    config = {
        "limit": np.inf,
        "transformers_weights": weights,
        "bos_token_id": n.int("config.json"),
    }
    (path / "config.json").write_text(json.dumps(config))
    safe(path / weights, n)
    safe(path / "params.safetensors", n)
    gguf_model(path / "mmproj.gguf", n)
    onnx_optional(path / "vision_encoder.onnx", n)
    for name in "optimizer.pt", "checkpoint-500/model.bin":
        torch.save(n.tensor(2, excuse=name), path / name)
    npy(path / "checkpoint-500/logits.npy", n)


@pytest.mark.parametrize(
    ("name", "write"), [*FILES.items(), ("run", run_folder), ("model", model_folder)]
)
def test_no_changed_number_passes_unseen(tmp_path, name, write):
    def written(folder, numbers):
        shutil.rmtree(tmp_path / folder, ignore_errors=True)
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / name, numbers)
        return tmp_path / folder / name

    expected = written("expected", original := Numbers())
    report = tensorcmp.compare(written("actual", Numbers()), expected, criterion="exact")
    assert report.passed, report
    for changed, excuse in enumerate(original.excuses):
        actual = written("actual", Numbers(changed))
        try:
            report = tensorcmp.compare(actual, expected, criterion="exact")
        except (TypeError, ValueError) as error:
            assert "--ignore" in str(error)
            continue
        if excuse is None:
            assert not report.passed, f"number {changed} went unseen\n{report}"
        elif report.passed:
            listed = [left_out["name"] for left_out in report.to_dict()["not_compared"]]
            assert any(excuse in name for name in listed), f"number {changed} is not in {listed}"
