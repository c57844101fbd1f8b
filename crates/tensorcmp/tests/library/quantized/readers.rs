//! The readers of runs and the kernels behind them, against the plain definition.

use fastrand::Rng;
use tensorcmp::DType::*;

use super::*;
use crate::support::{bare, normal};

/// Codes with scales of any kind, and whatever else a checkpoint may have.
struct Scheme {
    codes: Tensor,
    /// The same, two to a byte.
    pairs: Option<Vec<u8>>,
    scales: Tensor,
    zero_points: Option<Tensor>,
    block: [usize; 2],
    levels: Vec<f32>,
    groups: Vec<u32>,
    method: Method,
    is_transposed: bool,
}

impl AsTensor for Scheme {
    fn as_tensor(&self) -> tensorcmp::Result<TensorView<'_>> {
        let codes = match &self.pairs {
            Some(pairs) => {
                TensorView::builder(pairs, self.codes.dtype, &self.codes.shape).packed(true).build()
            }
            None => self.codes.as_tensor(),
        };
        let mut builder = TensorView::quantized(codes?, self.scales.as_tensor()?);
        if let Some(zeros) = &self.zero_points {
            builder = builder.zero_points(zeros.as_tensor()?);
        }
        if !self.levels.is_empty() {
            builder = builder.levels(&self.levels);
        }
        let view =
            builder.block(&self.block).groups(self.groups.clone()).method(self.method).build()?;
        view.transposed(if self.is_transposed { &[1, 0] } else { &[0, 1] })
    }
}

