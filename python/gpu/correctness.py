"""What only a real card can show. Each check yields its faults."""

import contextlib
import importlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
import vectors
from outputs import DEVICE, GPU, Faults, Pair, cast, mlp, quantise

import tensorcmp
from tensorcmp._arrays import from_torch

# From this size on, a tensor gets the kernel that is built for its types.
SPECIALISED_LEN = 1 << 18


def upload(data: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(b"\0" + data), dtype=torch.uint8)[1:].to(GPU)


def going_on(name: str, faults: Iterable[str]) -> Faults:
    """An error in one case is a fault, and the next case still runs."""
    try:
        yield from faults
    except Exception as error:  # noqa: BLE001
        yield f"{name}: {error!r}"


def conformance() -> Faults:
    for case in vectors.cases():
        yield from going_on(case["id"], vectors.faults(case, upload, DEVICE))


def repeated_vectors() -> Faults:
    """Those of the common floats that have element verdicts, repeated to reach the fast kernels."""
    for case in vectors.cases():
        if case["dtype"] in ("f32", "f16", "bf16") and case.get("close"):
            yield from going_on(case["id"], vectors.faults(case, upload, DEVICE, SPECIALISED_LEN))


def differences(gpu: Any, cpu: Any, path: str) -> Faults:
    """Sums are taken in another order, so figures need only be near. Words round them."""
    if isinstance(gpu, dict) and isinstance(cpu, dict) and gpu.keys() == cpu.keys():
        for key in gpu.keys() - {"device", "message"}:
            yield from differences(gpu[key], cpu[key], f"{path}.{key}")
    elif isinstance(gpu, list) and isinstance(cpu, list) and len(gpu) == len(cpu):
        for k, pair in enumerate(zip(gpu, cpu, strict=True)):
            yield from differences(*pair, f"{path}[{k}]")
    elif gpu != cpu:
        are_floats = isinstance(gpu, float) and isinstance(cpu, float)
        if not (are_floats and math.isclose(gpu, cpu, rel_tol=1e-4)):
            yield f"{path}: {gpu} on the GPU, {cpu} on the CPU"


def held_to(name: str, on_gpu: dict[str, Any], on_host: dict[str, Any], device: str) -> Faults:
    """Each is the arguments of one comparison."""
    [gpu] = tensorcmp.compare(**on_gpu).to_dict()["tensors"]
    [cpu] = tensorcmp.compare(**on_host).to_dict()["tensors"]
    if gpu["device"] != device:
        yield f"{name}: it was compared on {gpu['device']}"
    if tensorcmp.allclose(**on_gpu) != (cpu["verdict"] == "pass"):
        yield f"{name}: the verdict is not the report's"
    yield from differences(gpu, cpu, name)


def to_host(arguments: dict[str, Any]) -> dict[str, Any]:
    return {key: x.cpu() if torch.is_tensor(x) else x for key, x in arguments.items()}


def as_on_the_cpu(name: str, pair: Pair, device: str = DEVICE, **options: Any) -> Faults:
    on_gpu = {"actual": pair[0], "expected": pair[1], **options}
    return going_on(name, held_to(name, on_gpu, to_host(on_gpu), device))


def planted(actual: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
    yield "sound", actual
    faint = 1 + max(1.5 * torch.finfo(actual.dtype).eps, 3e-5)
    edits: dict[str, Callable[[torch.Tensor], object]] = {
        "one element": lambda x: x[-1, -1:].add_(3),
        "a NaN": lambda x: x[7, 5:6].fill_(math.nan),
        "a tile": lambda x: x[8:24, 16:32].zero_(),
        "a faint row": lambda x: x[11].mul_(faint),
        "a faint column": lambda x: x[:, -1].mul_(faint**2),
        "a scale": lambda x: x.mul_(1.25),
    }
    for name, edit in edits.items():
        wrong = actual.float().clone()
        edit(wrong)
        yield name, wrong.to(actual.dtype)


def reports() -> Faults:
    """Verdicts, counts, metrics and findings on a real kernel's output, with and without faults."""
    for dtype in torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn:
        for shape in (40, 72), (8191, 64), (4099, 100), (512, 4096), (33, 50257):
            actual, expected = (cast if dtype.itemsize == 1 else mlp)(dtype, *shape)
            for fault, wrong in planted(actual):
                name = f"{dtype} {shape} {fault}"
                yield from as_on_the_cpu(name, (wrong, expected))
                yield from as_on_the_cpu(
                    f"{name} allclose", (wrong, expected), rtol=0.02, atol=0.01
                )


def views() -> Faults:
    actual, expected = mlp(torch.bfloat16, 1024, 1030)
    actual[500, 300] += 1
    cuts: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "transposed": lambda x: x.T,
        "unaligned": lambda x: x.ravel()[1:],
        "sliced": lambda x: x[2:, :1024],
        "stepped": lambda x: x[::2, ::3],
    }
    for name, cut in cuts.items():
        yield from as_on_the_cpu(name, (cut(actual), cut(expected)))
        yield from as_on_the_cpu(f"{name} against f32", (cut(actual), cut(expected).float()))
    yield from as_on_the_cpu("baseline", (actual, expected.float()), baseline=expected)
    for criterion in "exact", "ulp:max=2", "xla", "onednn", "migraphx", "metric:min_cosine=0.999":
        yield from as_on_the_cpu(criterion, (actual, expected), criterion=criterion)
    yield from as_on_the_cpu("one side on the host", (actual.T, expected.cpu().T), "cpu")


