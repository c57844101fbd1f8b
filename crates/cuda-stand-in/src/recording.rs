//! Writes down compiles and launches, so that other compilers and run-times can repeat them.
//!
//! Each module has a folder, with its `source` and `options`, and a numbered folder for each launch.
//! That holds `launch` (the kernel's name, its blocks and their threads) and, for the argument at
//! position N, either `N.value` or the memory that it points at, as `N.before` and `N.after`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use crate::execute::Launch;
use crate::memory::Memory;
use crate::variables;

/// Of the memory behind one argument. A replay that needs more goes out of bounds.
const MOST_BYTES: u64 = 1 << 16;

fn module_folder(ptx: &str) -> Option<PathBuf> {
    static ROOT: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| env::var_os(variables::RECORD).map(PathBuf::from));
    let (root, mut hasher) = (ROOT.as_ref()?, DefaultHasher::new());
    ptx.hash(&mut hasher);
    Some(root.join(format!("{:016x}", hasher.finish())))
}

fn write(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(folder.join(name), bytes))
        .expect("the recording can be written");
}

pub(crate) fn compiled(ptx: &str, source: &str, options: &str) {
    if let Some(folder) = module_folder(ptx) {
        write(&folder, "source", source);
        write(&folder, "options", options);
    }
}

/// Runs a launch by `run`, and records it if a recording was asked for.
pub(crate) fn launched<T>(
    launch: &Launch,
    memory: &mut Memory,
    run: impl FnOnce(&mut Memory) -> T,
) -> T {
    let Some(module) = module_folder(&launch.program.source) else { return run(memory) };
    let folder = module.join(fs::read_dir(&module).map_or(0, Iterator::count).to_string());
    let kernel = &launch.program.kernels[launch.kernel];
    write(&folder, "launch", format!("{} {} {}", kernel.name, launch.blocks.end, launch.threads));

    let (mut rest, mut pointers) = (&launch.arguments[..], Vec::new());
    let parameters = &launch.program.parameters.variables[kernel.parameters.clone()];
    for (position, parameter) in parameters.iter().enumerate() {
        let value = rest.split_off(..parameter.len()).expect("each parameter has its argument");
        let address = value.try_into().map_or(0, u64::from_le_bytes);
        match memory.find(address) {
            Some(found) => {
                pointers.push((position, address, found.address + found.bytes.len() as u64));
            }
            None => write(&folder, &format!("{position}.value"), value),
        }
    }
    let write_memory = |memory: &mut Memory, moment| {
        for &(position, start, end) in &pointers {
            // Arguments that share an allocation each get their own part of it.
            let later = pointers.iter().map(|pointer| pointer.1).filter(|&other| other > start);
            let len = later.fold(end.min(start + MOST_BYTES), u64::min) - start;
            let bytes = memory.bytes(start, len as usize, None).expect("it is in the allocation");
            write(&folder, &format!("{position}.{moment}"), bytes);
        }
    };
    write_memory(memory, "before");
    let result = run(memory);
    write_memory(memory, "after");
    result
}
