//! A job as the kernels take it. Each struct is the twin of one in `kernels/`.

use bytemuck::{Pod, Zeroable};
use tensorcmp::{
    Error, ErrorCode, Result,
    unstable::{Axis, DeviceType, Frame, Job, Operand, Placement},
};

const MAX_LEVELS: usize = 24;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Level {
    extent: u64,
    block: u64,
    stride: i64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tensor {
    dtype: DeviceType,
    first_bit: u32,
    element_bits: u32,
    is_plain: u8,
    is_big_endian: u8,
    is_constant: u8,
    negates: [u8; 2],
    level_count: u8,
    unused: [u8; 2],
    only: [u64; 2],
    levels: [Level; MAX_LEVELS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Rule {
    kind: u64,
    words: [u64; 11],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct JobArgument {
    tensors: [Tensor; 2],
    range: [u64; 2],
    tile_len: u64,
    rule_count: u64,
    tally: u64,
    rules: [Rule; Job::MAX_RULES],
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ScanOptions {
    pub frame: Frame,
    pub screen: [f32; 2],
    pub stops_early: u64,
}

impl JobArgument {
    pub(crate) fn new(job: &Job, tile_len: usize) -> Result<Self> {
        let mut rules = [Rule::zeroed(); Job::MAX_RULES];
        for (k, rule) in job.rules.iter().enumerate() {
            rules[k].kind = rule.kind as u64;
            rules[k].words[..rule.words.len()].copy_from_slice(&rule.words);
        }
        Ok(Self {
            tensors: [Tensor::new(&job.operands[0])?, Tensor::new(&job.operands[1])?],
            range: [job.range.start as u64, job.range.end as u64],
            tile_len: tile_len as u64,
            rule_count: if job.judges { job.rules.len() as u64 } else { 0 },
            tally: job.tally as u64,
            rules,
        })
    }
}

impl Tensor {
    fn new(operand: &Operand) -> Result<Self> {
        let mut tensor = Self { dtype: operand.dtype().into(), ..Self::zeroed() };
        let place = match operand {
            Operand::Resident(place) => place,
            &Operand::Constant(_, code) => {
                return Ok(Self { is_constant: 1, only: bytemuck::cast(code), ..tensor });
            }
        };
        for level in place.axes.iter().flat_map(levels) {
            *tensor.levels.get_mut(usize::from(tensor.level_count)).ok_or_else(|| {
                let message = format!("on a GPU, a tensor may have at most {MAX_LEVELS} strides");
                Error::new(ErrorCode::InvalidLayout, message)
            })? = level;
            tensor.level_count += 1;
        }
        let alignment = place.dtype.size().min(8);
        let is_aligned = place.address.is_multiple_of(alignment as u64)
            && tensor.levels.iter().all(|level| level.stride % (8 * alignment as i64) == 0);
        Ok(Self {
            first_bit: place.first_bit as u32,
            element_bits: place.element_bits as u32,
            is_plain: (is_aligned && place.element_bits >= 8 && !place.big_endian).into(),
            is_big_endian: place.big_endian.into(),
            negates: place.negated.map(u8::from),
            ..tensor
        })
    }
}

fn levels(axis: &Axis) -> impl Iterator<Item = Level> {
    let blocks = axis.blocks.iter().copied().chain([(0, axis.stride)]);
    blocks.enumerate().map(|(k, (block, stride))| Level {
        extent: if k == 0 { axis.extent as u64 } else { 0 },
        block: block as u64,
        stride: stride as i64,
    })
}

/// Whether the tensor's bytes, from its address on, are just its elements' codes.
pub(crate) fn is_dense(place: &Placement) -> bool {
    let bits = 8 * place.dtype.size();
    let is_one_run =
        matches!(&place.axes[..], [axis] if axis.blocks.is_empty() && axis.stride == bits as isize);
    is_one_run && place.element_bits == bits && !place.big_endian && place.negated == [false; 2]
}
