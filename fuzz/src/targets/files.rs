//! A target for each reader, with what is known of its format beyond the common checks.

use std::{collections::HashSet, fs, path::Path};

use safetensors::SafeTensors;
use tensorcmp::{NamedTensors, TensorView};
use tensorcmp_io::Hints;

use super::{
    Target,
    checks::{codes, open, read, scratch, values},
    fixture, fixtures,
    framing::{find, first_line, gzip, joined, members, parted, unzipped, with_header, zip},
    items, source, words,
};

/// The hints in a first line such as `bf16 2x3 ba`, and the rest.
fn hinted(input: &[u8]) -> (Hints, &[u8]) {
    let ((line, rest), mut hints) = (first_line(input), Hints::default());
    let mut words = line.splitn(3, ' ');
    hints.dtype = words.next().and_then(|name| name.parse().ok());
    let extents = words.next().map(|shape| shape.split_terminator('x').map(str::parse));
    hints.shape = extents.and_then(|extents| extents.collect::<Result<_, _>>().ok());
    hints.layout = words.next().map(String::from);
    (hints, rest)
}

fn read_plain(name: &str, bytes: &[u8]) -> bool {
    read(name, bytes, &Hints::default(), |_| ())
}

pub(super) const NPY: Target = Target {
    name: "npy",
    run: |input| {
        let (hints, rest) = hinted(input);
        read("x.npy", &with_header("x.npy", rest), &hints, |_| ())
    },
    seeds: || {
        let files = fixtures(
            "version1.npy version3.npy fortran.npy big_endian_fortran_complex.npy bfloat16.npy \
             float8_e5m2.npy scalar.npy empty.npy records.npy strings.npy",
        );
        let forms = files.flat_map(|file| [parted(&file), gzip(&file), file]);
        forms.map(|form| [&b"bf16 3x2 ba\n"[..], &form].concat()).collect()
    },
    words: &[words::NPY, words::TYPES, words::NUMBERS],
};

pub(super) const NPZ: Target = Target {
    name: "npz",
    run: |input| read_plain("x.npz", &zip(input)),
    seeds: || {
        let parts = ["", "!"].map(|mark| unzipped(&fixture("stored.npz"), mark));
        fixtures("stored.npz deflated.npz").chain(parts).collect()
    },
    words: &[words::ZIP, words::NPY, words::NUMBERS],
};

pub(super) const SAFETENSORS: Target = Target {
    name: "safetensors",
    run: |input| {
        let file = with_header("x.safetensors", input);
        read("x.safetensors", &file, &Hints::default(), |ours| agrees_with_its_crate(&file, ours))
    },
    seeds: || {
        let files = fixtures("floats.safetensors snapshot-1.safetensors capture-1.safetensors");
        files.flat_map(|file| [parted(&file), file]).collect()
    },
    words: &[words::SAFETENSORS, words::TYPES, words::NUMBERS],
};

fn agrees_with_its_crate(file: &[u8], ours: &NamedTensors) {
    let Ok(theirs) = SafeTensors::deserialize(file) else { return };
    assert_eq!(theirs.len(), ours.iter().count() + ours.unreadable().count());
    // A snapshot gives its tensors other types and shapes.
    for (name, tensor) in theirs.iter().filter(|_| find(file, b"tensorcmp").is_none()) {
        let Some(view) = ours.get(name) else {
            return assert!(tensor.data().is_empty(), "{name} is not read");
        };
        assert_eq!((view.shape(), view.dtype().bits()), (tensor.shape(), tensor.dtype().bitsize()));
        assert!(view.dtype().bits() < 8 || codes(view) == tensor.data(), "{name}");
    }
}

pub(super) const TORCH: Target = Target {
    name: "torch",
    run: |input| read_plain("x.pt", &zip(input)),
    seeds: || {
        let forms = |file: Vec<u8>| [unzipped(&file, ""), unzipped(&file, "!"), file];
        fixtures("zip.pt checkpoint.pt").flat_map(forms).collect()
    },
    words: &[words::PICKLE, words::ZIP],
};

pub(super) const PICKLE: Target = Target {
    name: "pickle",
    run: |input| read_plain("x.pt", input),
    seeds: || fixtures("legacy.pt legacy_checkpoint.pt").collect(),
    words: &[words::PICKLE],
};

