//! Initialisation, errors, devices and contexts.

use std::ffi::{c_char, c_void};

use super::{Out, call, code_of};
use crate::driver::{DEVICES, Driver, Handle, Object};
use crate::error::{self, Code, Result};

const MULTIPROCESSOR_COUNT: u32 = 16;
const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
const COMPUTE_CAPABILITY_MINOR: u32 = 76;
const MEMORY_POOLS_SUPPORTED: u32 = 115;

pub(super) fn ordinal(device: i32) -> Result<usize> {
    usize::try_from(device)
        .ok()
        .filter(|&device| device < DEVICES)
        .ok_or(Code::InvalidDevice.into())
}

fn device_of(driver: &Driver, context: Handle) -> Result<usize> {
    Object::Context
        .index(context, |device| driver.retained.get(device).is_some_and(|&count| count > 0))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuInit(_flags: u32) -> Code {
    Driver::lock().initialised = true;
    Code::Success
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> Code {
    code_of(version.set(13_000))
}

/// NVRTC calls this in any driver that it finds, without checking that it exists.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(_table: *mut c_void, _id: *const c_void) -> Code {
    Code::NotSupported
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: u32, name: Out<*const c_char>) -> Code {
    error::describe(code).map_or(Code::InvalidValue, |(text, _)| code_of(name.set(text.as_ptr())))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: u32, description: Out<*const c_char>) -> Code {
    error::describe(code)
        .map_or(Code::InvalidValue, |(_, text)| code_of(description.set(text.as_ptr())))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Code {
    call(|_| count.set(DEVICES as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, index: i32) -> Code {
    call(|_| device.set(ordinal(index)? as i32))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(buffer: *mut u8, capacity: i32, device: i32) -> Code {
    call(|_| {
        ordinal(device)?;
        let room = usize::try_from(capacity.saturating_sub(1)).map_err(|_| Code::InvalidValue)?;
        let name: Vec<u8> = "CUDA stand-in".bytes().take(room).chain([0]).collect();
        // SAFETY: the caller's buffer holds `capacity` bytes, and the name has no more.
        unsafe { buffer.copy_from(name.as_ptr(), name.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<i32>, attribute: u32, device: i32) -> Code {
    call(|driver| {
        ordinal(device)?;
        value.set(match attribute {
            MULTIPROCESSOR_COUNT => 2,
            COMPUTE_CAPABILITY_MAJOR => driver.caller().compute_capability.0,
            COMPUTE_CAPABILITY_MINOR => driver.caller().compute_capability.1,
            MEMORY_POOLS_SUPPORTED => 1,
            _ => {
                return Err(
                    Code::NotSupported.because(format!("unknown device attribute {attribute}"))
                );
            }
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Code {
    call(|driver| {
        let device = ordinal(device)?;
        driver.retained[device] += 1;
        context.set(Object::Context.handle(device))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Code {
    call(|driver| {
        let count = &mut driver.retained[ordinal(device)?];
        *count = count
            .checked_sub(1)
            .ok_or_else(|| Code::InvalidContext.because("the context is not retained"))?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Code {
    call(|driver| {
        context.set(
            driver.caller().contexts.last().map_or(0, |&device| Object::Context.handle(device)),
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Code {
    call(|driver| {
        let device = if context == 0 { None } else { Some(device_of(driver, context)?) };
        driver.caller().contexts.pop();
        driver.caller().contexts.extend(device);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Code {
    call(|driver| device_of(driver, context).map(|device| driver.caller().contexts.push(device)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Code {
    call(|driver| {
        let device = driver.caller().contexts.pop().ok_or(Code::InvalidContext)?;
        if context.0.is_some() { context.set(Object::Context.handle(device)) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<i32>) -> Code {
    call(|driver| device.set(driver.device()? as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Code {
    call(|driver| {
        let device = driver.device()?;
        driver.synchronise(driver.streams.busy(device, None))
    })
}
