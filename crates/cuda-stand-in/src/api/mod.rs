//! The exported C functions. cudarc looks each one up on first use, and panics with its name if it is missing.
//!
//! Callers owe what the CUDA driver API asks of them: every host pointer is valid for its stated size.
#![allow(unsafe_code, non_snake_case)]

mod compiler;
mod controls;
mod devices;
mod hip;
mod memory;
mod modules;
mod streams;

use std::mem::MaybeUninit;

use crate::driver::Driver;
use crate::error::{Code, Result};

/// A pointer to where a result goes.
#[repr(transparent)]
struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    fn set(self, value: T) -> Result {
        self.0.ok_or(Code::InvalidValue)?.write(value);
        Ok(())
    }
}

/// Runs the body of a call that needs `cuInit` first.
fn call(body: impl FnOnce(&mut Driver) -> Result) -> Code {
    let mut driver = Driver::lock();
    let result =
        if driver.initialised { body(&mut driver) } else { Err(Code::NotInitialized.into()) };
    result.map_or_else(|error| driver.caller().note(error), |()| Code::Success)
}

/// The outcome of a call that needs no state.
fn code_of(result: Result) -> Code {
    result.map_or_else(|error| error.code, |()| Code::Success)
}
