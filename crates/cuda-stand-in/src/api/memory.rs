//! Allocations, copies and questions about pointers.

use std::ffi::c_void;

use super::{Out, call};
use crate::caller;
use crate::driver::{Driver, Handle, LEGACY_STREAM, Object};
use crate::error::{Code, Result};
use crate::memory::Allocation;
use crate::streams::Work;

const ATTRIBUTE_CONTEXT: u32 = 1;
const ATTRIBUTE_MEMORY_TYPE: u32 = 2;
const ATTRIBUTE_DEVICE_ORDINAL: u32 = 9;
const MEMORY_TYPE_HOST: u32 = 1;
const MEMORY_TYPE_DEVICE: u32 = 2;

fn allocate(driver: &mut Driver, size: usize, pinned: bool) -> Result<&mut Allocation> {
    let device = driver.device()?;
    let device_bytes = if pinned { 0 } else { size as u64 };
    if !pinned
        && driver.caller().counters.live_bytes.saturating_add(device_bytes)
            > driver.caller().memory_limit
    {
        return Err(Code::OutOfMemory.into());
    }
    let address = driver.memory.allocate(size, device, pinned)?.address;
    driver.caller().counters.live_allocations += 1;
    driver.caller().counters.live_bytes += device_bytes;
    let allocation = driver.memory.find(address).expect("it was just allocated");
    allocation.owner = Some(caller::current_id());
    Ok(allocation)
}

/// Takes an allocation off its owner's account, before it is freed.
fn disown(driver: &mut Driver, address: u64, pinned: bool) -> Result {
    let found = driver
        .memory
        .find(address)
        .filter(|found| found.address == address && found.pinned == pinned);
    let Some((owner, size)) =
        found.and_then(|found| Some((found.owner.take()?, found.bytes.len())))
    else {
        return Err(Code::InvalidValue
            .because(format!("{address:#x} is not an allocation that this call can free")));
    };
    let counters = &mut driver.caller_by_id(owner).counters;
    counters.live_allocations -= 1;
    counters.live_bytes -= if pinned { 0 } else { size as u64 };
    Ok(())
}

fn free(driver: &mut Driver, address: u64, pinned: bool) -> Result {
    driver.synchronise_own_work()?;
    disown(driver, address, pinned).map(|()| driver.memory.free(address))
}

fn check_range(driver: &mut Driver, address: u64, size: usize) -> Result {
    let room = driver
        .memory
        .find(address)
        .map_or(0, |found| found.bytes.len() - (address - found.address) as usize);
    if size > room {
        return Err(
            Code::InvalidValue.because(format!("{size} bytes at {address:#x} are out of bounds"))
        );
    }
    Ok(())
}

/// Enqueues work that writes `size` bytes.
fn write(driver: &mut Driver, stream: Handle, to: u64, size: usize, work: Work) -> Result {
    let stream = driver.stream(stream)?;
    check_range(driver, to, size)?;
    if size > 0 {
        driver.enqueue(stream, work);
    }
    Ok(())
}

fn copy(driver: &mut Driver, stream: Handle, to: u64, from: u64, size: usize) -> Result {
    check_range(driver, from, size)?;
    write(driver, stream, to, size, Work::Copy { to, from, size })
}

fn fill(driver: &mut Driver, stream: Handle, to: u64, pattern: &[u8], count: usize) -> Result {
    if !to.is_multiple_of(pattern.len() as u64) {
        return Err(Code::InvalidValue.because(format!("{to:#x} is misaligned")));
    }
    let size = count.saturating_mul(pattern.len());
    write(driver, stream, to, size, Work::Fill { to, pattern: pattern.to_vec(), size })
}

