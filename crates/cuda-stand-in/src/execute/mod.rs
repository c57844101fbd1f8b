//! Runs a launch: one block at a time, and within it one thread at a time, from barrier to barrier.

mod launch;
mod shared;
mod thread;

use std::hint::black_box;

use self::launch::Frame;
pub(crate) use self::launch::Launch;
use self::shared::SharedMemory;
use self::thread::Thread;
use crate::error::{Code, Error, Result};
use crate::memory::Memory;
use crate::program::Step;
use crate::semantics::Mode;

/// The buffers that launches reuse.
#[derive(Default)]
pub(crate) struct Processor {
    frames: Vec<Frame>,
    shared: SharedMemory,
}

impl Processor {
    /// Returns the number of steps taken.
    pub(crate) fn run(&mut self, launch: &Launch, memory: &mut Memory) -> Result<u64> {
        if (black_box(f32::MIN_POSITIVE) / 2.0).to_bits() == 0 {
            return Err(Code::NotSupported
                .because("this host thread flushes subnormals, so kernels would too"));
        }
        self.frames.resize_with(self.frames.len().max(launch.threads as usize), Frame::default);
        // The stride is a prime above any count, so it visits every block once.
        let count = launch.blocks.len() as u64;
        let scrambled = (0..count)
            .map(|turn| launch.blocks.start + ((turn * 2_654_435_761 + count / 2) % count) as u32);
        scrambled.map(|block| self.run_block(launch, block, memory)).sum()
    }

    fn run_block(&mut self, launch: &Launch, block: u32, memory: &mut Memory) -> Result<u64> {
        self.shared.reset(launch.program.shared.size());
        let mut steps = 0;
        let mut resume = |frame: &mut Frame, shared: &mut SharedMemory| {
            let result = Thread { launch, frame, shared, memory }.run();
            steps +=
                result.map_err(|error| launch.blame(error, block, frame.thread(), frame.step))?;
            Ok::<_, Error>(matches!(launch.program.steps[frame.step], Step::Barrier { .. }))
        };

        // A thread that exits hands its frame, still in cache, to the next.
        let mut waiting = 0;
        for turn in 0..launch.threads {
            let thread = if block.is_multiple_of(2) { launch.threads - 1 - turn } else { turn };
            self.frames[waiting].start(launch, block, thread);
            waiting += usize::from(resume(&mut self.frames[waiting], &mut self.shared)?);
        }
        let frames = &mut self.frames[..waiting];
        while waiting > 0 {
            pass_barrier(launch, block, frames, waiting)?;
            self.shared.pass_barrier();
            waiting = 0;
            for frame in frames.iter_mut() {
                waiting += usize::from(resume(frame, &mut self.shared)?);
            }
        }
        Ok(steps)
    }
}

/// Checks that the whole block waits at one barrier, and moves it on.
fn pass_barrier(launch: &Launch, block: u32, frames: &mut [Frame], waiting: usize) -> Result {
    let at_barrier = frames.iter().find_map(|frame| match launch.program.steps[frame.step] {
        Step::Barrier { to, vote, tally } => Some((frame, to, vote, tally)),
        _ => None,
    });
    let (first, to, vote, tally) = at_barrier.expect("a thread is waiting");
    let arrived = frames.iter().filter(|frame| frame.step == first.step).count();
    if arrived != launch.threads as usize {
        let (elsewhere, exited) = (waiting - arrived, launch.threads as usize - waiting);
        let message = format!(
            "divergent barrier: {arrived} threads are here, {elsewhere} at another, {exited} exited"
        );
        return Err(launch.blame(
            Code::LaunchFailed.because(message),
            block,
            first.thread(),
            first.step,
        ));
    }
    let yes = frames.iter().map(|frame| vote.read(&frame.registers) & 1).sum();
    for frame in frames {
        frame.registers[to as usize] = tally(&Mode::default(), yes, launch.threads.into(), 0);
        frame.step += 1;
    }
    Ok(())
}
