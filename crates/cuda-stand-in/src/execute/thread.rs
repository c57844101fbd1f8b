//! The interpreter's loop, and the checks on each memory access.

use std::ops::Range;

use super::shared::{SharedMemory, Touch};
use super::{Frame, Launch};
use crate::error::{Code, Result};
use crate::memory::{Memory, out_of_bounds};
use crate::program::{Access, Layout, Space, Step};

/// The widest vector has 256 bits.
const WIDEST_ACCESS: usize = 32;

/// What a launch took.
#[derive(Default)]
pub(crate) struct Effort {
    pub(crate) steps: u64,
    pub(crate) bytes_loaded: u64,
    pub(crate) bytes_loaded_as_vectors: u64,
}

impl Effort {
    fn count_load(&mut self, bytes: usize) {
        self.bytes_loaded += bytes as u64;
        self.bytes_loaded_as_vectors += if bytes >= 16 { bytes as u64 } else { 0 };
    }
}

pub(super) struct Thread<'a> {
    pub(super) launch: &'a Launch,
    pub(super) frame: &'a mut Frame,
    pub(super) shared: &'a mut SharedMemory,
    pub(super) memory: &'a mut Memory,
    pub(super) effort: &'a mut Effort,
}

impl Thread<'_> {
    /// Runs to a barrier, a shuffle, the exit or a fault, leaves the frame at that step, and returns the number of steps taken.
    pub(super) fn run(&mut self) -> Result<u64> {
        let steps = &self.launch.program.steps[..];
        let mut registers = &mut self.frame.registers[..];
        let (mut next, mut taken) = (self.frame.step, 0_u64);
        loop {
            let at = next;
            let step = &steps[at];
            (next, taken) = (at + 1, taken.wrapping_add(1));
            if let Step::Compute { to, operation, inputs: [a, b, c] } = step {
                registers[*to as usize] =
                    operation.apply(a.read(registers), b.read(registers), c.read(registers));
            } else if let Step::Branch { condition, target } = step {
                if condition.read(registers) & 1 == 1 {
                    next = *target;
                }
            } else if let Step::Jump { target } = step {
                next = target.read(registers) as usize;
            } else {
                self.frame.step = at;
                if matches!(step, Step::Barrier { .. } | Step::Shuffle { .. } | Step::Exit) {
                    return Ok(taken);
                }
                self.perform(step)?;
                registers = &mut self.frame.registers[..];
            }
        }
    }

    /// Takes a step that can fault.
    fn perform(&mut self, step: &Step) -> Result {
        match step {
            Step::Load { access, to } => {
                let size = access.element.size();
                let mut values = [0; 8];
                if Space::of(access.address.read(&self.frame.registers)) == Space::Global {
                    self.effort.count_load(size * to.len());
                }
                let bytes = self.read(access, size * to.len())?;
                for (index, value) in values[..to.len()].iter_mut().enumerate() {
                    *value = access.element.extend(from_bytes(&bytes[index * size..][..size]));
                }
                to.iter()
                    .zip(values)
                    .for_each(|(&to, value)| self.frame.registers[to as usize] = value);
            }
            Step::Store { access, values } => {
                let size = access.element.size();
                // Each value's spare bytes are overwritten by the next value, or left behind.
                let mut bytes = [0; WIDEST_ACCESS + 8];
                for (index, value) in values.iter().enumerate() {
                    bytes[index * size..][..8]
                        .copy_from_slice(&value.read(&self.frame.registers).to_le_bytes());
                }
                self.write(access, size * values.len())?
                    .copy_from_slice(&bytes[..size * values.len()]);
            }
            Step::Atomic { to, access, update, inputs } => {
                let [b, c] = inputs.map(|input| input.read(&self.frame.registers));
                let bytes = self.write(access, access.element.size())?;
                let old = from_bytes(bytes);
                bytes.copy_from_slice(
                    &update.apply(old, b, c).to_le_bytes()[..access.element.size()],
                );
                self.frame.registers[*to as usize] = old;
            }
            Step::Pass { from, to } => self.frame.local.copy_within(from.clone(), *to),
            _ => return Err(Code::LaunchFailed.because("a trap")),
        }
        Ok(())
    }

    #[inline]
    fn read(&mut self, access: &Access, size: usize) -> Result<&[u8]> {
        let address = self.address(access, size)?;
        if Space::of(address) != Space::Parameter {
            let touch = if access.atomic { Touch::AtomicRead } else { Touch::Read };
            return Ok(self.bytes(address, size, touch)?);
        }
        let Launch { program, kernel, arguments, .. } = self.launch;
        let range = locate(&program.parameters, address, size)?;
        let first = program.parameters.variables.get(program.kernels[*kernel].parameters.start);
        let start = first.and_then(|first| range.start.checked_sub(first.start));
        let bytes = start.and_then(|start| arguments.get(start..start + size));
        bytes.ok_or_else(|| {
            Code::IllegalAddress.because(format!("{address:#x} is another kernel's parameter"))
        })
    }

    #[inline]
    fn write(&mut self, access: &Access, size: usize) -> Result<&mut [u8]> {
        let address = self.address(access, size)?;
        self.bytes(address, size, if access.atomic { Touch::AtomicWrite } else { Touch::Write })
    }

    #[inline]
    fn address(&self, access: &Access, size: usize) -> Result<u64> {
        let mut address = access.address.read(&self.frame.registers);
        if access.space == Some(Space::Shared) {
            // It may come from a 32-bit register.
            address &= u64::from(u32::MAX);
        }
        if address & (size as u64 - 1) != 0 {
            return Err(Code::MisalignedAddress
                .because(format!("{address:#x} is misaligned for {size} bytes")));
        }
        match access.space {
            Some(space) if space != Space::of(address) => Err(Code::IllegalAddress
                .because(format!("{address:#x} is out of bounds of the {space:?} space"))),
            _ => Ok(address),
        }
    }

    #[inline]
    fn bytes(&mut self, address: u64, size: usize, touch: Touch) -> Result<&mut [u8]> {
        let program = &self.launch.program;
        match Space::of(address) {
            Space::Global => self.memory.bytes(address, size, Some(self.launch.device)),
            Space::Local => Ok(&mut self.frame.local[locate(&program.local, address, size)?]),
            Space::Shared => {
                let range = locate(&program.shared, address, size)?;
                self.shared.touch(range, self.frame.thread() as u16, touch).map_err(|rival| {
                    Code::LaunchFailed.because(format!(
                        "a race with thread {rival} on shared memory at {address:#x}"
                    ))
                })
            }
            Space::Parameter => {
                Err(Code::IllegalAddress.because(format!("{address:#x} is a read-only parameter")))
            }
        }
    }
}

#[inline]
fn locate(layout: &Layout, address: u64, size: usize) -> Result<Range<usize>> {
    let (variable, offset) = layout.find(address).unwrap_or_default();
    if offset + size > variable.len() {
        return Err(out_of_bounds(address, size, offset, variable.len()));
    }
    Ok(variable.start + offset..variable.start + offset + size)
}

#[inline]
fn from_bytes(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => u64::from_le_bytes(bytes.try_into().expect("an element has 1, 2, 4 or 8 bytes")),
    }
}