pub(super) const GGUF: Target = Target {
    name: "gguf",
    // With bytes to spare, a tensor may grow or change its type.
    run: |input| read_plain("x.gguf", &input.repeat(1 + 3 * (input.len() % 2))),
    seeds: || {
        let files = fixtures("quantised.gguf big_endian.gguf split-00001-of-00002.gguf");
        // And one block of each type, since few changes to a header would arrive at one.
        let block = |type_id: u8| {
            let counts = [1, 0, 0].map(u64::to_le_bytes).concat();
            let tensor = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, type_id, 0, 0, 0];
            [&b"GGUF\x03\0\0\0"[..], &counts, &tensor, &[0; 16], &Vec::from_iter(1..=255)].concat()
        };
        files.chain((0..42).map(block)).collect()
    },
    words: &[words::GGUF],
};

pub(super) const ONNX: Target = Target {
    name: "onnx",
    run: |input| {
        if !scratch("types.onnx.data").exists() {
            fs::write(scratch("types.onnx.data"), fixture("types.onnx.data")).unwrap();
        }
        read_plain("x.onnx", input)
    },
    seeds: || {
        // Each initialiser of the model, as a file and as a model of its own.
        let model = fixture("types.onnx");
        let tensors = (0..model.len()).filter_map(|at| match model[at..] {
            [0x2a, len @ ..0x7e, 8, 2 | 3, 8, 3, ..] => Some(&model[at..][..2 + usize::from(len)]),
            _ => None,
        });
        let alone = |graph: &[u8]| [&[8, 9, 0x3a, graph.len() as u8], graph].concat();
        let forms = tensors.flat_map(|field| [field[2..].into(), alone(field)]);
        let node = &model[5..find(&model, b"\x12\x04main").unwrap()];
        let branching = [&[8, 9, 0x3a, node.len() as u8 | 128, 1], node].concat();
        fixtures("tensor.pb types.onnx nodes.onnx sequence.pb optional.pb")
            .chain(forms)
            .chain([branching])
            .collect()
    },
    words: &[words::ONNX, words::NUMBERS],
};

pub(super) const TEXT: Target = Target {
    name: "text",
    run: |input| {
        let (hints, text) = hinted(input);
        read("x.txt", text, &hints, |tensors| {
            let view = tensors.iter().next().map(|(_, view)| view);
            if let (Some(view), None, None) = (view, hints.dtype, &hints.shape) {
                has_every_plain_number(text, view);
            }
        })
    },
    seeds: || items(words::TEXT_SEEDS),
    words: &[words::TEXT, words::TYPES, words::NUMBERS],
};

/// Where there is nothing but numbers and spaces, Rust's own parser knows the answer.
fn has_every_plain_number(text: &[u8], view: &TensorView) {
    let text = String::from_utf8_lossy(text);
    let cells = text.split([' ', '\n', '\r']).filter(|cell| !cell.is_empty());
    if let Ok(numbers) = cells.map(str::parse).collect::<Result<Vec<f64>, _>>() {
        let found: Vec<_> = values(view).map(|value| value.real()).collect();
        assert_eq!(format!("{found:?}"), format!("{numbers:?}"));
    }
}

/// The input is the hints alone. The file counts up, and is as long as the layout asks for.
pub(super) const RAW: Target = Target {
    name: "raw",
    run: |input| {
        let (hints, _) = hinted(input);
        let len = bytes_wanted(&hints).filter(|&len| len <= 1 << 15).unwrap_or(24);
        let file: Vec<_> = (0_u16..).flat_map(u16::to_le_bytes).take(len).collect();
        read("x.raw", &file, &hints, |tensors| {
            for (_, view) in tensors.iter().filter(|(_, view)| view.dtype().bits() >= 16) {
                let (codes, size) = (codes(view), view.dtype().size());
                let places: HashSet<_> = codes.chunks(size).collect();
                assert_eq!(places.len(), view.len(), "two elements share a place");
                assert!(codes.len() <= len);
            }
        })
    },
    seeds: || {
        let cases = source("crates/tensorcmp/tests/conformance/layouts.jsonl");
        let cases = serde_json::Deserializer::from_slice(&cases).into_iter::<serde_json::Value>();
        let line = |case: serde_json::Value| {
            let shape = case["shape"].to_string().replace(',', "x").replace(['[', ']'], "");
            format!("u16 {shape} {}", case["tag"].as_str().unwrap()).into_bytes()
        };
        cases.map(Result::unwrap).map(line).chain(items(b"f4e2m1 3x5 ba~i4~f6e2m3 4")).collect()
    },
    words: &[words::TAGS, words::TYPES, words::NUMBERS],
};

