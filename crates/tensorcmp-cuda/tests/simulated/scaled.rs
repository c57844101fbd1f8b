//! Codes with scales, and the criterion `quantized`.

use tensorcmp::{
    AsTensor, Comparison,
    DType::{self, *},
    Detail, Operands, Report, Result, Role, TensorView, Tier,
};

use crate::{
    harness::{Caller, check_both, noisy, stand_in, tensor, with_uploaded},
    support::{Tensor, json, normals, under},
};

#[derive(Clone)]
pub(crate) struct Quantised {
    codes: Tensor,
    pub(crate) scales: Tensor,
    zeros: Option<Tensor>,
    block: Vec<usize>,
    swizzled: bool,
    global: f64,
    /// The codes are packed, and the scales lie column by column.
    is_rearranged: bool,
}

impl Quantised {
    fn new(codes: Tensor, scales: Tensor, block: &[usize]) -> Self {
        let (zeros, block) = (None, block.into());
        Self { codes, scales, zeros, block, swizzled: false, global: 1.0, is_rearranged: false }
    }

    /// Each value goes to its nearest code, which is at most `top`. A block of zeros has the scale 1.
    pub(crate) fn of(values: &Tensor, (dtype, top, block, scale_type): Scheme) -> Self {
        let ([rows, columns], all) = (values.shape[..].try_into().unwrap(), values.values());
        let counts = [usize::div_ceil(rows, block[0]), columns.div_ceil(block[1])];
        let block_of = |k: usize| k / columns / block[0] * counts[1] + k % columns / block[1];
        let mut largest = vec![0.0_f64; counts[0] * counts[1]];
        for (k, x) in all.iter().enumerate() {
            largest[block_of(k)] = largest[block_of(k)].max(x.abs());
        }
        let scale = |most: f64| match most {
            0.0 => 1.0,
            _ if scale_type == F8E8M0 => (most.log2().floor() - top.log2().floor()).exp2(),
            _ => most / top,
        };
        let scales = Tensor::from_values(scale_type, largest.into_iter().map(scale));
        let stored = scales.values();
        let units = all.iter().enumerate().map(|(k, x)| (x / stored[block_of(k)]).clamp(-top, top));
        let codes = Tensor::from_values(dtype, units).reshaped(&values.shape);
        Self::new(codes, scales.reshaped(&counts), &block)
    }

    fn view<'a>(&'a self, bytes_of: impl Fn(usize, &'a Tensor) -> Builder<'a>) -> TensorView<'a> {
        let (mut codes, mut scales) = (bytes_of(0, &self.codes), bytes_of(1, &self.scales));
        if self.is_rearranged {
            (codes, scales) = (codes.packed(true), scales.layout("ba"));
        }
        let mut builder = TensorView::quantized(codes.build().unwrap(), scales.build().unwrap());
        if let Some(zeros) = &self.zeros {
            builder = builder.zero_points(bytes_of(2, zeros).build().unwrap());
        }
        let builder = builder.block(&self.block).swizzled(self.swizzled);
        builder.global_scale(self.global).build().unwrap()
    }

    /// A part with only one element stays on the host, as torch's do.
    pub(crate) fn with_uploaded<T>(
        &self,
        caller: &Caller,
        work: impl FnOnce(&TensorView) -> T,
    ) -> T {
        let parts = [&self.codes, &self.scales].into_iter().chain(&self.zeros);
        let buffers = Vec::from_iter(parts.map(|part| caller.upload(&part.bytes)));
        work(&self.view(|k, part| match part.len() {
            1 => TensorView::builder(&part.bytes, part.dtype, &part.shape),
            _ => buffers[k].builder(part.dtype, &part.shape),
        }))
    }

    fn decoded(&self) -> Tensor {
        let bytes = self.as_tensor().unwrap().chunks().flat_map(Result::unwrap).collect();
        Tensor::from_bytes(F32, bytes).reshaped(&self.codes.shape)
    }
}

type Builder<'a> = tensorcmp::ViewBuilder<'a, 'a>;

impl AsTensor for Quantised {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        Ok(self.view(|_, part| TensorView::builder(&part.bytes, part.dtype, &part.shape)))
    }
}

/// The type of the codes and the largest of them, the block, and the type of the scales.
pub(crate) type Scheme = (DType, f64, [usize; 2], DType);

