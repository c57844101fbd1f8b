//! Runs a launch: one block at a time, and within it one thread at a time, from barrier to barrier.

mod launch;
mod shared;
mod thread;

use std::hint::black_box;

use self::launch::Frame;
pub(crate) use self::launch::Launch;
use self::shared::SharedMemory;
pub(crate) use self::thread::Effort;
use self::thread::Thread;
use crate::error::{Code, Error, Result};
use crate::memory::Memory;
use crate::program::{Operand, Register, Step};
use crate::semantics::Mode;

/// The buffers that launches reuse.
#[derive(Default)]
pub(crate) struct Processor {
    frames: Vec<Frame>,
    shared: SharedMemory,
}

impl Processor {
    pub(crate) fn run(&mut self, launch: &Launch, memory: &mut Memory) -> Result<Effort> {
        if (black_box(f32::MIN_POSITIVE) / 2.0).to_bits() == 0 {
            return Err(Code::NotSupported
                .because("this host thread flushes subnormals, so kernels would too"));
        }
        self.frames.resize_with(self.frames.len().max(launch.threads as usize), Frame::default);
        // The stride is a prime above any count, so it visits every block once.
        let count = launch.blocks.len() as u64;
        let mut scrambled = (0..count)
            .map(|turn| launch.blocks.start + ((turn * 2_654_435_761 + count / 2) % count) as u32);
        let mut effort = Effort::default();
        scrambled.try_for_each(|block| self.run_block(launch, block, memory, &mut effort))?;
        Ok(effort)
    }

    fn run_block(
        &mut self,
        launch: &Launch,
        block: u32,
        memory: &mut Memory,
        effort: &mut Effort,
    ) -> Result {
        self.shared.reset(launch.program.shared.size());
        let mut resume = |frame: &mut Frame, shared: &mut SharedMemory| {
            let result = Thread { launch, frame, shared, memory, effort }.run();
            effort.steps +=
                result.map_err(|error| launch.blame(error, block, frame.thread(), frame.step))?;
            Ok::<_, Error>(!matches!(launch.program.steps[frame.step], Step::Exit))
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
            match launch.program.steps[meeting_place(launch, block, frames, waiting)?] {
                Step::Barrier { to, vote, tally } => {
                    let yes = frames.iter().map(|frame| vote.read(&frame.registers) & 1).sum();
                    let result = tally(&Mode::default(), yes, launch.threads.into(), 0);
                    frames.iter_mut().for_each(|frame| frame.registers[to as usize] = result);
                    self.shared.pass_barrier();
                }
                Step::Shuffle { to, value, reach } => shuffle(frames, to, value, reach),
                _ => unreachable!("threads wait nowhere else"),
            }
            frames.iter_mut().for_each(|frame| frame.step += 1);
            waiting = 0;
            for frame in frames.iter_mut() {
                waiting += usize::from(resume(frame, &mut self.shared)?);
            }
        }
        Ok(())
    }
}

fn shuffle(frames: &mut [Frame], to: Register, value: Operand, reach: Operand) {
    let mut values = vec![0; frames.len()];
    frames.iter().for_each(|frame| values[frame.thread() as usize] = value.read(&frame.registers));
    for frame in frames {
        let partner = frame.thread() ^ (reach.read(&frame.registers) as u32 % 32);
        frame.registers[to as usize] = values[partner as usize];
    }
}

/// The one step at which the whole block waits.
fn meeting_place(launch: &Launch, block: u32, frames: &[Frame], waiting: usize) -> Result<usize> {
    let is_waiting = |frame: &&Frame| !matches!(launch.program.steps[frame.step], Step::Exit);
    let first = frames.iter().find(is_waiting).expect("a thread is waiting");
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
    Ok(first.step)
}
