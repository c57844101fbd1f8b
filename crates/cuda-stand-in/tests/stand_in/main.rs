//! The stand-in, driven through cudarc. `TENSORCMP_NVRTC` must name `libnvrtc.so.13`.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

/// Calls the driver, and gives its code.
macro_rules! cu {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: the host pointers that tests pass are to live values of the stated size.
        unsafe { cudarc::driver::sys::$function($($argument),*) }
    };
}

/// Calls a function whose first parameter receives its result, and gives that.
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {
        crate::harness::result_of(|result| cu!($function(result $(, $argument)*)))
    };
}

mod compiled;
mod driver;
mod faults;
mod harness;
mod instructions;
