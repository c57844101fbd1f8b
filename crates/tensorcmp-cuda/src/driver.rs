//! The few things that we ask of a run-time, with its failures as our errors.
//!
//! Device addresses are plain numbers here. That they are valid is promised where a view is made.
#![expect(unsafe_code)]

use std::{
    ffi::{CStr, c_void},
    marker::PhantomData,
    ops::Range,
    ptr,
};

use tensorcmp::Result;

use crate::{
    error::device_error,
    runtime::{Calls, Handle, Runtime, Status, output},
};

/// The ordinal of the device that has this address, if any does.
pub(crate) fn owner_of(runtime: &dyn Runtime, address: u64) -> Option<i32> {
    describe(runtime, Calls::DEVICE_ORDINAL, address)
}

fn describe(runtime: &dyn Runtime, what: u32, address: u64) -> Option<i32> {
    // SAFETY: the attributes that we ask for are ints.
    let ask =
        |out: *mut i32| unsafe { (runtime.calls().describe_address)(out.cast(), what, address) };
    output(runtime, "", ask).ok()
}

/// A device's primary context, which is kept for the life of the process.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub runtime: &'static dyn Runtime,
    pub ordinal: i32,
    handle: Handle,
}

impl Context {
    pub(crate) fn primary(runtime: &'static dyn Runtime, ordinal: i32) -> Result<Self> {
        Ok(Self { runtime, ordinal, handle: runtime.open(ordinal)? })
    }

