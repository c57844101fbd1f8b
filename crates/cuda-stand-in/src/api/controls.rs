//! What tests may ask beyond the driver API. `StandIn` documents each.

use crate::Counters;
use crate::driver::Driver;

/// Writes as much of the message as fits, with no terminator, and returns that length: 0 if there is none.
#[unsafe(no_mangle)]
unsafe extern "C" fn stand_in_take_fault(buffer: *mut u8, capacity: usize) -> usize {
    let mut driver = Driver::lock();
    driver.caller().sticky = None;
    let message = driver.caller().message.take().unwrap_or_default();
    let length = message.len().min(capacity);
    // SAFETY: the caller's buffer holds `capacity` bytes.
    unsafe { buffer.copy_from(message.as_ptr(), length) };
    length
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_set_memory_limit(bytes: u64) {
    Driver::lock().caller().memory_limit = bytes;
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_set_compute_capability(major: i32, minor: i32) {
    Driver::lock().caller().compute_capability = (major, minor);
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_run_last_blocks(count: u32) {
    Driver::lock().caller().last_blocks = count;
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_counters(counters: &mut Counters) {
    *counters = Driver::lock().caller().counters;
}
