//! Running a kernel over a block, compiled for its types and for the CPU.

/// Runs a kernel over a block: `sweep!(block, working, pairs => kernel(pairs))`.
///
/// The working type is a [`Working`], or `f32` or `f64` for a kernel that has only that form. With
/// `complex`, the kernel is given [`ComplexPairs`](crate::simd::ComplexPairs). After `hot`, it is also compiled to read
/// narrow floats in place, which spares the cache their decoded copies.
macro_rules! sweep {
    (hot $block:expr, $working:expr, $pairs:ident => $kernel:expr) => {
        match ($working, $block.is_decoded(), $block.dtypes()) {
            ($crate::scan::Working::Single, false, [$crate::DType::F16, $crate::DType::F16]) => {
                $crate::scan::sweep!(@in_place $block, $crate::simd::F16Codes, $pairs => $kernel)
            }
            ($crate::scan::Working::Single, false, [$crate::DType::Bf16, $crate::DType::Bf16]) => {
                $crate::scan::sweep!(@in_place $block, $crate::simd::Bf16Codes, $pairs => $kernel)
            }
            ($crate::scan::Working::Single, false, _) if let Some(float) = $block.ordinary_bytes() => {
                $crate::scan::sweep!(@in_place $block, float.ordinary_codes(), $pairs => $kernel)
            }
            (working, ..) => $crate::scan::sweep!($block, working, $pairs => $kernel),
        }
    };
    (@in_place $block:expr, $codes:expr, $pairs:ident => $kernel:expr) => {{
        let (len, sides, lookahead) = ($block.len(), $block.bytes(), $block.lookahead());
        $crate::simd::dispatch!($block.cpu(), simd => {
            let $pairs = $crate::simd::Pairs::encoded($codes, simd, len, sides, lookahead);
            $kernel
        })
    }};
    ($block:expr, complex, $parts:ident => $kernel:expr) => {{
        let (cpu, len) = ($block.cpu(), $block.len());
        let ([real, imaginary], lookahead) = $block.parts();
        $crate::simd::dispatch!(cpu, simd => {
            let $parts = $crate::simd::ComplexPairs([
                $crate::simd::Pairs::doubles(simd, len, real, lookahead),
                $crate::simd::Pairs::doubles(simd, len, imaginary, lookahead),
            ]);
            $kernel
        })
    }};
    ($block:expr, f32, $pairs:ident => $kernel:expr) => {
        $crate::scan::sweep!(@run $block, Single, singles, $pairs => $kernel)
    };
    ($block:expr, f64, $pairs:ident => $kernel:expr) => {
        $crate::scan::sweep!(@run $block, Double, doubles, $pairs => $kernel)
    };
    (@run $block:expr, $working:ident, $new:ident, $pairs:ident => $kernel:expr) => {{
        let (cpu, len) = ($block.cpu(), $block.len());
        let (sides, lookahead) = $block.lanes($crate::scan::Working::$working);
        $crate::simd::dispatch!(cpu, simd => {
            let $pairs = $crate::simd::Pairs::$new(simd, len, sides, lookahead);
            $kernel
        })
    }};
    ($block:expr, $working:expr, $pairs:ident => $kernel:expr) => {
        match $working {
            $crate::scan::Working::Single => $crate::scan::sweep!($block, f32, $pairs => $kernel),
            $crate::scan::Working::Double => $crate::scan::sweep!($block, f64, $pairs => $kernel),
        }
    };
}
pub(crate) use sweep;

/// As [`sweep`], for a kernel that takes [`Unordered`](crate::simd::Unordered).
///
/// For narrow floats, storing the decoded values would cost more than such a kernel does.
macro_rules! sweep_unordered {
    ($block:expr, $working:expr, $pairs:ident => $kernel:expr) => {{
        use $crate::{DType::*, scan::Working, simd::*};
        match ($working, $block.is_decoded(), $block.dtypes()) {
            (Working::Single, false, [F16, F16]) => {
                $crate::scan::sweep_unordered!(@in_place $block, (F16Codes, F16Codes), $pairs => $kernel)
            }
            (Working::Single, false, [F16, F32]) => {
                $crate::scan::sweep_unordered!(@in_place $block, (F16Codes, Decoded), $pairs => $kernel)
            }
            (Working::Single, false, [Bf16, Bf16]) => {
                $crate::scan::sweep_unordered!(@in_place $block, (Bf16Codes, Bf16Codes), $pairs => $kernel)
            }
            (Working::Single, false, [Bf16, F32]) => {
                $crate::scan::sweep_unordered!(@in_place $block, (Bf16Codes, Decoded), $pairs => $kernel)
            }
            (Working::Single, false, _) if let Some(float) = $block.ordinary_bytes() => {
                let codes = float.ordinary_codes();
                $crate::scan::sweep_unordered!(@in_place $block, (codes, codes), $pairs => $kernel)
            }
            (Working::Single, ..) => {
                let (cpu, lanes) = ($block.cpu(), $block.lanes(Working::Single));
                $crate::scan::sweep_unordered!(@run cpu, singles, (Decoded, Decoded), lanes, $pairs => $kernel)
            }
            (Working::Double, ..) => {
                let (cpu, lanes) = ($block.cpu(), $block.lanes(Working::Double));
                $crate::scan::sweep_unordered!(@run cpu, doubles, (Decoded, Decoded), lanes, $pairs => $kernel)
            }
        }
    }};
    (@in_place $block:expr, $encodings:expr, $pairs:ident => $kernel:expr) => {{
        let (cpu, codes) = ($block.cpu(), ($block.bytes(), $block.lookahead()));
        $crate::scan::sweep_unordered!(@run cpu, singles, $encodings, codes, $pairs => $kernel)
    }};
    (@run $cpu:ident, $new:ident, $encodings:expr, $read:ident, $pairs:ident => $kernel:expr) => {
        dispatch!($cpu, simd => {
            let $pairs = Unordered::$new(simd, $encodings, $read.0, $read.1);
            $kernel
        })
    };
}
pub(crate) use sweep_unordered;