const INT4: Scheme = (I4, 7.0, [1, 64], F16);
pub(crate) const INT8: Scheme = (I8, 127.0, [1, 200], F32);
const INT8_BY_COLUMNS: Scheme = (I8, 127.0, [4, 1], Bf16);
const FP8: Scheme = (F8E4M3Fn, 448.0, [4, 128], F32);
const MXFP4: Scheme = (F4E2M1, 6.0, [1, 32], F8E8M0);

/// It has a partial run, and partial blocks along both axes.
const SHAPE: [usize; 2] = [7, 200];
const LAST: usize = SHAPE[0] * SHAPE[1] - 1;

/// With rows of different sizes.
fn weights(shape: [usize; 2]) -> Tensor {
    let sized = |(k, x): (usize, f64)| 0.02 * x * 1.5_f64.powi((k / shape[1] % 7) as i32);
    let values = normals(shape[0] * shape[1], 1).into_iter().enumerate().map(sized);
    Tensor::from_values(Bf16, values).reshaped(&shape)
}

fn edited(values: &Tensor, edit: impl Fn(usize, f64) -> f64) -> Tensor {
    let all = values.values().into_iter().enumerate().map(|(k, x)| edit(k, x));
    Tensor::from_values(values.dtype, all).reshaped(&values.shape)
}

/// Holds the device to the plain definitions. `operands` has the place of the quantised side filled
/// with anything.
#[track_caller]
fn check_with(
    caller: &Caller,
    comparison: Comparison,
    actual: &Quantised,
    operands: Operands<&Tensor>,
) -> Report {
    let mut on_host = operands.map(|&tensor| tensor as &dyn AsTensor);
    on_host.actual = actual;
    let context = format!("{} in blocks of {:?}", actual.codes.dtype, actual.block);
    with_uploaded(caller, operands, |views| {
        actual.with_uploaded(caller, |actual| {
            let mut views = views.map(|&view| view);
            views.actual = actual;
            check_both(&comparison.tier(Tier::Scalar), views, on_host, &context).unwrap()
        })
    })
}

#[track_caller]
pub(crate) fn check(caller: &Caller, actual: &Quantised, expected: &Tensor) -> Report {
    check_with(caller, Comparison::new(), actual, Operands::of(expected, expected))
}

/// Any bits as codes, under every way of laying out scales.
fn odd_schemes() -> Vec<Quantised> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut codes = |dtype, shape: &[usize]| {
        Tensor::random_bits(dtype, shape.iter().product(), &mut random).reshaped(shape)
    };
    let scales = |dtype, shape: &[usize]| {
        let sizes = normals(shape.iter().product(), 2).into_iter().map(|x| x.exp());
        Tensor::from_values(dtype, sizes).reshaped(shape)
    };
    let signed =
        |dtype, shape: &[usize]| tensor(dtype, &normals(shape[0] * shape[1], 3)).reshaped(shape);
    let packed = |mut codes: Tensor| {
        codes.bytes = codes.bytes.chunks(2).map(|two| two[0] & 15 | two[1] << 4).collect();
        codes
    };
    let new = Quantised::new;
    vec![
        new(codes(F8E5M2, &[7, 45]), scales(F32, &[]), &[7, 45]),
        new(codes(F8E4M3Fn, &[21, 45]), scales(F8E8M0, &[3, 3]), &[8, 16]),
        new(codes(I8, &[3, 5, 7, 6]), scales(Bf16, &[2, 5, 2, 2]), &[2, 1, 4, 4]),
        new(codes(F16, &[9, 40]), signed(F16, &[1, 40]), &[9, 1]),
        Quantised {
            zeros: Some(codes(U4, &[9, 3])),
            is_rearranged: true,
            ..new(packed(codes(U4, &[9, 70])), scales(F16, &[9, 3]), &[32])
        },
        Quantised {
            zeros: Some(tensor(I64, &[128.0])),
            global: 0.3,
            ..new(codes(U8, &[9, 40]), signed(F64, &[9, 1]), &[40])
        },
        Quantised {
            swizzled: true,
            global: 1e-3,
            ..new(codes(F4E2M1, &[130, 10]), scales(F8E4M3Fn, &[256 * 8]), &[2])
        },
        Quantised {
            swizzled: true,
            ..new(codes(F6E3M2, &[2, 33, 16]), scales(F8E8M0, &[2 * 128 * 4]), &[8])
        },
    ]
}