def integers() -> Faults:
    values = mlp(torch.float32, 1024, 1030)[1] * 20
    for dtype in torch.bool, torch.int8, torch.int32, torch.int64:
        expected = values.round().to(dtype)
        wrong = expected.clone()
        wrong[-1, -1] = ~wrong[-1, -1]
        for name, actual in ("equal", expected.clone()), ("one element", wrong):
            yield from as_on_the_cpu(f"{dtype} {name}", (actual, expected))
            yield from as_on_the_cpu(f"{dtype} {name} sliced", (actual[:, 1:], expected[:, 1:]))


def masks() -> Faults:
    """Padding holds NaN, so a mask that is misread shows."""
    for dtype, columns in (torch.bfloat16, 1024), (torch.float32, 100):
        actual, expected = (x.reshape(8, 512, columns) for x in mlp(dtype, 8 * 512, columns))
        tokens = torch.arange(512, device=GPU) >= 40 * torch.arange(8, device=GPU)[:, None]
        named = {
            "tokens": tokens,
            "integer tokens": tokens.long(),
            "dense": expected > -0.2,
            "sparse": expected > 1,
            "shared by the batch": expected[:1] > -0.2,
            "empty": torch.zeros_like(tokens),
        }
        for name, mask in named.items():
            selected = (mask if mask.ndim == 3 else mask[..., None]).bool()
            for fault, wrong in planted(actual.flatten(0, 1)):
                padded = wrong.view_as(actual).where(selected, math.nan)
                label = f"{dtype} {name} {fault}"
                yield from as_on_the_cpu(label, (padded, expected), where=mask)
        finer = actual, expected.double()
        yield from as_on_the_cpu(f"{dtype} baseline", finer, baseline=expected, where=tokens)


def tolerances() -> Faults:
    actual, expected = mlp(torch.bfloat16, 1024, 1030)
    for fault, wrong in planted(actual):
        pair = wrong, expected
        for atol in expected.abs() / 8 + 0.02, torch.linspace(0.01, 0.1, 1030, device=GPU):
            yield from as_on_the_cpu(f"atol {tuple(atol.shape)} {fault}", pair, atol=atol)
        yield from as_on_the_cpu(f"allow {fault}", pair, allow=0.001)
        yield from as_on_the_cpu(f"precision {fault}", (wrong.float(), expected), precision="f16")
    for bad in -1, math.nan:
        atol = torch.ones_like(expected)
        atol[-1, -1] = bad
        with contextlib.suppress(ValueError):
            tensorcmp.allclose(actual, expected, atol=atol)
            yield f"a tolerance of {bad} was taken"


def updates() -> Faults:
    for dtype in torch.float32, torch.bfloat16:
        before = mlp(dtype, 1024, 1030)[1]
        step = 1e-3 * torch.randn(before.shape, device=GPU, dtype=torch.float64)
        for name, share in ("sound", 1), ("no step", 0), ("a long step", 1.5):
            pair = (before + share * step).to(dtype), before + step
            yield from as_on_the_cpu(f"{dtype} {name}", pair, before=before)


def codes_with_scales() -> Faults:
    """With padding of zeros, whose blocks have no step."""
    expected = mlp(torch.bfloat16, 1024, 1024)[1]
    expected[-3:] = 0
    schemes = (torch.int8, (1, 1024)), (torch.int8, (1, 32)), (torch.float8_e4m3fn, (128, 128))
    for dtype, block in schemes:
        for fault, wrong in planted(expected):
            parts = quantise(wrong, dtype, block)
            for criterion in None, "allclose:atol=0.2":
                on_gpu, on_host = (
                    {
                        "actual": tensorcmp.Tensor.quantized(**x),
                        "expected": e,
                        "criterion": criterion,
                    }
                    for x, e in ((parts, expected), (to_host(parts), expected.cpu()))
                )
                name = f"{dtype} {block} {fault} {criterion}"
                yield from going_on(name, held_to(name, on_gpu, on_host, DEVICE))