/// Only the message for too few bytes tells how many a layout takes.
fn bytes_wanted(hints: &Hints) -> Option<usize> {
    let builder = TensorView::builder(&[], hints.dtype?, hints.shape.as_ref()?).packed(true);
    let built = hints.layout.as_ref().map_or(builder, |tag| builder.layout(tag)).build();
    let Err(error) = built else { return Some(0) };
    error.to_string().rsplit_once(" takes ")?.1.split(' ').next()?.parse().ok()
}

pub(super) const FOLDER: Target = Target {
    name: "folder",
    run: |input| {
        let (folder, (hints, rest)) = (scratch("folder"), hinted(input));
        fs::create_dir(&folder).unwrap();
        let written = members(rest).into_iter().filter(|(name, bytes)| put(&folder, name, bytes));
        let names: HashSet<_> = written.map(|(name, _)| name).collect();
        let is_accepted = open(&folder, &hints, |tensors| leaves_out_no_array(&names, tensors));
        fs::remove_dir_all(folder).unwrap();
        is_accepted
    },
    seeds: folders,
    words: &[words::FOLDER, words::TYPES],
};

/// Writes a file, if its name is one that stays inside the folder.
pub(super) fn put(folder: &Path, name: &str, input: &[u8]) -> bool {
    let path = folder.join(name);
    let bytes = match name.strip_suffix(".gz") {
        Some(name) => gzip(&with_header(name, input)),
        None => with_header(name, input),
    };
    name.split('/').all(|part| !matches!(part, "" | "." | ".."))
        && fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).is_ok()
}

/// Only a model's config, or a file that refers to others, can keep a `.npy` from being listed.
fn leaves_out_no_array(files: &HashSet<String>, tensors: &NamedTensors) {
    let is_clutter = |name: &str| ["/.", "/__"].iter().any(|x| format!("/{name}").contains(x));
    let is_plain = |name: &String| !is_clutter(name) && name.ends_with(".npy");
    if files.iter().all(|name| is_plain(name) || name.ends_with(".txt")) {
        let arrays = files.iter().filter(|name| is_plain(name)).count();
        assert!(tensors.iter().count() + tensors.unreadable().count() >= arrays, "{files:?}");
    }
}

fn folders() -> Vec<Vec<u8>> {
    let shard =
        |name| format!(r#"{{"{name}":{{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}}}<cut>12"#);
    let (a, b, array) = (shard("a"), shard("b"), &parted(&fixture("version1.npy"))[..]);
    let (first, second) = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors");
    let index = format!(r#"{{"metadata":{{}},"weight_map":{{"a":"{first}","b":"{second}"}}}}"#);
    let shards = joined(&[(first, a.as_bytes()), (second, b.as_bytes())]);
    let index = joined(&[("model.safetensors.index.json", index.as_bytes())]);
    let config = joined(&[("config.json", b"{}"), ("vocab.txt", b"a\nb"), ("onnx/x.npy", array)]);
    let copied = |name| joined(&[(name, &fixture(name))]);
    let folders = [
        [&shards[..], &index].concat(),
        [&shards[..], &index, &config].concat(),
        [shards, config].concat(),
        joined(&[("a.npy", array), ("b/a.npy", array), ("a.txt", b"1 2\n3 4")]),
        joined(&[("a.npy.gz", array), ("log", b"step 1"), ("a.bin", &[1; 8]), ("a.csv", b"1;2")]),
        ["split-00001-of-00002.gguf", "split-00002-of-00002.gguf"].map(copied).concat(),
        ["tensor.pb", "deflated.npz", "capture-1.safetensors"].map(copied).concat(),
    ];
    folders.map(|files| [&b"f32\n"[..], &files].concat()).into()
}
