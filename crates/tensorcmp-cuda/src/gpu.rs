//! What the process keeps for each device: its context, its loaded kernels and spare scratch.

use std::{collections::HashMap, sync::Mutex};

use tensorcmp::Result;

use crate::{
    cache,
    driver::{self, Context, Current, Function, Scratch},
    lock::lock,
    nvrtc::Nvrtc,
    variant::Variant,
};

pub(crate) struct Gpu {
    pub name: String,
    pub context: Context,
    kernels: Mutex<HashMap<Variant, Function>>,
    spare: Mutex<Vec<Scratch>>,
}

impl Gpu {
    pub(crate) fn get(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<(usize, &Gpu)>> = Mutex::new(Vec::new());
        let mut open = lock(&OPEN);
        if let Some(&(_, gpu)) = open.iter().find(|(known, _)| *known == ordinal) {
            return Ok(gpu);
        }
        let gpu = Box::leak(Box::new(Self {
            name: format!("cuda:{ordinal}"),
            context: Context::primary(ordinal)?,
            kernels: Mutex::default(),
            spare: Mutex::default(),
        }));
        open.push((ordinal, gpu));
        Ok(gpu)
    }

    pub(crate) fn kernel(&self, current: &Current, variant: Variant) -> Result<Function> {
        if let Some(&function) = lock(&self.kernels).get(&variant) {
            return Ok(function);
        }
        // Unlocked, so that other threads' comparisons go on while this one compiles.
        let nvrtc = Nvrtc::get(driver::start()?)?;
        let program = nvrtc.program(variant.source(), self.context.architecture)?;
        let image = cache::get_or_make(&program, || nvrtc.compile(&program))?;
        let function = current.load(&image, variant.kernel.name())?;
        lock(&self.kernels).insert(variant, function);
        Ok(function)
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
