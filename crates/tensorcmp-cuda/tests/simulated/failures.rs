//! What is missing or exhausted gives an error with its remedy, and leaves the context usable.
#![expect(unsafe_code)]

use std::{env, fs, path::Path, ptr};

use cuda_stand_in::variables;
use tensorcmp::{Comparison, DType, Error, ErrorCode};
use tensorcmp_cuda::{Stream, unstable::look_for_nvrtc_in};

use crate::{
    harness::{Caller, has_current_context, stand_in},
    rerun::Rerun,
    support::{Tensor, under},
};

/// Runs `test` again in a process of its own. Returns whether this is that process.
fn in_fresh_process(test: &str, environment: &[(&str, &str)]) -> bool {
    Rerun::of(&format!("failures::{test}")).with(environment).runs_here()
}

#[track_caller]
fn assert_says(error: Error, parts: &[&str]) {
    assert_eq!(error.code(), ErrorCode::Device);
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
}

fn ones() -> Tensor {
    Tensor::from_values(DType::F32, [1.0; 40])
}

/// The error of comparing on the device. The caller's stream still works after it.
fn failure(caller: &Caller) -> Error {
    let buffer = caller.upload(&ones().bytes);
    let error = Comparison::new().allclose(buffer.view(&ones()), buffer.view(&ones())).unwrap_err();
    assert!(!has_current_context());
    buffer.write(0, &[5]);
    assert_eq!(buffer.first_byte(), 5);
    error
}

#[test]
fn no_driver() {
    // SAFETY: it only tries to load the library.
    if in_fresh_process("no_driver", &[]) && !unsafe { cudarc::driver::sys::is_culib_present() } {
        // SAFETY: the default stream lives for good.
        let error = unsafe { Stream::borrow(0, ptr::null_mut()) }.unwrap_err();
        assert_says(error, &["no CUDA driver", "install"]);
    }
}

#[test]
fn the_driver_is_preferred_to_the_stub_of_the_toolkit() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["libcuda.so", "libcuda.so.1"] {
        fs::copy(cuda_stand_in::library_path(), folder.path().join(name)).unwrap();
    }
    let environment = [("LD_LIBRARY_PATH", folder.path().to_str().unwrap())];
    if in_fresh_process("the_driver_is_preferred_to_the_stub_of_the_toolkit", &environment) {
        // SAFETY: the default stream lives for good.
        unsafe { Stream::borrow(0, ptr::null_mut()) }.unwrap();
        let loaded = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(loaded.contains("libcuda.so.1\n") && !loaded.contains("libcuda.so\n"));
    }
}

#[test]
fn no_such_device() {
    stand_in();
    // SAFETY: the default stream lives for good.
    let error = unsafe { Stream::borrow(7, ptr::null_mut()) }.unwrap_err();
    assert_says(error, &["device 7", "CUDA_VISIBLE_DEVICES"]);
}

#[test]
fn no_nvrtc() {
    if in_fresh_process("no_nvrtc", &[("TENSORCMP_NVRTC", "/nowhere/libnvrtc.so.13")]) {
        let caller = Caller::new();
        assert_says(failure(&caller), &["/nowhere/libnvrtc.so.13", "correct or unset"]);
        let buffer = caller.upload(&ones().bytes);
        assert_eq!(under("auto").allclose(buffer.view(&ones()), ones()), Ok(true));
    }
}

#[test]
fn a_failed_compile() {
    let rerun = Rerun::of("failures::a_failed_compile");
    if rerun.replacing("#define MAX_RULES", "#error planted").runs_here() {
        assert_says(failure(&Caller::new()), &["could not compile", "planted", "reinstall"]);
    }
}

#[test]
fn a_gpu_that_is_too_old() {
    if in_fresh_process("a_gpu_that_is_too_old", &[]) {
        stand_in().set_compute_capability(3, 5);
        assert_says(failure(&Caller::new()), &["sm_35", "TENSORCMP_NVRTC"]);
    }
}

