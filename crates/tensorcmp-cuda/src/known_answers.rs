//! Trying a device's kernels on a few answers that the CPU knows, before any verdict rests on them.

use tensorcmp::{
    Comparison, DType, Detail, Report, Result, TensorView, unstable::builder_on_device,
};

use crate::queue::Queue;

/// Rows that no group divides, in more than one tile.
const SHAPE: [usize; 2] = [40, 1003];

struct Trial {
    what: &'static str,
    criterion: &'static str,
    dtype: DType,
    /// Whether it takes the kernels of a large tensor.
    is_specialised: bool,
    /// Actual, from an element's index and its expected value.
    actual: fn(usize, f64) -> f64,
    /// Of the expected values.
    scale: f64,
}

const TRIALS: [Trial; 4] = [
    Trial {
        what: "errors at the edge of a tolerance",
        criterion: "paddle:rtol=0.3,atol=700",
        dtype: DType::F64,
        is_specialised: false,
        actual: |_, e| e + (700.0 + 0.3 * e.abs()),
        scale: 1000.0,
    },
    Trial {
        what: "subnormal numbers",
        criterion: "allclose:rtol=0.1,atol=0",
        dtype: DType::F32,
        is_specialised: false,
        actual: |k, e| if k % 1000 == 7 { 0.0 } else { e },
        scale: 1e-40,
    },
    Trial {
        what: "sound rounding",
        criterion: "auto",
        dtype: DType::Bf16,
        is_specialised: true,
        actual: |k, e| e * [0.998, 1.0, 1.002][k % 3],
        scale: 1.0,
    },
    Trial {
        what: "a wrong row",
        criterion: "auto",
        dtype: DType::Bf16,
        is_specialised: true,
        actual: |k, e| if k / SHAPE[1] == 29 { e * [0.96, 1.04][k % 2] } else { e },
        scale: 1.0,
    },
];

/// What the device gets wrong, or why it could not be tried.
pub(crate) fn find_fault(queue: &Queue) -> Option<String> {
    let fault = |what: &str, agrees: Result<bool>| match agrees {
        Ok(true) => None,
        Ok(false) => Some(format!("its kernels disagree with the CPU on {what}")),
        Err(error) => Some(error.to_string()),
    };
    (TRIALS.iter().find_map(|trial| fault(trial.what, trial.agrees_on(queue))))
        .or_else(|| fault("codes with scales", judges_codes(queue)))
}

/// Lends `work` views of copies on the device. Each copy starts at a whole vector.
fn with_copies<const N: usize>(
    queue: &Queue,
    tensors: [&TensorView; N],
    work: impl FnOnce([TensorView; N]) -> Result<bool>,
) -> Result<bool> {
    let current = queue.enter_to_wait()?;
    queue.gpu.with_scratch(&current, |scratch| {
        let (mut len, mut copies) = (0, Vec::new());
        for tensor in tensors {
            // SAFETY: the scratch gets the tensor, and is ours until this closure returns.
            #[expect(unsafe_code)]
            let copy = unsafe {
                builder_on_device(
                    queue,
                    scratch.device + len as u64,
                    tensor.dtype(),
                    tensor.shape(),
                )
            };
            copies.push(copy.build()?);
            let codes = tensor.chunks().collect::<Result<Vec<_>>>()?.concat();
            scratch.bytes()[len..][..codes.len()].copy_from_slice(&codes);
            len += codes.len().next_multiple_of(16);
        }
        current.upload(queue.stream, len, scratch)?;
        work(copies.try_into().expect("each tensor has its copy"))
    })
}

/// Whether sound codes pass against their originals, and fail under one scale that is too large.
fn judges_codes(queue: &Queue) -> Result<bool> {
    let originals = Vec::from_iter((0..SHAPE[0] * SHAPE[1]).map(|k| (k as f32).sin()));
    let codes = Vec::from_iter(originals.iter().map(|x| (x * 127.0).round() as i8));
    let (sound, mut wrong) = ([1.0 / 127.0_f32; SHAPE[0]], [1.0 / 127.0_f32; SHAPE[0]]);
    wrong[29] *= 1.1;
    let tensors = [
        &TensorView::from_slice(&originals, &SHAPE)?,
        &TensorView::from_slice(&codes, &SHAPE)?,
        &TensorView::from_slice(&sound, &[SHAPE[0], 1])?,
        &TensorView::from_slice(&wrong, &[SHAPE[0], 1])?,
    ];
    with_copies(queue, tensors, |[originals, codes, sound, wrong]| {
        let passes = |scales| {
            let values = TensorView::quantized(codes.clone(), scales).build()?;
            Comparison::new().allclose(values, &originals)
        };
        Ok(passes(sound)? && !passes(wrong)?)
    })
}

impl Trial {
    /// Actual's, and then expected's.
    fn bytes(&self) -> Vec<u8> {
        let expected = |k: usize| (k as f64).sin() * self.scale;
        let indices = 0..SHAPE[0] * SHAPE[1];
        let actual = indices.clone().map(|k| (self.actual)(k, expected(k)));
        // A bf16 is the upper half of an f32.
        let code = |x: f64| match self.dtype.size() {
            8 => x.to_le_bytes().to_vec(),
            size => (x as f32).to_le_bytes()[4 - size..].to_vec(),
        };
        actual.chain(indices.map(expected)).flat_map(code).collect()
    }

    fn agrees_on(&self, queue: &Queue) -> Result<bool> {
        let specialises_from = if self.is_specialised { 0 } else { usize::MAX };
        let queue = Queue { specialises_from, most_copied: 0, ..*queue };
        let comparison = Comparison::new().criterion(self.criterion)?.detail(Detail::Metrics);
        let bytes = self.bytes();
        let sides = <[_; 2]>::from(bytes.split_at(bytes.len() / 2));
        let [actual, expected] =
            sides.map(|side| TensorView::builder(side, self.dtype, &SHAPE).build());
        let (actual, expected) = (actual?, expected?);
        let known = comparison.compare(&actual, &expected)?;
        with_copies(&queue, [&actual, &expected], |[actual, expected]| {
            Ok(comparison.allclose(&actual, &expected)? == known.passed()
                && are_alike(&comparison.compare(&actual, &expected)?, &known))
        })
    }
}

fn are_alike(report: &Report, known: &Report) -> bool {
    let [(facts, sum), (known_facts, known_sum)] = [report, known].map(|report| {
        let tensor = &report.tensors[0];
        let worst = Vec::from_iter(tensor.worst.iter().map(|element| &element.index));
        let sum = tensor.metrics.as_ref().and_then(|metrics| metrics.rel_l2);
        ((tensor.verdict, tensor.mismatches, worst), sum.unwrap_or(f64::NAN))
    });
    facts == known_facts && (sum - known_sum).abs() <= 1e-4 * known_sum
}
