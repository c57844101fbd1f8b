//! A launch, and the state of each of its threads.

use std::ops::Range;
use std::sync::Arc;

use crate::POISON;
use crate::error::Error;
use crate::program::{Program, quote, registers};

pub(crate) struct Launch {
    pub(crate) program: Arc<Program>,
    pub(crate) kernel: usize,
    pub(crate) device: usize,
    /// The blocks to run. They end where the grid does.
    pub(crate) blocks: Range<u32>,
    pub(crate) threads: u32,
    pub(crate) arguments: Vec<u8>,
}

impl Launch {
    pub(super) fn blame(&self, error: Error, block: u32, thread: u32, step: usize) -> Error {
        error.at(&format!(
            "kernel {}, block {block}, thread {thread}, {}",
            self.program.kernels[self.kernel].name,
            self.quote(step)
        ))
    }

    pub(super) fn quote(&self, step: usize) -> String {
        quote(&self.program.source, self.program.origins[step])
    }
}

/// A thread's own state. Registers keep what the last user left in them, which makes a thread cheap to start.
#[derive(Default)]
pub(super) struct Frame {
    pub(super) registers: Vec<u64>,
    pub(super) local: Vec<u8>,
    /// The step that it is at.
    pub(super) step: usize,
}

impl Frame {
    pub(super) fn start(&mut self, launch: &Launch, block: u32, thread: u32) {
        let program = &launch.program;
        self.registers.resize(
            self.registers.len().max(program.registers as usize),
            u64::from_ne_bytes([POISON; 8]),
        );
        self.local.resize(self.local.len().max(program.local.size()), POISON);
        program.poisoned.iter().for_each(|variable| self.local[variable.clone()].fill(POISON));
        for (register, value) in [
            (registers::ZERO, 0),
            (registers::THREAD, thread),
            (registers::THREADS, launch.threads),
            (registers::BLOCK, block),
            (registers::BLOCKS, launch.blocks.end),
        ] {
            self.registers[register as usize] = value.into();
        }
        self.step = program.kernels[launch.kernel].start;
    }

    pub(super) fn thread(&self) -> u32 {
        self.registers[registers::THREAD as usize] as u32
    }
}
