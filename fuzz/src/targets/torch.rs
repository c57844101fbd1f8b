//! Targets for what PyTorch's archives hold besides tensors: plain values, and TorchScript's code.

use tensorcmp_io::Hints;

use super::{
    Target,
    checks::read,
    fixtures,
    framing::{joined, unzipped, zip},
    words,
};

fn read_archive(input: &[u8]) -> bool {
    read("x.pt", &zip(input), &Hints::default(), |_| ())
}

pub(super) const VALUES: Target = Target {
    name: "torch_values",
    run: read_archive,
    seeds: || {
        let files = fixtures("torch/plain.pt torch/types_protocol_1.pt");
        files.flat_map(|file| [unzipped(&file, ""), unzipped(&file, "!")]).collect()
    },
    words: &[words::PICKLE, VALUE_WORDS],
};

const VALUE_WORDS: &[u8] = b"\x8f~\x90~\x91~C\x01\xff~\x8c\x01K~\x8c\x09_metadata~\x8c\x07version~\
    cml_dtypes\nint4\n~ctorch\ncomplex32\n~c_codecs\nencode\n~ccopy_reg\n_reconstructor\n~\x92~\
    ccollections\ndefaultdict\n~ctorch\ndevice\n";

pub(super) const SCRIPT: Target = Target {
    name: "torchscript",
    run: read_archive,
    seeds: || {
        let forward = b"def f(x: __torch__.___torch_mangle_1.M):\n  return g(x, -1.5e-05, \"0\")\n";
        let more =
            joined(&[("cpp_module/code/f.py", forward), ("cpp_module/traced_inputs.pkl", b"")]);
        let files = fixtures("torch/cpp_module.pt torch/cpp_tensor.pt torch/cpp_vector.pt");
        let mut seeds: Vec<_> = files.map(|file| unzipped(&file, "")).collect();
        seeds[0].extend(more);
        seeds
    },
    words: &[words::PICKLE, SCRIPT_WORDS],
};

const SCRIPT_WORDS: &[u8] = b"c__torch__\nM\n)\x81~ctorch.jit._pickle\nbuild_intlist\n~\
    ctorch.jit._pickle\nrestore_type_tag\n~U\x08training\x88~\nclass M(Module):\n~\
    __parameters__~__buffers__~def ~\"~\xc3\xa9";