    /// Makes this the thread's context, until the result is dropped.
    pub(crate) fn enter(self) -> Result<Current> {
        let (Self { runtime, ordinal, handle }, stays_on_thread) = (self, PhantomData);
        let entered = runtime.enter(handle)?;
        Ok(Current { runtime, calls: runtime.calls(), ordinal, entered, stays_on_thread })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RawStream(Handle);

impl RawStream {
    /// # Safety
    ///
    /// The stream must outlive every copy of the result.
    pub(crate) unsafe fn new(stream: *mut c_void) -> Self {
        Self(Handle(stream.expose_provenance()))
    }
}

/// A kernel, which stays loaded for the life of the process.
#[derive(Clone, Copy)]
pub(crate) struct Function(Handle);

/// Host memory that kernels can reach, and some device memory. Neither is ever freed.
pub(crate) struct Scratch {
    host: usize,
    /// The address by which kernels know the host memory.
    pub address: u64,
    pub device: u64,
}

impl Scratch {
    pub(crate) const LEN: usize = 1 << 20;
    pub(crate) const DEVICE_LEN: usize = 7 << 20;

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
    runtime: &'static dyn Runtime,
    calls: &'static Calls,
    ordinal: i32,
    entered: Handle,
    stays_on_thread: PhantomData<*const ()>,
}

impl Drop for Current {
    fn drop(&mut self) {
        self.runtime.leave(self.entered);
    }
}

impl Current {
    fn output<T: Default>(&self, attempt: &str, call: impl FnOnce(*mut T) -> Status) -> Result<T> {
        output(self.runtime, attempt, call)
    }

    /// `image` is machine code, or PTX that ends in a zero byte.
    pub(crate) fn load(&self, image: &[u8], name: &CStr) -> Result<Function> {
        let Calls { load_module, find_kernel, .. } = self.calls;
        // HIP may read an image long after it has loaded it.
        let image = Vec::leak(image.into()).as_ptr();
        // SAFETY: the image is the compiler's, and each call writes one handle.
        unsafe {
            let module = self.output("load a kernel", |out| load_module(out, image))?;
            self.output("find a kernel", |out| find_kernel(out, module, name.as_ptr()))
                .map(Function)
        }
    }

    pub(crate) fn allocate(&self) -> Result<Scratch> {
        let (Calls { allocate, free, pin, map, .. }, flags) =
            (self.calls, self.runtime.mapping_flags());
        // SAFETY: each call writes its result, and the host memory has the length that is zeroed.
        unsafe {
            let device =
                self.output("allocate device memory", |out| allocate(out, Scratch::DEVICE_LEN))?;
            let host = self
                .output("pin host memory", |out| pin(out, Scratch::LEN, flags))
                .inspect_err(|_| _ = free(device))?;
            host.write_bytes(0, Scratch::LEN);
            let address = self.output("map host memory", |out| map(out, host, 0))?;
            Ok(Scratch { host: host.expose_provenance(), address, device })
        }
    }

    /// A kernel that touched a wrong address would ruin the caller's context, so ask first.
    pub(crate) fn check_address(&self, address: u64) -> Result<()> {
        let Self { runtime, ordinal, .. } = *self;
        let is_host = || describe(runtime, Calls::MEMORY_TYPE, address) == Some(Calls::HOST_MEMORY);
        let platform = runtime.platform();
        let place = match owner_of(runtime, address) {
            Some(owner) if owner == ordinal || is_host() => return Ok(()),
            Some(other) => format!("is on {platform}:{other}"),
            None => format!("is not {} memory", runtime.title()),
        };
        Err(device_error(format!(
            "address {address:#x} {place}, but the stream is on {platform}:{ordinal}"
        )))
    }

    /// Waiting on a stream that is being captured would spoil its graph, so ask first.
    pub(crate) fn check_not_capturing(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the stream is alive, and the call writes one int.
        let ask = |out| unsafe { (self.calls.is_capturing)(stream.0, out) };
        if self.output("query the stream", ask)? == Calls::NOT_CAPTURING {
            return Ok(());
        }
        Err(device_error(
            "a graph is being captured, so no answer can come back; compare after the capture",
        ))
    }

    /// Holds later work on `stream` until `producer` has done what it has queued.
    pub(crate) fn wait_for(&self, stream: RawStream, producer: RawStream) -> Result<()> {
        let Calls { create_event, record_event, await_event, destroy_event, .. } = self.calls;
        let attempt = "order two streams";
        let check = |status| self.runtime.check(status, attempt);
        // SAFETY: the streams are alive, and an event may be destroyed while it is awaited.
        unsafe {
            let event = self.output(attempt, |out| create_event(out, Calls::UNTIMED))?;
            let waited = check(record_event(event, producer.0))
                .and_then(|()| check(await_event(stream.0, event, 0)));
            waited.and(check(destroy_event(event)))
        }
    }

    pub(crate) fn fill(&self, stream: RawStream, address: u64, byte: u8, len: usize) -> Result<()> {
        // SAFETY: the run-time checks the range.
        self.runtime
            .check(unsafe { (self.calls.fill)(address, byte, len, stream.0) }, "fill memory")
    }

    /// Enqueues a copy of the first `len` bytes of the host's scratch into the device's.
    pub(crate) fn upload(
        &self,
        stream: RawStream,
        len: usize,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let from = scratch.bytes()[..len].as_ptr();
        // SAFETY: both have room, and neither is ever freed.
        let status = unsafe { (self.calls.upload)(scratch.device, from, len, stream.0) };
        self.runtime.check(status, "copy to the device")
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
        let status = unsafe { (self.calls.download)(out, address, len, stream.0) };
        self.runtime.check(status, "copy to the host")
    }

    /// `arguments` are the bytes of each of the kernel's parameters.
    pub(crate) fn launch(
        &self,
        RawStream(stream): RawStream,
        Function(function): Function,
        [tiles, threads]: [u32; 2],
        arguments: &[&[u8]],
    ) -> Result<()> {
        let mut pointers: Vec<_> = arguments.iter().map(|bytes| bytes.as_ptr()).collect();
        let (arguments, extra) = (pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the run-time only reads the arguments, and has copied them when it returns.
        let status = unsafe {
            (self.calls.launch)(function, tiles, 1, 1, threads, 1, 1, 0, stream, arguments, extra)
        };
        self.runtime.check(status, "launch a kernel")
    }

    pub(crate) fn finish(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the stream is alive.
        self.runtime.check(unsafe { (self.calls.finish)(stream.0) }, "finish the stream's work")
    }
}
