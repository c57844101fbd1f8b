//! HIP and hiprtc, as a shim over the CUDA driver's functions and NVRTC's.
//!
//! HIP's streams, events and error codes are CUDA's. Its current device is the top of the thread's
//! stack of contexts, and 0 if that is empty.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};

use super::{Out, call, code_of, compiler, devices, memory, modules, streams};
use crate::driver::Handle;
use crate::error::Code;

/// Where `hipDeviceProp_t` has the architecture's name.
const ARCHITECTURE_AT: usize = 1160;

thread_local! {
    static LAST_ERROR: Cell<Code> = const { Cell::new(Code::Success) };
}

fn noted(code: Code) -> Code {
    if !matches!(code, Code::Success) {
        LAST_ERROR.set(code);
    }
    code
}

macro_rules! alike {
    ($($hip:ident = $cuda:path, ($($parameter:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "only some of them take pointers")]
        unsafe extern "C" fn $hip($($parameter: $type),*) -> Code {
            // SAFETY: the caller owes both functions the same.
            noted(unsafe { $cuda($($parameter),*) })
        }
    )*};
}

alike! {
    hipInit = devices::cuInit, (flags: u32);
    hipModuleLoadData = modules::cuModuleLoadData, (module: Out<Handle>, image: *const c_char);
    hipModuleGetFunction = modules::cuModuleGetFunction,
        (function: Out<Handle>, module: Handle, name: *const c_char);
    hipModuleLaunchKernel = modules::cuLaunchKernel,
        (function: Handle, x: u32, y: u32, z: u32, tx: u32, ty: u32, tz: u32, shared_bytes: u32,
         stream: Handle, pointers: *const *const u8, extra: *const c_void);
    hipMalloc = memory::cuMemAlloc_v2, (address: Out<u64>, size: usize);
    hipFree = memory::cuMemFree_v2, (address: u64);
    hipHostMalloc = memory::cuMemHostAlloc, (address: Out<u64>, size: usize, flags: u32);
    hipHostGetDevicePointer = memory::cuMemHostGetDevicePointer_v2,
        (address: Out<u64>, host: u64, flags: u32);
    hipPointerGetAttribute = memory::cuPointerGetAttribute,
        (value: *mut c_void, attribute: u32, address: u64);
    hipMemsetD8Async = memory::cuMemsetD8Async, (to: u64, value: u8, count: usize, stream: Handle);
    hipMemcpyHtoDAsync = memory::cuMemcpyHtoDAsync_v2,
        (to: u64, from: *const u8, size: usize, stream: Handle);
    hipMemcpyDtoHAsync = memory::cuMemcpyDtoHAsync_v2,
        (to: *mut u8, from: u64, size: usize, stream: Handle);
    hipStreamIsCapturing = streams::cuStreamIsCapturing, (stream: Handle, status: Out<u32>);
    hipStreamSynchronize = streams::cuStreamSynchronize, (stream: Handle);
    hipStreamWaitEvent = streams::cuStreamWaitEvent, (stream: Handle, event: Handle, flags: u32);
    hipEventCreateWithFlags = streams::cuEventCreate, (event: Out<Handle>, flags: u32);
    hipEventRecord = streams::cuEventRecord, (event: Handle, stream: Handle);
    hipEventDestroy = streams::cuEventDestroy_v2, (event: Handle);
}

#[unsafe(no_mangle)]
extern "C" fn hipRuntimeGetVersion(version: Out<i32>) -> Code {
    code_of(version.set(60_300_000))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: u32) -> *const c_char {
    crate::error::describe(code).map_or(c"hipErrorUnknown", |(name, _)| name).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> Code {
    LAST_ERROR.replace(Code::Success)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDevice(device: Out<i32>) -> Code {
    call(|driver| device.set(driver.caller().contexts.last().map_or(0, |&top| top as i32)))
}

#[unsafe(no_mangle)]
extern "C" fn hipSetDevice(device: i32) -> Code {
    noted(call(|driver| {
        let device = devices::ordinal(device)?;
        driver.caller().contexts.pop();
        driver.caller().contexts.push(device);
        Ok(())
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipGetDevicePropertiesR0600(properties: *mut u8, device: i32) -> Code {
    noted(call(|_| {
        devices::ordinal(device)?;
        let name = std::env::var(crate::variables::AMD_GPU).unwrap_or("gfx942".into()) + "\0";
        // SAFETY: the caller's struct has 256 bytes for the name.
        unsafe { properties.add(ARCHITECTURE_AT).copy_from(name.as_ptr(), name.len().min(256)) };
        Ok(())
    }))
}

macro_rules! compiler_alike {
    ($($hip:ident = $cuda:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $hip($($parameter: $type),*) -> c_int {
            // SAFETY: the caller owes both functions the same.
            unsafe { compiler::$cuda($($parameter),*) }
        }
    )*};
}

use compiler::{Program, Texts};
compiler_alike! {
    hiprtcCreateProgram = nvrtcCreateProgram(
        program: *mut Program, source: *const c_char, name: *const c_char,
        count: c_int, files: Texts, names: Texts
    );
    hiprtcGetCodeSize = nvrtcGetPTXSize(program: Program, size: *mut usize);
    hiprtcGetCode = nvrtcGetPTX(program: Program, code: *mut c_char);
    hiprtcGetProgramLogSize = nvrtcGetProgramLogSize(program: Program, size: *mut usize);
    hiprtcGetProgramLog = nvrtcGetProgramLog(program: Program, log: *mut c_char);
    hiprtcDestroyProgram = nvrtcDestroyProgram(program: *mut Program);
}

/// Like hiprtc, it contracts products and sums unless it is told not to.
#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcCompileProgram(program: Program, count: c_int, options: Texts) -> c_int {
    // SAFETY: the caller gives this many C strings.
    let mut options = (0..count as usize).map(|k| unsafe { CStr::from_ptr(*options.add(k)) });
    let is_exact = options.any(|option| option == c"-ffp-contract=off");
    let contraction = if is_exact { c"--fmad=false" } else { c"--fmad=true" };
    let options = [contraction, c"--ftz=false", c"--gpu-architecture=compute_90"].map(CStr::as_ptr);
    // SAFETY: the list has this length.
    unsafe { compiler::nvrtcCompileProgram(program, options.len() as c_int, options.as_ptr()) }
}
