//! `reinterpreted`: the right bytes, read as another type or in another order.

use super::super::{
    cause::Cause,
    codes::{encode, holds},
    input::median,
    rounding_model::RoundingModel,
    sample::{Fit, Point, Sample},
};
use crate::DType;

/// How the bytes of one side become the values of the other.
#[derive(Clone, Copy)]
struct Reading {
    /// The type that the bytes were taken for.
    taken_for: DType,
    /// The type that they are.
    meant: DType,
    swap: Swap,
}

#[derive(Clone, Copy, PartialEq)]
enum Swap {
    Nothing,
    Bytes,
    Nibbles,
}

impl Reading {
    /// What the bytes of `value` mean. A NaN's bytes are lost.
    fn mend(self, value: f64) -> Option<f64> {
        let code = encode(self.taken_for, value).filter(|_| !value.is_nan())?;
        let code = match self.swap {
            Swap::Nothing => code,
            Swap::Bytes => code.swap_bytes() >> (64 - self.meant.bits()),
            Swap::Nibbles => (code as u8).rotate_left(4).into(),
        };
        Some(self.meant.decode(code.into()).real())
    }

    fn words(self, side: &str) -> String {
        let Self { taken_for, meant, swap } = self;
        match swap {
            Swap::Nothing => {
                format!("{side} has the right bits for {meant}, but they were read as {taken_for}")
            }
            Swap::Bytes => {
                format!("the bytes of each {meant} are reversed: the byte order differs")
            }
            Swap::Nibbles => {
                "the two halves of each byte are swapped: the nibble order differs".into()
            }
        }
    }
}

pub(super) fn find(sample: &Sample, probes: &[Point]) -> Option<Cause> {
    let dtypes = sample.input.pair.dtypes().map(DType::part);
    let on_side = |side: usize| {
        let values = || probes.iter().map(move |point| [point.a, point.e][side]);
        // The misreading may have come before a cast to a wider type.
        let narrower = |&&t: &&DType| {
            let is_likely = matches!(
                t,
                DType::F16 | DType::Bf16 | DType::I8 | DType::U8 | DType::I4 | DType::U4
            ) || t.bits() == 8 && !t.is_integer();
            is_likely
                && t.bits() < dtypes[side].bits()
                && probes.len() >= 16
                // Some narrow type or other would account for any one pair of values.
                && probes.iter().any(|probe| probe.e != probes[0].e)
                && values().all(|x| holds(t, x))
        };
        let taken_for =
            [dtypes[side]].into_iter().chain(DType::ALL.iter().filter(narrower).copied());
        let readings = taken_for.flat_map(|taken_for| readings(taken_for, dtypes[1 - side]));
        readings.filter(|&reading| accounts_for(sample, probes, reading, side)).find_map(
            |reading| {
                let fit = fit(sample, reading, side);
                let text = reading.words(["actual", "expected"][side]);
                let model = Some(RoundingModel::of([reading.meant, dtypes[1 - side]]));
                let cause = Cause { model, ..Cause::new("reinterpreted", text, fit) };
                let cause = match reading.swap {
                    Swap::Nothing => cause
                        .with("side", ["actual", "expected"][side].to_string())
                        .with("read_as", reading.taken_for.to_string())
                        .with("dtype", reading.meant.to_string()),
                    Swap::Bytes => cause.with("swapped", "bytes".to_string()),
                    Swap::Nibbles => cause.with("swapped", "nibbles".to_string()),
                };
                fit.explains(sample.model()).then_some(cause)
            },
        )
    };
    on_side(0).or_else(|| on_side(1)).or_else(|| other_width(sample))
}

/// The other side's type comes first, as the likeliest.
fn readings(taken_for: DType, other: DType) -> impl Iterator<Item = Reading> {
    let is_alike = move |&meant: &DType| {
        meant.bits() == taken_for.bits()
            && meant != taken_for
            && !meant.is_complex()
            && !matches!(meant, DType::Tf32 | DType::Bool)
    };
    let types = [other].into_iter().chain(DType::ALL.iter().copied().filter(move |&t| t != other));
    let retyped =
        types.filter(is_alike).map(move |meant| Reading { taken_for, meant, swap: Swap::Nothing });
    let swap = match taken_for.bits() {
        8 if taken_for.is_integer() => Some(Swap::Nibbles),
        16.. => Some(Swap::Bytes),
        _ => None,
    };
    swap.map(|swap| Reading { taken_for, meant: taken_for, swap }).into_iter().chain(retyped)
}

