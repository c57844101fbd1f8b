//! A job's tensors as the kernels take them. Each struct is the twin of one in `kernels/`.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice};
use tensorcmp::{
    DType, Error, ErrorCode, Result, Role,
    unstable::{DeviceType, Job, Operand, Placement, ScaleNumbers, ScaledOperand},
};

/// The roles of the kernels' extras, in their order.
pub(crate) const EXTRAS: [Role; 3] = [Role::Where, Role::Atol, Role::Before];

/// Actual, expected and the extras.
const TENSORS: usize = 2 + EXTRAS.len();

const MAX_LEVELS: usize = 24;
const SCALED_LEVELS: usize = Job::MAX_STRIDES_WITH_SCALES;

/// Of what [`describe`] gives.
pub(crate) const MOST_BYTES: usize = TENSORS * tensor_len(MAX_LEVELS);

// Shorter lists of levels leave room for two scaled sides, with two more addresses each.
const _: () = assert!(
    (TENSORS + 6) * tensor_len(SCALED_LEVELS) + 2 * (size_of::<Blocks>() + 16) <= MOST_BYTES
);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Level {
    size: u64,
    stride: i64,
}

/// The fields of a `Tensor` that come before its levels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    dtype: DeviceType,
    first_bit: u8,
    element_bits: u8,
    is_plain: u8,
    is_big_endian: u8,
    is_constant: u8,
    negates: [u8; 2],
    level_count: u8,
    blocks: u64,
    bounds: [i64; 2],
    only: [u64; 2],
}

/// The fields of a `Scaled` that come after its tensors.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Blocks {
    axis_count: u64,
    axes: [[u64; 2]; SCALED_LEVELS],
    swizzle: [u64; 2],
    numbers: ScaleNumbers,
}

const fn tensor_len(levels: usize) -> usize {
    size_of::<Head>() + levels * size_of::<Level>()
}

/// `MAX_LEVELS` in the kernels.
pub(crate) fn max_levels(has_scales: bool) -> usize {
    if has_scales { SCALED_LEVELS } else { MAX_LEVELS }
}

pub(crate) fn has_scales(job: &Job) -> bool {
    scaled_sides(job).iter().any(Option::is_some)
}

fn scaled_sides<'a>(job: &Job<'a>) -> [Option<&'a ScaledOperand<'a>>; 2] {
    [&job.operands.actual, &job.operands.expected].map(|side| match side {
        Operand::Scaled(scaled) => Some(&**scaled),
        _ => None,
    })
}

fn in_order<'a>(job: &Job<'a>) -> [Option<&'a Operand<'a>>; TENSORS] {
    let [mask, atol, before] = EXTRAS.map(|role| job.operands.get(role));
    [Some(&job.operands.actual), Some(&job.operands.expected), mask, atol, before]
}

/// A kernel's first parameters.
pub(crate) fn addresses(job: &Job) -> Vec<u64> {
    let mut operands = in_order(job).to_vec();
    if has_scales(job) {
        for (side, scaled) in scaled_sides(job).into_iter().enumerate() {
            operands[side] = scaled.map(|own| &own.codes).or(operands[side]);
            operands.extend([scaled.map(|own| &own.scales), scaled.map(|own| &own.zero_points)]);
        }
    }
    let address = |operand| match operand {
        Some(&Operand::Resident(Placement { address, .. })) => address,
        _ => 0,
    };
    operands.into_iter().map(address).collect()
}

/// The first fields of the kernels' `Job`.
pub(crate) fn describe(job: &Job) -> Result<Vec<u8>> {
    let (levels, mut bytes) = (max_levels(has_scales(job)), Vec::with_capacity(4096));
    for operand in in_order(job) {
        append(&mut bytes, operand, levels)?;
    }
    for side in scaled_sides(job).into_iter().filter(|_| has_scales(job)) {
        for part in side.map_or([None; 3], |own| own.parts().map(Some)) {
            append(&mut bytes, part, levels)?;
        }
        bytes.extend(bytes_of(&side.map_or(Blocks::zeroed(), Blocks::new)));
    }
    Ok(bytes)
}