/// The stand-in plays NVRTC 12, and passes its compiles on to 13 for a GPU that this knows.
#[test]
fn a_gpu_that_is_too_old_for_nvrtc_13_gets_12() {
    let rerun = Rerun::of("failures::a_gpu_that_is_too_old_for_nvrtc_13_gets_12");
    let environment = [("TENSORCMP_NVRTC", ""), (variables::AS_NVRTC_12, "1")];
    if !rerun.replacing("compute_60", "compute_75").with(&environment).runs_here() {
        return;
    }
    let (folder, real) = (tempfile::tempdir().unwrap(), env::var(variables::NVRTC).ok());
    fs::copy(cuda_stand_in::library_path(), folder.path().join("libnvrtc.so.12")).unwrap();
    look_for_nvrtc_in([folder.path().into()]);
    look_for_nvrtc_in(real.and_then(|path| Some(Path::new(&path).parent()?.into())));
    for (device, major, takes_12) in [(0, 99, false), (1, 7, true)] {
        stand_in().set_compute_capability(major, 0);
        let caller = Caller::on(device);
        let buffer = caller.upload(&ones().bytes);
        let every_other = buffer.builder(DType::F32, &[20]).strides(0, &[2]).build().unwrap();
        assert_eq!(under("exact").allclose(every_other, [1.0_f32; 20]), Ok(true));
        let loaded = fs::read_to_string("/proc/self/maps").unwrap();
        assert_eq!(loaded.contains("libnvrtc.so.12"), takes_12);
    }
}

/// The stand-in refuses a cubin, which also shows that a known GPU is given one.
#[test]
fn a_kernel_that_does_not_load() {
    if in_fresh_process("a_kernel_that_does_not_load", &[]) {
        stand_in().set_compute_capability(9, 0);
        assert_says(failure(&Caller::new()), &["NO_BINARY_FOR_GPU", "update the driver"]);
    }
}

#[test]
fn no_device_memory() {
    if in_fresh_process("no_device_memory", &[]) {
        let caller = Caller::new();
        let buffer = caller.upload(&ones().bytes);
        let view = buffer.view(&ones());
        stand_in().set_memory_limit(Some(ones().bytes.len() as u64));
        assert_says(
            under("auto").allclose(&view, &view).unwrap_err(),
            &["OUT_OF_MEMORY", "free some"],
        );
        stand_in().set_memory_limit(None);
        assert_eq!(under("auto").allclose(&view, &view), Ok(true));
    }
}

#[test]
fn a_pointer_that_is_not_the_devices() {
    let (caller, other, tensor) = (Caller::on(0), Caller::on(1), ones());
    let elsewhere = other.upload(&tensor.bytes);
    for (address, cause) in
        [(tensor.bytes.as_ptr() as u64, "not CUDA memory"), (elsewhere.address, "is on cuda:1")]
    {
        // SAFETY: the mistake is caught before anything is read.
        let view = unsafe { caller.stream.tensor(address, DType::F32, &[40]) }.build().unwrap();
        assert_says(under("exact").allclose(&view, &view).unwrap_err(), &[cause]);
    }
    assert_eq!(stand_in().take_fault(), None);
}

#[test]
fn refused_pointers_use_up_no_memory() {
    if in_fresh_process("refused_pointers_use_up_no_memory", &[]) {
        let (caller, tensor) = (Caller::as_shipped(0), ones());
        let (buffer, address) = (caller.upload(&tensor.bytes), tensor.bytes.as_ptr() as u64);
        // SAFETY: the mistake is caught before anything is read.
        let stray = unsafe { caller.stream.tensor(address, DType::F32, &[40]) }.build().unwrap();
        let live = stand_in().counters().live_bytes;
        assert!(under("auto").allclose(buffer.view(&tensor), &stray).is_err());
        assert_eq!(stand_in().counters().live_bytes, live);
    }
}

#[test]
fn the_cache_is_reused_and_mended() {
    let folder = tempfile::tempdir().unwrap();
    let run = || {
        in_fresh_process(
            "the_cache_is_reused_and_mended",
            &[("TENSORCMP_CACHE_DIR", folder.path().to_str().unwrap())],
        )
    };
    if run() {
        let caller = Caller::new();
        let buffer = caller.upload(&ones().bytes);
        let every_other = buffer.builder(DType::F32, &[20]).strides(0, &[2]).build().unwrap();
        assert_eq!(under("exact").allclose(every_other, [1.0_f32; 20]), Ok(true));
        return;
    }
    let path = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let written_at = || fs::metadata(&path).unwrap().modified().unwrap();
    let (whole, first_written) = (fs::read(&path).unwrap(), written_at());
    run();
    assert_eq!(written_at(), first_written);
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    run();
    assert!(fs::read(&path).unwrap() == whole);
}
