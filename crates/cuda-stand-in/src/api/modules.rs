//! Modules and launches.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use super::{Out, call};
use crate::driver::{Driver, Handle, Module, Object};
use crate::error::{Code, Result};
use crate::execute::Launch;
use crate::program::Program;
use crate::ptx;
use crate::streams::Work;

/// Few, so that a grid sized by occupancy stays small and its threads loop.
const BLOCKS_PER_MULTIPROCESSOR: i32 = 2;

/// The index and the program of a module of the current context.
fn program_of(driver: &mut Driver, module: Handle) -> Result<(usize, Arc<Program>)> {
    let index =
        Object::Module.index(module, |index| matches!(driver.modules.get(index), Some(Some(_))))?;
    let module = driver.modules[index].as_ref().expect("the module is live");
    let program = module.program.clone();
    driver.check_current(Object::Module, module.device)?;
    Ok((index, program))
}

fn kernel_of(driver: &mut Driver, function: Handle) -> Result<(Arc<Program>, usize)> {
    let (module, kernel) = driver.functions
        [Object::Function.index(function, |index| index < driver.functions.len())?];
    Ok((program_of(driver, Object::Module.handle(module))?.1, kernel))
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn cuModuleLoadData(
    module: Out<Handle>,
    image: *const c_char,
) -> Code {
    call(|driver| {
        let device = driver.device()?;
        // SAFETY: PTX ends with a zero, and an ELF header holds one.
        let image = unsafe { CStr::from_ptr(image) };
        if image.to_bytes().starts_with(b"\x7fELF") {
            return Err(Code::NoBinaryForGpu.into());
        }
        let program = Arc::new(ptx::load(&image.to_string_lossy(), &mut driver.memory, device)?);
        driver.modules.push(Some(Module { device, program }));
        driver.caller().counters.modules_loaded += 1;
        module.set(Object::Module.handle(driver.modules.len() - 1))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Code {
    call(|driver| {
        let (index, program) = program_of(driver, module)?;
        driver.synchronise_own_work()?;
        program.globals.iter().for_each(|&address| driver.memory.free(address));
        driver.modules[index] = None;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn cuModuleGetFunction(
    function: Out<Handle>,
    module: Handle,
    name: *const c_char,
) -> Code {
    call(|driver| {
        let (module, program) = program_of(driver, module)?;
        // SAFETY: the name ends with a zero.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let kernel =
            program.kernels.iter().position(|kernel| kernel.name == name).ok_or(Code::NotFound)?;
        driver.functions.push((module, kernel));
        function.set(Object::Function.handle(driver.functions.len() - 1))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<i32>,
    function: Handle,
    _threads: i32,
    _shared_bytes: usize,
) -> Code {
    call(|driver| kernel_of(driver, function).and_then(|_| blocks.set(BLOCKS_PER_MULTIPROCESSOR)))
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    blocks: u32,
    blocks_y: u32,
    blocks_z: u32,
    threads: u32,
    threads_y: u32,
    threads_z: u32,
    shared_bytes: u32,
    stream: Handle,
    pointers: *const *const u8,
    extra: *const c_void,
) -> Code {
    call(|driver| {
        let (device, stream) = (driver.device()?, driver.stream(stream)?);
        let (program, index) = kernel_of(driver, function)?;
        let kernel = &program.kernels[index];
        if [blocks_y, blocks_z, threads_y, threads_z] != [1; 4]
            || shared_bytes != 0
            || !extra.is_null()
        {
            return Err(Code::NotSupported
                .because("a launch has one dimension, no dynamic shared memory and no `extra`"));
        }
        if !(1..1 << 31).contains(&blocks) || !kernel.threads.contains(&threads) {
            let name = &kernel.name;
            return Err(Code::InvalidValue
                .because(format!("{name} cannot run as {blocks} blocks of {threads} threads")));
        }
        let mut arguments = Vec::new();
        for (position, parameter) in
            program.parameters.variables[kernel.parameters.clone()].iter().enumerate()
        {
            // SAFETY: there is a pointer for each parameter, to a value of its size.
            arguments.extend(unsafe {
                std::slice::from_raw_parts(*pointers.add(position), parameter.len())
            });
        }
        let first_block = blocks.saturating_sub(driver.caller().last_blocks);
        let launch = Launch {
            program,
            kernel: index,
            device,
            blocks: first_block..blocks,
            threads,
            arguments,
        };
        driver.enqueue(stream, Work::Launch(launch));
        driver.caller().counters.launches += 1;
        Ok(())
    })
}
