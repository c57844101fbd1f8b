//! The few calls that we make to the CUDA driver, with its failures as our errors.
//!
//! Device addresses are plain numbers here. That they are valid is promised where a view is made.
#![expect(unsafe_code)]

use std::{
    ffi::{CStr, c_void},
    marker::PhantomData,
    mem::MaybeUninit,
    ops::Range,
    ptr,
    sync::OnceLock,
};

use cudarc::driver::sys::{self, CUdevice_attribute, CUpointer_attribute, CUresult};
use tensorcmp::Result;

use crate::error::device_error;

fn check(status: CUresult, attempt: &str) -> Result<()> {
    use CUresult::*;
    let remedy = match status {
        CUDA_SUCCESS => return Ok(()),
        CUDA_ERROR_OUT_OF_MEMORY => {
            "; a comparison needs a few megabytes, so free some and try again"
        }
        CUDA_ERROR_NO_DEVICE | CUDA_ERROR_INVALID_DEVICE => {
            "; check nvidia-smi and CUDA_VISIBLE_DEVICES"
        }
        CUDA_ERROR_STUB_LIBRARY => "; take the toolkit's stubs folder off the library path",
        CUDA_ERROR_NOT_INITIALIZED => "; CUDA cannot be used after a fork, so spawn the process",
        CUDA_ERROR_NO_BINARY_FOR_GPU
        | CUDA_ERROR_INVALID_IMAGE
        | CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
            "; update the driver, or set TENSORCMP_NVRTC to an NVRTC of the driver's CUDA version"
        }
        CUDA_ERROR_ILLEGAL_ADDRESS | CUDA_ERROR_MISALIGNED_ADDRESS | CUDA_ERROR_LAUNCH_FAILED => {
            "; an earlier kernel may be the cause, which CUDA_LAUNCH_BLOCKING=1 will show"
        }
        _ => "",
    };
    let mut name = ptr::null();
    // SAFETY: on success the driver points `name` at a static string.
    let name = unsafe {
        (sys::cuGetErrorName(status, &mut name) == CUDA_SUCCESS).then(|| CStr::from_ptr(name))
    };
    let name = name.map_or("an unknown error".into(), CStr::to_string_lossy);
    Err(device_error(format!("CUDA could not {attempt}: {name}{remedy}")))
}

/// The result of a call that writes it through its first argument.
///
/// # Safety
///
/// `call` must write a `T` whenever it succeeds.
unsafe fn output<T>(attempt: &str, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut out = MaybeUninit::uninit();
    check(call(out.as_mut_ptr()), attempt)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { out.assume_init() })
}

/// Loads and starts the driver, and returns the major version of CUDA that it runs.
pub(crate) fn start() -> Result<i32> {
    static VERSION: OnceLock<i32> = OnceLock::new();
    if let Some(&version) = VERSION.get() {
        return Ok(version);
    }
    // SAFETY: loading the driver runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err(device_error(
            "no CUDA driver was found (libcuda.so.1); install NVIDIA's driver, \
             or give the container access to the GPU",
        ));
    }
    // SAFETY: the library is there, and the second call writes an int.
    let version = unsafe {
        check(sys::cuInit(0), "start")?;
        output("tell its version", |out| sys::cuDriverGetVersion(out))?
    };
    Ok(*VERSION.get_or_init(|| version / 1000))
}

/// A device's primary context, which is kept for the life of the process.
pub(crate) struct Context {
    handle: usize,
    ordinal: i32,
    /// As in `sm_90`.
    pub architecture: i32,
}

impl Context {
    pub(crate) fn primary(ordinal: usize) -> Result<Self> {
        use CUdevice_attribute::*;
        start()?;
        let (attempt, ordinal) =
            (&format!("open device {ordinal}"), ordinal.try_into().unwrap_or(-1));
        // SAFETY: each call writes its result.
        unsafe {
            let device = output(attempt, |out| sys::cuDeviceGet(out, ordinal))?;
            let ask = |what| output(attempt, |out| sys::cuDeviceGetAttribute(out, what, device));
            let architecture = 10 * ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let handle = output(attempt, |out| sys::cuDevicePrimaryCtxRetain(out, device))?;
            Ok(Self { handle: handle.expose_provenance(), ordinal, architecture })
        }
    }