/// The mended value of one side, and the other side as it is.
fn mended(reading: Reading, side: usize, point: &Point) -> Option<[f64; 2]> {
    let values = [point.a, point.e];
    Some([reading.mend(values[side])?, values[1 - side]])
}

fn accounts_for(sample: &Sample, probes: &[Point], reading: Reading, side: usize) -> bool {
    let model = RoundingModel::of([reading.meant, sample.input.pair.dtypes()[1 - side]]);
    let probes = &probes[..probes.len().min(24)];
    let sizes = probes.iter().map(|point| [point.e, point.a][side].abs());
    let floor = median(sizes.filter(|size| !sample.input.is_mask(-size)).collect()).unwrap_or(0.0);
    let is_mended = |point: &&Point| {
        mended(reading, side, point).is_some_and(|[x, y]| {
            // Most bytes read as nearly zero in some wrong way.
            x == y
                || y != 0.0
                    && (x - y).abs() <= model.limit.min(0.25) * (y.abs() + floor) + model.slack
        })
    };
    probes.iter().filter(is_mended).count() * 5 >= probes.len() * 4 && probes.len() >= 2
}

fn fit(sample: &Sample, reading: Reading, side: usize) -> Fit {
    let mut mended_sample = sample.clone();
    // The scales come from expected, so they are meaningless if that is the misread side.
    let sizes = sample.live().map(|point| point.a.abs());
    let floor = (side == 1).then(|| median(sizes.collect())).flatten();
    mended_sample.points.retain_mut(|point| {
        let Some([own, other]) = mended(reading, side, point) else { return false };
        [point.a, point.e] = if side == 0 { [own, other] } else { [other, own] };
        point.floor = floor.unwrap_or(point.floor);
        true
    });
    Fit { before: sample.as_is().before, ..mended_sample.fit(|_, point| Some(point.e)) }
}

/// Actual's buffer holds elements of half or twice the width.
fn other_width(sample: &Sample) -> Option<Cause> {
    let input = sample.input;
    let own = Some(input.pair.dtypes()[0]).filter(|own| input.len >= 8 && !own.is_complex())?;
    let indices: Vec<_> = (0..input.len.min(512)).collect();
    let bytes: Vec<_> = (input.actual(&indices).into_iter())
        .flat_map(|x| encode(own, x).unwrap_or(0).to_le_bytes().into_iter().take(own.size()))
        .collect();
    let floats = [DType::F64, DType::F32, DType::F16, DType::Bf16];
    let others = floats.into_iter().chain([DType::I64, DType::I32]);
    let mut others = others.filter(|t| {
        (t.bits() == 2 * own.bits() || 2 * t.bits() == own.bits())
            && t.is_integer() == own.is_integer()
    });
    others.find_map(|meant| {
        let codes = bytes.chunks_exact(meant.size()).take(indices.len());
        let values: Vec<_> = codes
            .map(|code| meant.decode(crate::tensor::little_endian_code(code)).real())
            .collect();
        let expected = input.expected(&indices[..values.len()]);
        let mut start = Sample::of(input, vec![values.len()], &indices[..values.len()], &expected);
        let before = start.as_is().before;
        start.points.iter_mut().zip(values).for_each(|(point, value)| point.a = value);
        // A NaN's bytes were lost, so its neighbours cannot be mended.
        let fit = Fit { before, ..start.fit(|_, point| point.a.is_finite().then_some(point.e)) };
        let text =
            format!("actual's buffer holds the right values as {meant}, but was read as {own}");
        let cause = Cause::new("reinterpreted", text, fit).with("side", "actual".to_string());
        let cause =
            Cause { model: Some(RoundingModel::of([meant, input.pair.dtypes()[1]])), ..cause };
        // Zeros read as zeros under any type, and can flatter the fit.
        (fit.explains(sample.model()) && fit.rel_l2 < 0.25)
            .then(|| cause.with("read_as", own.to_string()).with("dtype", meant.to_string()))
    })
}
