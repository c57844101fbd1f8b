//! Finding an NVRTC that suits the driver and the GPU.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Mutex,
};

use tensorcmp::Result;

use super::{
    compiler::{Compiler, RtcLibrary, Target},
    library::path_in,
};
use crate::{error::device_error, lock::lock};

const VARIABLE: &str = "TENSORCMP_NVRTC";
const OLDEST_MAJOR: i32 = 12;

/// With any of these at its default, borderline elements get other verdicts than on the CPU.
const OPTIONS: [&str; 4] = ["--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"];

static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Adds folders to search before the system's, such as those where pip puts NVRTC.
pub fn look_for_nvrtc_in(folders: impl IntoIterator<Item = PathBuf>) {
    lock(&FOLDERS).extend(folders);
}

/// The newest that a driver for CUDA `driver_major` can serve, and that knows the architecture.
pub(super) fn find(driver_major: i32, architecture: i32) -> Result<Compiler> {
    let given = path_in(VARIABLE);
    let paths = given.clone().map_or_else(|| candidates(driver_major), |path| vec![path]);
    let mut too_new = None;
    for library in paths.iter().filter_map(|path| RtcLibrary::open(path, "nvrtc")) {
        let Some(([major, minor], known)) = library.nvrtc_support() else { continue };
        let title = format!("NVRTC {major}.{minor}");
        let Some((target, product)) = target(&known, architecture) else {
            too_new = Some(title);
            continue;
        };
        let options = OPTIONS.map(String::from).into_iter().chain([target]).collect();
        return Ok(Compiler::new(library, VARIABLE, Target { title, options, product }));
    }
    Err(device_error(match (too_new, given) {
        (Some(title), _) => {
            format!("{title} does not support sm_{architecture}; set {VARIABLE} to an older one")
        }
        (_, Some(path)) => {
            format!("{VARIABLE} is {path:?}, which does not load as NVRTC; correct or unset it")
        }
        _ if driver_major < OLDEST_MAJOR => {
            format!("the driver runs CUDA {driver_major}; update it to {OLDEST_MAJOR} or later")
        }
        _ => format!(
            "NVRTC was not found; run pip install \"{}\", \
             or set {VARIABLE} to the path of libnvrtc.so.{driver_major}",
            if driver_major == OLDEST_MAJOR { "nvidia-cuda-nvrtc-cu12" } else { "tensorcmp[cuda]" }
        ),
    }))
}

fn candidates(driver_major: i32) -> Vec<PathBuf> {
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].map(env::var_os).into_iter().flatten();
    let toolkits =
        toolkits.chain(["/usr/local/cuda".into()]).map(|home| Path::new(&home).join("lib64"));
    // The empty folder leaves the search to the system's loader.
    let folders: Vec<_> =
        lock(&FOLDERS).iter().cloned().chain([PathBuf::new()]).chain(toolkits).collect();
    let names = (OLDEST_MAJOR..=driver_major).rev().map(|major| format!("libnvrtc.so.{major}"));
    names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name))).collect()
}

/// The option and the product. A cubin is best, since a driver refuses the PTX of a newer NVRTC.
///
/// Only the first of a generation is sure to run on the others: sm_101 is a Tegra.
fn target(known: &[i32], architecture: i32) -> Option<(String, &'static str)> {
    let serves = |&&own: &&i32| own == architecture || own < architecture && own % 10 == 0;
    let nearest = known.iter().filter(serves).max()?;
    Some(match nearest / 10 == architecture / 10 {
        true => (format!("--gpu-architecture=sm_{nearest}"), "CUBIN"),
        false => (format!("--gpu-architecture=compute_{nearest}"), "PTX"),
    })
}

#[test]
fn a_gpu_that_is_not_listed_gets_the_first_of_a_generation() {
    let option = |gpu| target(&[75, 80, 86, 90, 100, 101], gpu).map(|(option, _)| option);
    assert_eq!(option(86).unwrap(), "--gpu-architecture=sm_86");
    assert_eq!(option(103).unwrap(), "--gpu-architecture=sm_100");
    assert_eq!(option(120).unwrap(), "--gpu-architecture=compute_100");
    assert_eq!(option(70), None);
}