    /// Makes this the thread's context, until the result is dropped.
    pub(crate) fn enter(&self) -> Result<Current> {
        // SAFETY: the context is never released.
        let status =
            unsafe { sys::cuCtxPushCurrent_v2(ptr::with_exposed_provenance_mut(self.handle)) };
        check(status, "enter the device's context")?;
        Ok(Current { ordinal: self.ordinal, stays_on_thread: PhantomData })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RawStream(usize);

impl RawStream {
    /// # Safety
    ///
    /// The stream must outlive every copy of the result.
    pub(crate) unsafe fn new(stream: *mut c_void) -> Self {
        Self(stream.expose_provenance())
    }

    fn handle(self) -> sys::CUstream {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// A kernel, which stays loaded for the life of the process.
#[derive(Clone, Copy)]
pub(crate) struct Function(usize);

/// Host memory that kernels can reach, and some device memory. Neither is ever freed.
pub(crate) struct Scratch {
    host: usize,
    /// The address by which kernels know the host memory.
    pub address: u64,
    pub device: u64,
}

impl Scratch {
    pub(crate) const LEN: usize = 1 << 20;
    pub(crate) const DEVICE_LEN: usize = 4 << 20;

    /// Only while no queued work uses it.
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the allocation has this length and was zeroed, and `self` owns it.
        unsafe {
            std::slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(self.host), Self::LEN)
        }
    }
}

/// Proof that a context is current. Dropping it restores the caller's.
pub(crate) struct Current {
    ordinal: i32,
    stays_on_thread: PhantomData<*const ()>,
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this pops what `enter` pushed.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

impl Current {
    /// `image` is a cubin, or PTX that ends in a zero byte.
    pub(crate) fn load(&self, image: &[u8], name: &CStr) -> Result<Function> {
        // SAFETY: the image is NVRTC's, and each call writes its result.
        let function = unsafe {
            let module =
                output("load a kernel", |out| sys::cuModuleLoadData(out, image.as_ptr().cast()))?;
            output("find a kernel", |out| sys::cuModuleGetFunction(out, module, name.as_ptr()))?
        };
        Ok(Function(function.expose_provenance()))
    }

    pub(crate) fn allocate(&self) -> Result<Scratch> {
        const FLAGS: u32 = sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: each call writes its result, and the host memory has the length that is zeroed.
        unsafe {
            let device = output("allocate device memory", |out| sys::cuMemAlloc_v2(out, Scratch::DEVICE_LEN))?;
            let host =
                output("pin host memory", |out| sys::cuMemHostAlloc(out, Scratch::LEN, FLAGS))
                    .inspect_err(|_| _ = sys::cuMemFree_v2(device))?;
            host.cast::<u8>().write_bytes(0, Scratch::LEN);
            let address =
                output("map host memory", |out| sys::cuMemHostGetDevicePointer_v2(out, host, 0))?;
            Ok(Scratch { host: host.expose_provenance(), address, device })
        }
    }

    /// A kernel that touched a wrong address would ruin the caller's context, so ask first.
    pub(crate) fn check_address(&self, address: u64) -> Result<()> {
        use CUpointer_attribute::*;
        // SAFETY: both attributes are ints.
        let ask = |what| unsafe {
            output("", |out: *mut i32| sys::cuPointerGetAttribute(out.cast(), what, address)).ok()
        };
        let is_host = || {
            ask(CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
                == Some(sys::CUmemorytype::CU_MEMORYTYPE_HOST as i32)
        };
        let place = match ask(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
            Some(ordinal) if ordinal == self.ordinal || is_host() => return Ok(()),
            Some(other) => format!("is on cuda:{other}"),
            None => "is not CUDA memory".into(),
        };
        Err(device_error(format!(
            "address {address:#x} {place}, but the stream is on cuda:{}",
            self.ordinal
        )))
    }

    /// Waiting on a stream that is being captured would spoil its graph, so ask first.
    pub(crate) fn check_not_capturing(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the call writes its result.
        let status = unsafe {
            output("query the stream", |out| sys::cuStreamIsCapturing(stream.handle(), out))?
        };
        if status == sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
            return Ok(());
        }
        Err(device_error(
            "a graph is being captured, so no answer can come back; compare after the capture",
        ))
    }

    /// Holds later work on `stream` until `producer` has done what it has queued.
    pub(crate) fn wait_for(&self, stream: RawStream, producer: RawStream) -> Result<()> {
        const FLAGS: u32 = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        let attempt = "order two streams";
        // SAFETY: the streams are alive, and an event may be destroyed while it is awaited.
        unsafe {
            let event = output(attempt, |out| sys::cuEventCreate(out, FLAGS))?;
            let waited = check(sys::cuEventRecord(event, producer.handle()), attempt)
                .and_then(|()| check(sys::cuStreamWaitEvent(stream.handle(), event, 0), attempt));
            waited.and(check(sys::cuEventDestroy_v2(event), attempt))
        }
    }

    pub(crate) fn fill(&self, stream: RawStream, address: u64, byte: u8, len: usize) -> Result<()> {
        // SAFETY: the driver checks the range.
        check(unsafe { sys::cuMemsetD8Async(address, byte, len, stream.handle()) }, "fill memory")
    }

    /// Enqueues a copy into these places of `scratch`.
    pub(crate) fn download(
        &self,
        stream: RawStream,
        address: u64,
        places: Range<usize>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (len, out) = (places.len(), scratch.bytes()[places].as_mut_ptr());
        // SAFETY: there is room for `len` bytes, in memory that is never freed.
        let status =
            unsafe { sys::cuMemcpyDtoHAsync_v2(out.cast(), address, len, stream.handle()) };
        check(status, "copy to the host")
    }

    /// `arguments` are the bytes of each of the kernel's parameters.
    pub(crate) fn launch(
        &self,
        stream: RawStream,
        Function(function): Function,
        [tiles, threads]: [u32; 2],
        arguments: &[&[u8]],
    ) -> Result<()> {
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let (function, stream) = (ptr::with_exposed_provenance_mut(function), stream.handle());
        let (arguments, extra) = (pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the driver only reads the arguments, and has copied them when it returns.
        let status = unsafe {
            sys::cuLaunchKernel(function, tiles, 1, 1, threads, 1, 1, 0, stream, arguments, extra)
        };
        check(status, "launch a kernel")
    }

    pub(crate) fn finish(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the stream is alive.
        check(unsafe { sys::cuStreamSynchronize(stream.handle()) }, "finish the stream's work")
    }
}
