//! Factors that a kernel engineer knows by sight.

use std::f64::consts::{LN_2, LN_10, TAU};

const HEAD_SIZES: [usize; 17] =
    [2, 3, 8, 24, 32, 40, 48, 56, 72, 80, 96, 112, 128, 160, 192, 512, 576];

/// What `factor` may be, if it is within the relative `tolerance` of something familiar.
pub(super) fn recognise(factor: f64, tolerance: f64, shape: &[usize]) -> Option<String> {
    let size = factor.abs();
    let inverted = size < 1.0;
    let large = if inverted { size.recip() } else { size };
    // Near 1, anything is near some ratio.
    let is = |value: f64| (large / value - 1.0).abs() <= tolerance.min((value - 1.0) / 20.0);
    let name = |name: String| if inverted { format!("1/{name}") } else { name };
    let extents = || shape.iter().rev().copied().filter(|&extent| extent > 1);

    let whole = large.round();
    let known = if is(whole) && (2.0..1e18).contains(&whole) {
        let n = whole as usize;
        let root =
            matches!(n, 4 | 8 | 16).then(|| format!(" = {}", name(format!("sqrt({})", n * n))));
        match () {
            () if n.is_power_of_two() && n > 1024 => Some(name(format!("2^{}", n.ilog2()))),
            () if extents().any(|extent| extent == n) && n > 2 => {
                Some(format!("{}, and {n} is the length of an axis", name(n.to_string())))
            }
            () if n.is_power_of_two() || n <= 12 || matches!(n, 100 | 127 | 255 | 448 | 1000) => {
                Some(name(n.to_string()) + &root.unwrap_or_default())
            }
            // As when a mean is taken for a sum.
            () if inverted && tolerance * whole < 0.15 => Some(name(n.to_string())),
            () => None,
        }
    } else {
        None
    };
    let root = || {
        let d = extents().chain(HEAD_SIZES).find(|&d| is((d as f64).sqrt()))?;
        Some(name(format!("sqrt({d})")))
    };
    let bessel = || {
        let ratio =
            |n: usize| if inverted { format!("{}/{n}", n - 1) } else { format!("{n}/{}", n - 1) };
        let value = |n: usize| n as f64 / (n - 1) as f64;
        let plain = extents().chain([128, 256]).find(|&n| is(value(n))).map(ratio);
        plain.or_else(|| {
            extents().find(|&n| is(value(n).sqrt())).map(|n| format!("sqrt({})", ratio(n)))
        })
    };
    let named = || {
        let pairs = [
            (1.0 / LN_2, "log2(e)", "ln 2"),
            (LN_10, "ln 10", "log10(e)"),
            (TAU.sqrt(), "sqrt(2 pi)", "1/sqrt(2 pi)"),
            (TAU, "2 pi", "1/(2 pi)"),
            (TAU / 2.0, "pi", "1/pi"),
            (1.0 / 0.9, "1/0.9, as for a dropout of 0.1", "0.9, as for a dropout of 0.1"),
        ];
        let (_, plain, inverse) = pairs.into_iter().find(|&(value, ..)| is(value))?;
        Some(if inverted { inverse } else { plain }.to_string())
    };
    let text = known.or_else(root).or_else(named).or_else(bessel)?;
    Some(if factor < 0.0 { format!("-{text}") } else { text })
}
