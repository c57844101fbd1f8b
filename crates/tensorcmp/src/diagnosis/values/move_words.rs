//! A move in words, and as evidence.

use super::{
    super::{cause::Cause, input::DiagnosisInput, place::axis_noun, sample::Fit},
    moves::{Move, Xor},
};

/// "axes 0 and 1 swapped", or the whole order.
pub(super) fn name_order(order: &[usize]) -> String {
    match (0..order.len()).filter(|&axis| order[axis] != axis).collect::<Vec<_>>()[..] {
        [first, second] => format!("axes {first} and {second} swapped"),
        _ => format!("its axes in the order {order:?}"),
    }
}

impl Move {
    pub(super) fn cause(&self, input: &DiagnosisInput, fit: Fit) -> Cause {
        let transposed = |text: String| Cause::new("transposed", text, fit);
        let permuted = |axis: usize, block: usize, order: String| {
            let (noun, suffix) = axis_noun(input, axis);
            let within = if block < input.shape[axis] {
                format!(" within each {block},")
            } else {
                String::new()
            };
            let text =
                format!("actual has the right {noun}s{suffix} in another order:{within} {order}");
            Cause::new("permuted", text, fit).with("axis", axis).with("block", block)
        };
        match *self {
            Self::Shift(ref steps) => shifted(input, steps, fit),
            Self::Axes { ref order, undone } => {
                let reordered: Vec<_> = order.iter().map(|&axis| input.shape[axis]).collect();
                let text = match (reordered == input.shape, undone) {
                    (true, false) => format!("actual is expected with {}", name_order(order)),
                    (_, false) => format!(
                        "actual's memory holds expected with {}, as {reordered:?}, \
                         under the old shape",
                        name_order(order)
                    ),
                    (_, true) => format!(
                        "actual with {}, as {reordered:?}, \
                         has expected's elements in expected's order",
                        name_order(order)
                    ),
                };
                transposed(text).with("order", order.clone())
            }
            Self::Tiles(side) => {
                transposed(format!("each {side} x {side} tile of actual is transposed"))
                    .with("tile", vec![side; 2])
            }
            Self::Heads { axis, heads, .. } => transposed(format!(
                "if axis {} is {heads} heads of {}, the heads and axis {axis} are swapped, as when \
                 a transpose is missing before a reshape",
                axis + 1,
                input.shape[axis + 1] / heads
            ))
            .with("axis", axis)
            .with("heads", heads),
            Self::Dealt { axis, block, hands } => {
                let order = match (hands, block / hands) {
                    (2, _) => "they are split in halves, where expected's are interleaved".into(),
                    (_, 2) => "they are interleaved, where expected's are split in halves".into(),
                    (_, each) => format!("{each} groups of {hands} became {hands} of {each}"),
                };
                permuted(axis, block, order)
            }
            Self::Halves { axis, block: 2 } if is_nibbles(input, axis) => {
                let text = "the elements of each byte are swapped: the nibble order differs".into();
                Cause::new("reinterpreted", text, fit).with("swapped", "nibbles".to_string())
            }
            Self::Halves { axis, block: 2 } => permuted(axis, 2, "the two are swapped".into()),
            Self::Halves { axis, block } => {
                permuted(axis, block, "the two halves are swapped".into())
            }
            Self::Reversed { axis, block } => permuted(axis, block, "they are reversed".into()),
            Self::Digits(ref digits) => swizzled(digits, fit),
            Self::Xor(Xor { bits, base, shift }) => {
                let text = format!(
                    "actual has the right values in a swizzled order: runs of {} change places by an XOR with the \
                     index of each stretch of {}, modulo {}, which is CuTe's Swizzle<{bits}, {base}, {shift}>",
                    1 << base,
                    1 << (base + shift),
                    1 << bits
                );
                Cause::new("permuted", text, fit)
                    .with("swizzle", [bits, base, shift].map(|n| n as usize).to_vec())
            }
            Self::Flipped(ref axes) => {
                let names: Vec<_> = axes.iter().map(usize::to_string).collect();
                let (others, last) = names.split_at(names.len() - 1);
                let text = format!(
                    "actual is expected reversed along axes {} and {}",
                    others.join(", "),
                    last[0]
                );
                Cause::new("permuted", text, fit).with("axes", axes.clone())
            }
        }
    }
}

/// In the words of a reshape and a permute.
fn swizzled(digits: &[(usize, usize)], fit: Fit) -> Cause {
    let mut in_expected = digits.to_vec();
    in_expected.sort_by_key(|&(_, stride)| std::cmp::Reverse(stride));
    let view: Vec<_> = in_expected.iter().map(|&(radix, _)| radix).collect();
    let order: Vec<_> =
        digits.iter().filter_map(|own| in_expected.iter().position(|other| other == own)).collect();
    let text = format!(
        "actual has the right values in a tiled or swizzled order: it is expected reshaped to {view:?}, \
         permuted by {order:?} and reshaped back"
    );
    Cause::new("permuted", text, fit).with("view", view).with("order", order)
}

fn is_nibbles(input: &DiagnosisInput, axis: usize) -> bool {
    input.strides[axis] == 1 && input.pair.dtypes().iter().any(|dtype| dtype.bits() == 4)
}

fn shifted(input: &DiagnosisInput, steps: &[(Option<usize>, isize)], fit: Fit) -> Cause {
    let signed = |name: &str, step: isize| match step {
        0 => name.to_string(),
        _ => format!("{name} {} {}", if step < 0 { '-' } else { '+' }, step.abs()),
    };
    let text = match steps {
        [(None, step)] => format!(
            "actual is shifted in memory: its element i, in row-major order, is expected's {}",
            signed("i", *step)
        ),
        _ => {
            let index = |moved: bool| {
                let mut parts = vec![":".to_string(); input.rank() + 1 - input.parts];
                for (&(axis, step), name) in steps.iter().zip(["i", "j"]) {
                    if let Some(part) = axis.and_then(|axis| parts.get_mut(axis)) {
                        *part = signed(name, if moved { step } else { 0 });
                    }
                }
                parts.join(", ")
            };
            let each = |&(axis, step): &(Option<usize>, isize)| {
                format!("{} along axis {}", step.abs(), axis.unwrap_or(0))
            };
            let by = steps.iter().map(each).collect::<Vec<_>>().join(" and ");
            format!("actual is off by {by}: actual[{}] is expected[{}]", index(false), index(true))
        }
    };
    let axes: Vec<_> = steps.iter().map(|(axis, _)| *axis).collect();
    let steps: Vec<_> = steps.iter().map(|&(_, step)| crate::Value::Int(step as i128)).collect();
    Cause::new("shifted", text, fit).with("axes", axes).with("steps", steps)
}
