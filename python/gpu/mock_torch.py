"""As much of a GPU build of torch as the package uses, over the stand-in's arrays."""

from types import SimpleNamespace

from simulated import GpuArray, RocmArray


def build(hip):
    """`hip` is ROCm's version, or `None` for CUDA. Either build calls its GPUs "cuda"."""

    class Tensor:
        __torch_dispatch__, layout = None, "strided"
        is_nested = is_meta = is_quantized = requires_grad = False

        def __init__(self, values, ordinal=0):
            self.values, self.ordinal = values, ordinal
            self.is_cuda, self.is_cpu = ordinal is not None, ordinal is None
            self.shape, self.itemsize = values.shape, values.itemsize
            if ordinal == 0:
                self.array = (RocmArray if hip else GpuArray)(values)
                self.write(values)

        def write(self, values):
            self.array.stream = torch.current_stream
            self.array.write(values)

        def capsule(self):
            """As in torch, this orders no streams."""
            return self.array.capsule() if self.is_cuda else self.values.__dlpack__()

        def get_device(self):
            return self.ordinal

        def numel(self):
            return self.values.size

        def detach(self):
            return self

        def reshape(self, *shape):
            return Tensor(self.values.reshape(*shape), self.ordinal)

        def __getitem__(self, part):
            return Tensor(self.values[part], self.ordinal)

        def cpu(self):
            return Tensor(self.values, None)

        def is_complex(self):
            return False

        is_neg = is_conj = is_complex

    def raw_stream(_):
        return torch.current_stream.value if torch.current_stream else 0

    torch = SimpleNamespace(
        Tensor=Tensor,
        strided="strided",
        current_stream=None,
        version=SimpleNamespace(hip=hip),
        utils=SimpleNamespace(dlpack=SimpleNamespace(to_dlpack=Tensor.capsule)),
        _C=SimpleNamespace(_has_storage=lambda _: False, _cuda_getCurrentRawStream=raw_stream),
    )
    return torch
