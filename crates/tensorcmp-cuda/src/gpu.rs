//! What the process keeps for each device: its context, its loaded kernels and spare scratch.

use std::{
    collections::HashMap,
    sync::{Mutex, OnceLock},
};

use tensorcmp::Result;

use crate::{
    cache,
    driver::{Context, Current, Function, Scratch},
    kernel::FILES,
    lock::lock,
    runtime::{Compiler, Runtime},
    variant::Variant,
};

pub(crate) struct Gpu {
    pub name: String,
    pub context: Context,
    /// Once the kernels have been tried on known answers: what was wrong, if anything.
    pub fault: OnceLock<Option<String>>,
    compiler: OnceLock<Compiler>,
    kernels: Mutex<HashMap<Variant, Function>>,
    spare: Mutex<Vec<Scratch>>,
}

impl Gpu {
    pub(crate) fn get(runtime: &'static dyn Runtime, ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<&Gpu>> = Mutex::new(Vec::new());
        let (mut open, ordinal) = (lock(&OPEN), ordinal.try_into().unwrap_or(i32::MAX));
        let is_it =
            |own: Context| own.ordinal == ordinal && std::ptr::addr_eq(own.runtime, runtime);
        if let Some(gpu) = open.iter().find(|gpu| is_it(gpu.context)) {
            return Ok(gpu);
        }
        let gpu = Box::leak(Box::new(Self {
            name: format!("{}:{ordinal}", runtime.platform()),
            context: Context::primary(runtime, ordinal)?,
            fault: OnceLock::new(),
            compiler: OnceLock::new(),
            kernels: Mutex::default(),
            spare: Mutex::default(),
        }));
        open.push(gpu);
        Ok(gpu)
    }

    pub(crate) fn kernel(&self, current: &Current, variant: Variant) -> Result<Function> {
        if let Some(&function) = lock(&self.kernels).get(&variant) {
            return Ok(function);
        }
        // Unlocked, so that other threads' comparisons go on while this one compiles.
        let (compiler, source) = (self.compiler()?, variant.source());
        let key = (compiler.key(), &source, FILES);
        let image = cache::get_or_make(&key, || compiler.compile(&source, FILES))?;
        let function = current.load(&image, variant.kernel.name())?;
        lock(&self.kernels).insert(variant, function);
        Ok(function)
    }

    /// A failure is not remembered.
    fn compiler(&self) -> Result<&Compiler> {
        if let Some(compiler) = self.compiler.get() {
            return Ok(compiler);
        }
        let compiler = self.context.runtime.compiler(self.context.ordinal)?;
        Ok(self.compiler.get_or_init(|| compiler))
    }

    /// `work` must have waited for all that it enqueued, unless it fails.
    pub(crate) fn with_scratch<T>(
        &self,
        current: &Current,
        work: impl FnOnce(&mut Scratch) -> Result<T>,
    ) -> Result<T> {
        let spare = lock(&self.spare).pop();
        let mut scratch = spare.map_or_else(|| current.allocate(), Ok)?;
        // After a failure a kernel may still be writing to it, so it is not used again.
        let result = work(&mut scratch)?;
        lock(&self.spare).push(scratch);
        Ok(result)
    }
}