/// One `Tensor`, with room for so many levels.
fn append(bytes: &mut Vec<u8>, operand: Option<&Operand>, most_levels: usize) -> Result<()> {
    let dtype = operand.map_or(DType::F32, Operand::dtype).into();
    let (mut head, mut levels) = (Head { dtype, ..Head::zeroed() }, [Level::zeroed(); MAX_LEVELS]);
    let levels = &mut levels[..most_levels];
    match operand {
        Some(Operand::Resident(place)) => head.place(place, levels)?,
        Some(&Operand::Constant(_, code)) => {
            (head.is_constant, head.only) = (1, bytemuck::cast(code))
        }
        Some(Operand::Scaled(_)) | None => {}
    }
    bytes.extend(bytes_of(&head));
    bytes.extend(cast_slice::<_, u8>(levels));
    Ok(())
}

impl Head {
    fn place(&mut self, place: &Placement, levels: &mut [Level]) -> Result<()> {
        for axis in &place.axes {
            self.push(levels, (axis.extent, axis.stride), false)?;
            axis.blocks.iter().try_for_each(|&block| self.push(levels, block, true))?;
        }
        *self = Self {
            bounds: bounds(place),
            first_bit: place.first_bit as u8,
            element_bits: place.element_bits as u8,
            is_plain: is_plain(place).into(),
            is_big_endian: place.big_endian.into(),
            negates: place.negated.map(u8::from),
            ..*self
        };
        Ok(())
    }

    fn push(&mut self, levels: &mut [Level], level: (usize, isize), is_block: bool) -> Result<()> {
        let most = levels.len();
        *levels.get_mut(usize::from(self.level_count)).ok_or_else(|| {
            let message = format!("on a GPU, a tensor may have at most {most} strides");
            Error::new(ErrorCode::InvalidLayout, message)
        })? = Level { size: level.0 as u64, stride: level.1 as i64 };
        self.blocks |= u64::from(is_block) << self.level_count;
        self.level_count += 1;
        Ok(())
    }
}

impl Blocks {
    fn new(scaled: &ScaledOperand) -> Self {
        let (wide, mut axes) = (|pair: [usize; 2]| pair.map(|n| n as u64), Self::zeroed().axes);
        scaled.axes.iter().enumerate().for_each(|(k, &axis)| axes[k] = wide(axis));
        let swizzle = scaled.swizzle.map(wide).unwrap_or_default();
        Self { axis_count: scaled.axes.len() as u64, axes, swizzle, numbers: scaled.numbers }
    }
}

/// The lowest byte of a tensor with no blocks, and the one after its highest, from its first element on.
fn bounds(place: &Placement) -> [i64; 2] {
    let reaches = place.axes.iter().map(|axis| (axis.extent as i64 - 1) * (axis.stride / 8) as i64);
    reaches.fold([0, place.dtype.size() as i64], |[low, high], x| [low + x.min(0), high + x.max(0)])
}

/// Whether the address, and each stride from this axis outwards, is a multiple of so many bytes.
pub(crate) fn is_aligned(place: &Placement, first_axis: usize, bytes: usize) -> bool {
    let mut strides = place.axes[first_axis..]
        .iter()
        .flat_map(|axis| axis.blocks.iter().map(|&(_, stride)| stride).chain([axis.stride]));
    place.address.is_multiple_of(bytes as u64)
        && strides.all(|stride| stride.unsigned_abs().is_multiple_of(8 * bytes))
}

/// Whether each element can be read by one ordinary load.
pub(crate) fn is_plain(place: &Placement) -> bool {
    is_aligned(place, 0, place.dtype.size().min(8)) && place.element_bits >= 8 && !place.big_endian
}

/// Whether the tensor's bytes, from its address on, are just its elements' codes.
pub(crate) fn is_dense(place: &Placement) -> bool {
    let bits = 8 * place.dtype.size();
    let is_one_run =
        matches!(&place.axes[..], [axis] if axis.blocks.is_empty() && axis.stride == bits as isize);
    is_one_run && place.element_bits == bits && !place.big_endian && place.negated == [false; 2]
}
