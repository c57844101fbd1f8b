//! Targets for HDF5, Zarr, Paddle and torch's distributed checkpoints.

use std::{fs, path::Path};

use tensorcmp_io::Hints;

use super::{
    Target,
    checks::{open, read, scratch},
    files::put,
    fixtures,
    framing::{joined, members},
    repository, words,
};

const ZARR_WORDS: &[u8] = br#""shape":~"chunks":~"chunk_shape":~"order":"F"~"fill_value":"NaN"~"0x7fc0"~[1,2]~[]~null~
    "gzip"~"zlib"~"zstd"~"blosc"~"lz4"~"crc32c"~"big"~"start"~">c8"~"|b1"~"bfloat16"~"int4"~"/"~"v2"~.0~/0"#;

const HDF5_WORDS: &[u8] =
    b"TREE~HEAP~SNOD~OHDR~GCOL~\xff\xff\xff\xff\xff\xff\xff\xff~\0\0\0\0~\x01\0~\x7f";

fn read_folder(input: &[u8]) -> bool {
    let folder = scratch("store");
    fs::create_dir(&folder).unwrap();
    for (name, bytes) in members(input) {
        put(&folder, &name, bytes);
    }
    let is_accepted = open(&folder, &Hints::default(), |_| ());
    fs::remove_dir_all(folder).unwrap();
    is_accepted
}

/// All the files below a folder, as [`members`] takes them.
fn files(folder: &Path, prefix: &str) -> Vec<u8> {
    let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|item| item.unwrap().path()));
    paths.sort();
    let member = |path: &std::path::PathBuf| {
        let name = format!("{prefix}{}", path.file_name().unwrap().display());
        if path.is_dir() {
            return files(path, &format!("{name}/"));
        }
        let mut bytes = fs::read(path).unwrap();
        // Few changes to the space in JSON would change anything.
        bytes.retain(|byte| {
            !(name.ends_with("json") || name.starts_with(".z")) || !byte.is_ascii_whitespace()
        });
        joined(&[(&name, &bytes)])
    };
    paths.iter().flat_map(member).collect()
}

fn folders(names: &str) -> Vec<Vec<u8>> {
    let stores = repository().join("crates/tensorcmp-io/tests/fixtures/stores");
    names.split_whitespace().map(|name| files(&stores.join(name), "")).collect()
}

pub(super) const HDF5: Target = Target {
    name: "hdf5",
    run: |input| read("x.h5", input, &Hints::default(), |_| ()),
    seeds: || {
        fixtures("stores/old.h5 stores/new.h5 stores/keras.weights.h5 stores/refused.h5").collect()
    },
    words: &[HDF5_WORDS],
};

pub(super) const ZARR: Target = Target {
    name: "zarr",
    run: read_folder,
    seeds: || {
        folders(
            "version2.zarr/default version2.zarr/fortran version2.zarr/blosc version2.zarr/lz4 \
             version2.zarr/fill_all version3.zarr/layer version3.zarr/transposed version3.zarr/sharded \
             version3.zarr/blosc version3.zarr/fill_some version3.zarr/scalar",
        )
    },
    words: &[ZARR_WORDS, words::NUMBERS],
};

pub(super) const PADDLE: Target = Target {
    name: "paddle",
    run: |input| read("x.pdparams", input, &Hints::default(), |_| ()),
    seeds: || fixtures("stores/model.pdparams stores/nested.pdparams").collect(),
    words: &[words::PICKLE],
};

pub(super) const DISTRIBUTED: Target = Target {
    name: "dcp",
    run: read_folder,
    seeds: || folders("checkpoint"),
    words: &[words::PICKLE, words::ZIP],
};