fn pick<T: Copy>(random: &mut Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

fn scheme(random: &mut Rng, shape @ [rows, columns]: [usize; 2], is_transposed: bool) -> Scheme {
    let floats = [F4E2M1, F4E2M1, F8E4M3Fn, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz];
    let dtype = pick(random, &[&[U4, U4, I4, U8, I8], &floats[..]].concat());
    let is_integer = !floats.contains(&dtype);
    let has_levels = dtype == U4 && random.bool();
    let has_groups = is_integer && random.u8(..3) == 0;
    let size = pick(random, &[16, 16, 24, 32, 48, 128, columns]).min(columns);
    let block = [if has_groups { 1 } else { pick(random, &[1, 1, 4, rows]) }, size];
    let counts = [rows.div_ceil(block[0]), columns.div_ceil(size)];
    let mut groups = Vec::from_iter((0..columns).map(|k| (k / size) as u32));
    if has_groups {
        random.shuffle(&mut groups);
    }
    let count = counts[0] * counts[1];
    let fraction = pick(random, &[0.0, 0.0, 0.0, 0.25]);
    let zero = |random: &mut Rng| f64::from(random.u8(..if is_integer { 8 } else { 1 }));
    let zeros = (random.bool() && !has_levels)
        .then(|| Vec::from_iter((0..count).map(|_| zero(random) + fraction)));
    let empty = random.usize(..2 * count);
    let values = Tensor::from_codes(dtype, 0..1 << dtype.bits()).values();
    let finite =
        Vec::from_iter((0..values.len() as u64).filter(|&k| values[k as usize].is_finite()));
    let code = |k: usize| match k / columns / block[0] * counts[1] + groups[k % columns] as usize {
        own if own == empty => zeros.as_ref().map_or(0, |zeros| zeros[own] as u64),
        _ => pick(random, &finite),
    };
    let mut codes = Tensor::from_codes(dtype, (0..rows * columns).map(code)).reshaped(&shape);
    if random.u8(..8) == 0 {
        codes.bytes[random.usize(..rows * columns)] =
            pick(random, &[0x7f, 0x80]) >> (8 - dtype.bits());
    }
    let pairs = (dtype.bits() == 4 && random.bool())
        .then(|| codes.bytes.chunks(2).map(|pair| pair[0] | pair[1] << 4).collect());
    let scale_type = pick(random, &[F32, F16, Bf16, F8E4M3Fn, F8E8M0]);
    let scale = |_| match random.u8(..) {
        0 => 0.0,
        1..9 => -0.11,
        9..40 => 0.125,
        _ => 0.05 + 0.1 * random.f64(),
    };
    Scheme {
        codes,
        pairs,
        scales: Tensor::from_values(scale_type, (0..count).map(scale)).reshaped(&counts),
        zero_points: zeros.map(|zeros| Tensor::from_values(F16, zeros).reshaped(&counts)),
        block,
        groups: if has_groups { groups } else { Vec::new() },
        levels: Vec::from_iter(
            (0..16 * u8::from(has_levels)).map(|k| f32::from(k).powi(2) / 9.0 - 4.0),
        ),
        method: pick(random, &[Method::Unknown, Method::MayCompensate, Method::Weighted]),
        is_transposed,
    }
}

/// What it could have been made from, with an error of about so many steps.
fn original(random: &mut Rng, scheme: &Scheme, steps: f64) -> Tensor {
    let read = |view: &TensorView| {
        Tensor::from_bytes(F32, view.chunks().flat_map(Result::unwrap).collect()).values()
    };
    let (view, dtype) = (scheme.as_tensor().unwrap(), pick(random, &[Bf16, Bf16, F16, F32, F64]));
    let both = read(&view).into_iter().zip(read(&view.steps().unwrap()));
    let near = |(value, step): (f64, f64)| match random.u16(..2000) {
        0 => 0.0,
        _ => value + (step + 1e-3) * steps * normal(random),
    };
    Tensor::from_values(dtype, both.map(near)).reshaped(view.shape())
}

#[test]
fn every_scheme_is_judged_on_every_tier_as_its_definition_says() {
    let shapes = [[40, 1024], [23, 1440], [66, 576], [101, 96], [3, 11_008], [7, 80], [530, 64]];
    // In the last three, one side of some runs is so small that f32 loses it.
    for seed in (0..250).chain([322, 3774, 3970]) {
        let random = &mut Rng::with_seed(seed).fork();
        let (shape, is_transposed) = (pick(random, &shapes), random.u8(..8) == 0);
        let [own, other] = [(); 2].map(|()| scheme(random, shape, is_transposed));
        let steps = pick(random, &[0.05, 0.2, 0.4, 1.0]);
        let original = original(random, &own, steps);
        let operands: Operands<&dyn AsTensor> = match random.u8(..8) {
            0 => Operands::new(&own, &other),
            1 => Operands::new(&original, &own),
            _ => Operands::new(&own, &original),
        };
        let on = |tier| bare("quantized").tier(tier).compare_operands(operands).unwrap();
        let plain = on(Tier::Scalar).tensors.remove(0);
        for tier in vector_tiers() {
            let found = on(tier).tensors.remove(0);
            let context = format!("seed {seed} on {tier}");
            assert_eq!(
                (found.verdict, found.non_finite),
                (plain.verdict, plain.non_finite),
                "{context}"
            );
            let numbers = |own: &TensorReport| {
                let metrics = own.metrics.unwrap();
                let largest = [metrics.max_abs_error, metrics.max_ulp].map(|x| x.unwrap().real());
                let sums = [metrics.max_rel_error, metrics.mean_abs_error, metrics.rel_l2]
                    .map(Option::unwrap);
                let figures = ["rms_steps", "max_block_steps", "failed_blocks", "blocks"];
                [&largest[..], &sums, &figures.map(|key| figure(own, key))].concat()
            };
            let (found, plain) = (numbers(&found), numbers(&plain));
            let is_near = |(x, y): (&f64, &f64)| x == y || (x - y).abs() <= 1e-5 * y;
            assert!(found.iter().zip(&plain).all(is_near), "{context}: {found:?}, not {plain:?}");
        }
    }
}

#[test]
fn the_worst_elements_of_a_long_block_are_found_in_any_of_its_parts() {
    let (original, mut values) = weights(9);
    let own = quantise(&values, INT8);
    let places = [3, 4095, 4096, 16_383, 32_767];
    for (rank, place) in places.into_iter().enumerate() {
        values[place] += 10.0 - rank as f64;
    }
    let changed = Tensor::from_values(original.dtype, values).reshaped(&SHAPE);
    let criterion =
        "quantized:max_block_steps=1e9,max_steps=1e9,max_bias=1e9,max_rel_l2=9,max_lost=1";
    let report = crate::support::report(&own, &changed, criterion);
    let found = report.worst.iter().map(|own| own.index[0] * SHAPE[1] + own.index[1]);
    assert_eq!((report.verdict, Vec::from_iter(found)), (Verdict::Pass, places.into()));
}

#[test]
fn a_transposed_tensor_is_read_in_tiles_as_it_is_by_rows() {
    let random = &mut Rng::with_seed(1);
    let own = scheme(random, [1100, 576], true);
    let values = own.as_tensor().unwrap();
    for view in [values.steps().unwrap(), values] {
        let by_rows = Tensor::from_bytes(F32, view.chunks().flat_map(Result::unwrap).collect());
        let by_rows = by_rows.reshaped(view.shape());
        assert_eq!(bare("exact:equal_nan=true").allclose(&view, &by_rows), Ok(true));
    }
}