def on_the_host() -> Faults:
    """These criteria read on the CPU, which fetches their operands from the device."""
    actual, expected = mlp(torch.bfloat16, 512, 1024)
    for name, wrong in ("sound", actual), ("a scale", actual * 1.2):
        yield from as_on_the_cpu(f"logits {name}", (wrong, expected), "cpu", criterion="logits")
    indices = expected.topk(4).indices
    for is_right, chosen in (True, indices.flip(-1)), (False, indices.roll(1, 0)):
        if tensorcmp.allclose(chosen, indices, scores=expected) != is_right:
            yield "topk: a wrong verdict"


def frameworks() -> Faults:
    """Those of JAX and CuPy that are installed."""
    values = np.random.default_rng(0).standard_normal((600, 500), np.float32)
    wrong = values.copy()
    wrong[17, 3] += 1
    for name in "jax.numpy", "cupy":
        try:
            library = importlib.import_module(name)
        except ImportError:
            print(f"  {name} is not installed")
            continue
        for cut in np.s_[:], np.s_[::-1], np.s_[1:, ::-2], np.s_[:, 3]:
            on_host = {"actual": wrong[cut], "expected": values[cut]}
            on_gpu = {
                "actual": library.asarray(wrong)[cut],
                "expected": library.asarray(values)[cut],
            }
            yield from going_on(name, held_to(f"{name} {cut}", on_gpu, on_host, DEVICE))


def stream_ordering() -> Faults:
    """A write that is still queued on a side stream must be seen."""

    class Foreign:
        """Takes the way of CuPy and JAX, on which the producer orders our stream after its own."""

        def __init__(self, tensor: torch.Tensor) -> None:
            self.__dlpack__ = tensor.__dlpack__
            self.__dlpack_device__ = tensor.__dlpack_device__

    wrappers: dict[str, Callable[[torch.Tensor], object]] = {
        "torch": lambda x: x,
        "DLPack": Foreign,
    }
    for name, wrap in wrappers.items():
        actual, expected = torch.ones(2, 1 << 20, device=GPU)
        busy = torch.ones(8192, 8192, device=GPU)
        # Loading a kernel can drain the stream, so each is run once beforehand.
        actual[-1:].fill_(1)
        tensorcmp.allclose(actual, expected, atol=0.5)
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            for _ in range(8):
                busy = busy @ busy
            actual[-1:].fill_(2)
            if torch.cuda.current_stream().query():
                yield f"{name}: the write was done too soon to tell"
            if tensorcmp.allclose(wrap(actual), wrap(expected), atol=0.5):
                yield f"{name}: a queued write was missed"
        torch.cuda.synchronize()


def enqueued() -> Faults:
    """Paddle's form, which C and Rust have: on a stream, and replayed in a graph."""
    actual, expected = mlp(torch.bfloat16, 1024, 1030)
    answer = torch.full((), 7, dtype=torch.uint8, device=GPU)

    def enqueue() -> None:
        criterion = "paddle:rtol=0.13,atol=0.02"
        from_torch(actual)._enqueue_allclose(from_torch(expected), criterion, from_torch(answer))

    enqueue()
    answers, graph = [answer.item()], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        enqueue()
    for error in 3, -3:
        actual[-1, -1] += error
        graph.replay()
        answers.append(answer.item())
    if answers != [1, 0, 1]:
        yield f"the answers were {answers}"


def large_indices() -> Faults:
    size = (1 << 32) + 1000
    for dtype in torch.uint8, torch.bfloat16:
        if torch.cuda.mem_get_info()[0] < 3 * size * dtype.itemsize:
            print(f"  too little memory for more than 2^32 elements of {dtype}")
            continue
        actual, expected = (torch.ones(size, dtype=dtype, device=GPU) for _ in range(2))
        actual[-3] = 2
        [entry] = tensorcmp.compare(actual, expected).to_dict()["tensors"]
        found = entry["mismatches"], [element["index"] for element in entry["worst"]]
        if found != (1, [[size - 3]]):
            yield f"{dtype} beyond 2^32 elements: {found}"
        del actual, expected
        torch.cuda.empty_cache()


CHECKS = (
    reports,
    conformance,
    repeated_vectors,
    views,
    integers,
    masks,
    tolerances,
    updates,
    codes_with_scales,
    on_the_host,
    frameworks,
    stream_ordering,
    enqueued,
    large_indices,
)
