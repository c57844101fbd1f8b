//! AMD's run-time and its compiler, from ROCm 6 on.
//!
//! `scripts/check-kernels amd` holds the names, types and constants here to ROCm's headers.
#![expect(unsafe_code)]

use std::{
    env,
    ffi::{CStr, c_char},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use tensorcmp::Result;

use super::{
    Calls, Compiler, Handle, Runtime, Status,
    calls::{FREE_SOME, error_name, functions},
    compiler::{RtcLibrary, Target},
    library::{open_runtime, path_in},
    output,
};
use crate::error::device_error;

/// Newest first. torch's wheels leave the version out.
const SUFFIXES: [&str; 3] = ["so.7", "so.6", "so"];

/// Without these, borderline elements could get other verdicts than on the CPU.
const OPTIONS: [&str; 4] = [
    "-O3",
    "-ffp-contract=off",
    "-fno-gpu-flush-denormals-to-zero",
    "-fhip-fp32-correctly-rounded-divide-sqrt",
];

/// `hipHostMallocMapped | hipHostMallocCoherent`
const MAPPED_AND_COHERENT: u32 = 0x4000_0002;
/// `sizeof(hipDeviceProp_tR0600)`
const PROPERTIES_LEN: usize = 1472;
/// `offsetof(hipDeviceProp_tR0600, gcnArchName)`
const ARCHITECTURE_AT: usize = 1160;

functions!(OwnCalls {
    version = "hipRuntimeGetVersion": fn(*mut i32) -> Status;
    error_name = "hipGetErrorName": fn(Status) -> *const c_char;
    take_last_error = "hipGetLastError": fn() -> Status;
    properties = "hipGetDevicePropertiesR0600": fn(*mut u8, i32) -> Status;
    get_device = "hipGetDevice": fn(*mut i32) -> Status;
    set_device = "hipSetDevice": fn(i32) -> Status;
});

pub(crate) struct Hip {
    calls: Calls,
    own: OwnCalls,
}

impl Hip {
    /// A failure is not remembered.
    pub(crate) fn get() -> Result<&'static dyn Runtime> {
        static STARTED: OnceLock<Hip> = OnceLock::new();
        if let Some(hip) = STARTED.get() {
            return Ok(hip);
        }
        let paths = candidates("TENSORCMP_HIP", "libamdhip64", SUFFIXES);
        let absent = || {
            device_error(
                "no HIP run-time was found (libamdhip64.so); install ROCm, \
                 or set TENSORCMP_HIP to the library's path",
            )
        };
        let too_old = |name| device_error(format!("HIP has no {name}; update ROCm to 6 or later"));
        let library = open_runtime(paths).ok_or_else(absent)?;
        // SAFETY: the signatures are those of `hip_runtime_api.h`.
        unsafe {
            let calls = Calls::load(library, 1).map_err(too_old)?;
            let hip = Self { calls, own: OwnCalls::load(library, 0).map_err(too_old)? };
            hip.check((hip.calls.init)(0), "start")?;
            Ok(STARTED.get_or_init(|| hip))
        }
    }

    /// Such as `gfx90a:sramecc+:xnack-`.
    fn architecture(&self, ordinal: i32) -> Result<String> {
        let mut words = [0_u64; PROPERTIES_LEN / 8];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        // SAFETY: the struct has this size and alignment.
        let status = unsafe { (self.own.properties)(bytes.as_mut_ptr(), ordinal) };
        self.check(status, &format!("open device {ordinal}"))?;
        let name = CStr::from_bytes_until_nul(&bytes[ARCHITECTURE_AT..]).unwrap_or_default();
        Ok(name.to_string_lossy().into())
    }
}

impl Runtime for Hip {
    fn title(&self) -> &'static str {
        "HIP"
    }

    fn platform(&self) -> &'static str {
        "rocm"
    }

    fn calls(&self) -> &Calls {
        &self.calls
    }

    /// HIP has no contexts, so the ordinal stands for one.
    fn open(&self, ordinal: i32) -> Result<Handle> {
        self.architecture(ordinal).map(|_| Handle(ordinal as usize))
    }

    fn enter(&self, context: Handle) -> Result<Handle> {
        let attempt = "switch to the device";
        // SAFETY: the first call writes one int.
        unsafe {
            let before = output(self, attempt, |out| (self.own.get_device)(out))?;
            self.check((self.own.set_device)(context.0 as i32), attempt)?;
            Ok(Handle(before as usize))
        }
    }

    fn leave(&self, before: Handle) {
        // SAFETY: HIP checks the ordinal.
        unsafe { (self.own.set_device)(before.0 as i32) };
    }

    fn compiler(&self, ordinal: i32) -> Result<Compiler> {
        const VARIABLE: &str = "TENSORCMP_HIPRTC";
        // SAFETY: it writes one int.
        let version = output(self, "tell its version", |out| unsafe { (self.own.version)(out) })?;
        let [major, minor, patch] =
            [version / 10_000_000, version / 100_000 % 100, version % 100_000];
        let paths = candidates(VARIABLE, "libhiprtc", [&format!("so.{major}"), "so"]);
        let library = paths.iter().find_map(|path| RtcLibrary::open(path, "hiprtc"));
        let library = library.ok_or_else(|| {
            device_error(format!(
                "hiprtc was not found; set {VARIABLE} to the path of libhiprtc.so.{major}"
            ))
        })?;
        let target = format!("--offload-arch={}", self.architecture(ordinal)?);
        let options = OPTIONS.map(String::from).into_iter().chain([target]).collect();
        let title = format!("hiprtc {major}.{minor}.{patch}");
        Ok(Compiler::new(library, VARIABLE, Target { title, options, product: "Code" }))
    }

    fn mapping_flags(&self) -> u32 {
        MAPPED_AND_COHERENT
    }

    fn explain(&self, status: Status) -> String {
        let remedy = match status {
            Calls::OUT_OF_MEMORY => FREE_SOME,
            Calls::NO_DEVICE | Calls::INVALID_DEVICE => {
                "; no such AMD GPU is visible, so check rocminfo and HIP_VISIBLE_DEVICES"
            }
            _ => "",
        };
        // SAFETY: the name is a static string.
        unsafe {
            (self.own.take_last_error)();
            error_name((self.own.error_name)(status)) + remedy
        }
    }
}

/// The path in `variable`, or else where the system's loader and ROCm's installer would have it.
fn candidates<const N: usize>(variable: &str, stem: &str, suffixes: [&str; N]) -> Vec<PathBuf> {
    if let Some(path) = path_in(variable) {
        return vec![path];
    }
    let home = env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into());
    let names = suffixes.map(|suffix| format!("{stem}.{suffix}"));
    let folders = [PathBuf::new(), Path::new(&home).join("lib")];
    folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
}