#[test]
fn values_and_steps_are_those_of_the_cpu() {
    let caller = Caller::new();
    for actual in odd_schemes() {
        let decoded = actual.decoded();
        let (exact, same) = (under("exact:equal_nan=true"), Operands::of(&decoded, &decoded));
        assert!(check_with(&caller, exact, &actual, same).passed());
        let near = tensor(F32, &noisy(&decoded.values(), 0.02)).reshaped(&decoded.shape);
        let comparison = under("quantized:equal_nan=true");
        let report = check_with(&caller, comparison, &actual, Operands::of(&near, &near));
        assert!(
            json(&report)["tensors"][0]["criteria"][0]["figures"]["rms_steps"].as_f64()
                > Some(0.01)
        );
    }
}

#[test]
fn faults_get_the_verdicts_and_findings_of_the_cpu() {
    let (caller, original) = (Caller::new(), weights(SHAPE));
    for scheme in [INT4, INT8, INT8_BY_COLUMNS, FP8, MXFP4] {
        let sound = Quantised::of(&original, scheme);
        assert!(check(&caller, &sound, &original).passed());
        let block = 1000..1064;
        let zeroed = edited(&original, |k, x| if block.contains(&k) { 0.0 } else { x });
        let one_lost = edited(&original, |k, x| if k == LAST { x + 3.0 } else { x });
        let scales = edited(&sound.scales, |_, scale| 2.0 * scale);
        let faulty = [zeroed, one_lost].map(|values| Quantised::of(&values, scheme));
        for actual in faulty.into_iter().chain([Quantised { scales, ..sound.clone() }]) {
            assert!(!check(&caller, &actual, &original).passed());
        }
        let with_nan = edited(&original, |k, x| if k == 77 { f64::NAN } else { x });
        assert!(!check(&caller, &sound, &with_nan).passed());
    }
}

/// Its scale of 1 would excuse anything. The longer blocks are too long for a thread to read.
#[test]
fn a_block_of_zeros_has_no_step() {
    let (caller, original) = (Caller::new(), weights(SHAPE));
    for scheme @ (.., [height, width], _) in [INT4, INT8, INT8_BY_COLUMNS, FP8] {
        let is_last = |k: usize| k / 200 >= 6 / height * height && k % 200 >= 199 / width * width;
        let padded = edited(&original, |k, x| if is_last(k) { 0.0 } else { x });
        let actual = Quantised::of(&padded, scheme);
        assert!(check(&caller, &actual, &padded).passed());
        assert!(!check(&caller, &actual, &original).passed());
        // With one code that is not zero, the scale counts.
        let lone = |rest: f64| {
            let value = |k, x| {
                if k == LAST {
                    5.0
                } else if is_last(k) {
                    rest
                } else {
                    x
                }
            };
            edited(&original, value)
        };
        assert!(check(&caller, &Quantised::of(&lone(0.0), scheme), &lone(1e-6)).passed());
    }
}

/// One tile is summed on the device, and the host reads the other, whose block of zeros is long.
#[test]
fn tiles_from_the_device_and_the_host_add_up() {
    let original = weights([43, 200]);
    let wrong = edited(&original, |k, x| if k / 200 == 42 || k == 500 { 0.0 } else { x });
    assert!(!check(&Caller::new(), &Quantised::of(&wrong, INT8), &original).passed());
}

#[test]
fn the_quantised_side_may_be_expected() {
    let (original, caller) = (weights(SHAPE), Caller::new());
    let comparison = Comparison::new().tier(Tier::Scalar);
    for (factor, agree) in [(1.0, true), (0.8, false)] {
        let own = Quantised::of(&edited(&original, |_, x| factor * x), INT4);
        with_uploaded(&caller, Operands::of(&original, &original), |views| {
            own.with_uploaded(&caller, |expected| {
                let (views, on_host) =
                    (Operands::of(views.actual, expected), Operands::new(&original, &own));
                assert_eq!(
                    check_both(&comparison, views, on_host, "reversed").unwrap().passed(),
                    agree
                );
            });
        });
    }
}