fn wait_for(driver: &mut Driver, stream: Handle) -> Result {
    let stream = driver.stream(stream)?;
    let end = driver.enqueue(stream, Work::Marker);
    driver.synchronise([end])
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> Code {
    call(|driver| address.set(allocate(driver, size, false)?.address))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(address: Out<u64>, size: usize, stream: Handle) -> Code {
    call(|driver| {
        let stream = driver.stream(stream)?;
        let allocation = allocate(driver, size, false)?;
        allocation.ready = false;
        let start = allocation.address;
        driver.enqueue(stream, Work::Allocate(start));
        address.set(start)
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuMemHostAlloc(address: Out<u64>, size: usize, _flags: u32) -> Code {
    call(|driver| address.set(allocate(driver, size, true)?.address))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuMemHostGetDevicePointer_v2(
    address: Out<u64>,
    host: u64,
    _flags: u32,
) -> Code {
    call(|driver| {
        driver.device()?;
        driver.memory.find(host).filter(|found| found.pinned).ok_or(Code::InvalidValue)?;
        address.set(host)
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuMemFree_v2(address: u64) -> Code {
    call(|driver| free(driver, address, false))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: u64) -> Code {
    call(|driver| free(driver, address, true))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Code {
    call(|driver| {
        let stream = driver.stream(stream)?;
        disown(driver, address, false)?;
        driver.enqueue(stream, Work::Free(address));
        Ok(())
    })
}

/// Pageable memory is read at once, and pinned memory when the copy runs.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    from: *const u8,
    size: usize,
    stream: Handle,
) -> Code {
    call(|driver| {
        driver.caller().counters.bytes_to_device += size as u64;
        if size == 0 || driver.memory.find(from as u64).is_some() {
            return copy(driver, stream, to, from as u64, size);
        }
        // SAFETY: the caller's buffer holds `size` bytes.
        let bytes = unsafe { std::slice::from_raw_parts(from, size) }.to_vec();
        write(driver, stream, to, size, Work::Write { to, bytes })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const u8, size: usize) -> Code {
    // SAFETY: the caller owes both functions the same.
    match unsafe { cuMemcpyHtoDAsync_v2(to, from, size, LEGACY_STREAM) } {
        Code::Success => call(|driver| wait_for(driver, LEGACY_STREAM)),
        error => error,
    }
}

/// Waits for the stream, and then copies to a host buffer of `size` bytes.
unsafe fn download(
    driver: &mut Driver,
    to: *mut u8,
    from: u64,
    size: usize,
    stream: Handle,
) -> Result {
    check_range(driver, from, size)?;
    wait_for(driver, stream)?;
    driver.caller().counters.bytes_to_host += size as u64;
    if size > 0 {
        // SAFETY: both sides hold `size` bytes.
        unsafe { to.copy_from(driver.memory.bytes(from, size, None)?.as_ptr(), size) };
    }
    Ok(())
}

/// A copy to pageable memory blocks, as it does with a real driver.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    to: *mut u8,
    from: u64,
    size: usize,
    stream: Handle,
) -> Code {
    call(|driver| {
        if driver.memory.find(to as u64).is_none() {
            // SAFETY: the caller's buffer holds `size` bytes.
            return unsafe { download(driver, to, from, size, stream) };
        }
        driver.caller().counters.bytes_to_host += size as u64;
        copy(driver, stream, to as u64, from, size)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, size: usize) -> Code {
    // SAFETY: the caller's buffer holds `size` bytes.
    call(|driver| unsafe { download(driver, to, from, size, LEGACY_STREAM) })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, size: usize, stream: Handle) -> Code {
    call(|driver| copy(driver, stream, to, from, size))
}

/// Despite its name, this does not make the host wait.
#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoD_v2(to: u64, from: u64, size: usize) -> Code {
    call(|driver| copy(driver, LEGACY_STREAM, to, from, size))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuMemsetD8Async(to: u64, value: u8, count: usize, stream: Handle) -> Code {
    call(|driver| fill(driver, stream, to, &[value], count))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD32Async(to: u64, value: u32, count: usize, stream: Handle) -> Code {
    call(|driver| fill(driver, stream, to, &value.to_le_bytes(), count))
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn cuPointerGetAttribute(
    value: *mut c_void,
    attribute: u32,
    address: u64,
) -> Code {
    call(|driver| {
        let found = driver.memory.find(address).ok_or(Code::InvalidValue)?;
        let memory_type = if found.pinned { MEMORY_TYPE_HOST } else { MEMORY_TYPE_DEVICE };
        // SAFETY: the caller gives room for the attribute's type.
        unsafe {
            match attribute {
                ATTRIBUTE_CONTEXT => {
                    value.cast::<Handle>().write(Object::Context.handle(found.device))
                }
                ATTRIBUTE_MEMORY_TYPE => value.cast::<u32>().write(memory_type),
                ATTRIBUTE_DEVICE_ORDINAL => value.cast::<i32>().write(found.device as i32),
                _ => {
                    return Err(Code::NotSupported
                        .because(format!("unknown pointer attribute {attribute}")));
                }
            }
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetAddressRange_v2(start: Out<u64>, size: Out<usize>, address: u64) -> Code {
    call(|driver| {
        driver.device()?;
        let found = driver.memory.find(address).ok_or(Code::NotFound)?;
        // Either result may be left out.
        let _ = (start.set(found.address), size.set(found.bytes.len()));
        Ok(())
    })
}