#[test]
fn masks_other_criteria_and_two_quantised_sides() {
    let original = weights(SHAPE);
    let actual = Quantised::of(&original, INT4);
    let mask = Tensor::from_codes(Bool, (0..=LAST).map(|k| u64::from(k % 200 > 70 && k % 3 > 0)));
    let (mask, plain) = (mask.reshaped(&SHAPE), Operands::of(&original, &original));
    let masked = plain.with(Role::Where, &mask);
    let caller = Caller::new();
    assert!(check_with(&caller, Comparison::new(), &actual, masked).passed());
    let others = [("auto", false), ("allclose:atol=0.02", false), ("metric:max_rel_l2=0.2", true)];
    for (criterion, agree) in others {
        assert_eq!(check_with(&caller, under(criterion), &actual, masked).passed(), agree);
    }
    let comparison = Comparison::new().tier(Tier::Scalar);
    for (values, agree) in [(original.clone(), true), (edited(&original, |_, x| 1.2 * x), false)] {
        let expected = Quantised::of(&values, FP8);
        actual.with_uploaded(&caller, |a| {
            expected.with_uploaded(&caller, |e| {
                let on_host = Operands::new(&actual, &expected);
                let report = check_both(&comparison, Operands::of(a, e), on_host, "two sides");
                assert_eq!(report.unwrap().passed(), agree);
            });
        });
    }
}

#[test]
fn values_whose_squares_leave_the_range_are_left_to_the_host() {
    for size in [1e-250, 1e250] {
        let expected = Tensor::from_values(F64, normals(100, 1).iter().map(|x| size * x));
        let actual = edited(&expected, |k, x| if k == 70 { 1.5 * x } else { x });
        let report = crate::harness::check(&Caller::new(), &actual, &expected, "quantized");
        assert!(!report.unwrap().passed());
    }
}

#[test]
fn a_sound_tensor_is_read_once_and_stays_on_the_device() {
    let (caller, original) = (Caller::as_shipped(0), weights([64, 4096]));
    // Padding is no reason to fetch anything.
    let original = edited(&original, |k, x| if k / 4096 == 63 { 0.0 } else { x });
    let actual = Quantised::of(&original, (I8, 127.0, [1, 4096], F32));
    let expected = caller.upload(&original.bytes);
    actual.with_uploaded(&caller, |actual| {
        let before = stand_in().counters();
        assert_eq!(Comparison::new().allclose(actual, expected.view(&original)), Ok(true));
        let after = stand_in().counters();
        let loaded = (after.bytes_loaded - before.bytes_loaded) as f64 / (3 * 64 * 4096) as f64;
        let launches = after.launches - before.launches;
        assert!((1.0..1.1).contains(&loaded), "{loaded}");
        assert_eq!((after.bytes_to_host - before.bytes_to_host, launches), (0, 2));
    });
}

#[test]
fn more_runs_in_doubt_than_the_list_holds() {
    const RUNS: usize = 53_000;
    let [actual, expected] = [2.0, 1.0].map(|x| tensor(Bf16, &[x]).tiled(32 * RUNS));
    with_uploaded(&Caller::new(), Operands::of(&actual, &expected), |views| {
        let comparison = under("quantized").detail(Detail::Metrics);
        let report = json(&comparison.compare(views.actual, views.expected).unwrap());
        assert_eq!(report["tensors"][0]["criteria"][0]["figures"]["failed_blocks"], RUNS);
    });
}

#[test]
fn parts_are_read_after_their_own_streams_or_fetched_if_they_are_elsewhere() {
    let (first, second, original) = (Caller::new(), Caller::new(), weights(SHAPE));
    let sound = Quantised::of(&original, INT8);
    let (codes, expected) = (first.upload(&sound.codes.bytes), first.upload(&original.bytes));
    let scales = second.upload(&sound.scales.bytes);
    let judge = |scales| {
        let actual = TensorView::quantized(codes.view(&sound.codes), scales).build().unwrap();
        let report = under("quantized").compare(actual, expected.view(&original)).unwrap();
        (report.passed(), report.tensors[0].device.unwrap())
    };
    assert_eq!(judge(sound.scales.as_tensor().unwrap()), (true, "cpu"));
    assert_eq!(judge(scales.view(&sound.scales)), (true, "cuda:0"));
    scales.write(0, &[0; 4]);
    assert_eq!(judge(scales.view(&sound.scales)), (false, "cuda:0"));
}
