//! The choice of instruction set, made at run time.

use std::{fmt, str::FromStr, sync::LazyLock};

use fearless_simd::Level;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Result};

/// A family of CPU instructions. The best one available is used unless another is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Tier {
    /// Each rule's plain definition, one element at a time. It is slow, and the reference for
    /// the others.
    Scalar,
    /// The vector kernels, compiled for any CPU.
    Portable,
    /// 64-bit Arm.
    Neon,
    /// x86-64 with AVX2, FMA and F16C.
    Avx2,
    /// x86-64 with the AVX-512 of Ice Lake and Zen 4.
    Avx512,
}

/// Proof that this CPU runs a tier's kernels.
#[derive(Clone, Copy)]
pub(crate) enum Cpu {
    Portable,
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
}

impl Cpu {
    /// For work that belongs to no comparison, and comes out the same on any tier.
    #[inline]
    pub(crate) fn best() -> Self {
        static BEST: LazyLock<Cpu> =
            LazyLock::new(|| Tier::best().detect().unwrap_or(Cpu::Portable));
        *BEST
    }
}

impl Tier {
    const ALL: [Self; 5] = [Self::Scalar, Self::Portable, Self::Neon, Self::Avx2, Self::Avx512];

    /// The tiers that this CPU runs, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|tier| tier.detect().is_some())
    }

    /// The fastest tier that this CPU runs.
    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::Portable)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Portable => "portable",
            Self::Neon => "neon",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    fn detect(self) -> Option<Cpu> {
        match self {
            Self::Scalar | Self::Portable => Some(Cpu::Portable),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => Level::new().as_neon().map(Cpu::Neon),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Level::new().as_avx2().map(Cpu::Avx2),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Level::new().as_avx512().map(Cpu::Avx512),
            _ => None,
        }
    }

    pub(crate) fn cpu(self) -> Result<Cpu> {
        self.detect().ok_or_else(|| {
            let best = Self::best();
            Error::new(ErrorCode::Usage, format!("this CPU has no {self}; its best tier is {best}"))
        })
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Tier {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|tier| tier.name() == name);
        known.ok_or_else(|| {
            Error::unknown(ErrorCode::Usage, "tier", name, Self::ALL.map(Self::name))
        })
    }
}

/// Evaluates `body` compiled for `cpu`, with `simd` bound to that tier's token.
macro_rules! dispatch {
    ($cpu:expr, $simd:ident => $body:expr) => {
        match $cpu {
            $crate::simd::Cpu::Portable => {
                let $simd = fearless_simd::Fallback::new();
                $crate::simd::out_of_line(#[inline(always)] || $body)
            }
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Cpu::Neon($simd) => $crate::simd::dispatch!(@enter $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Cpu::Avx2($simd) => $crate::simd::dispatch!(@enter $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Cpu::Avx512($simd) => $crate::simd::dispatch!(@enter $simd, $body),
        }
    };
    (@enter $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
pub(crate) use dispatch;

/// Inlined, a portable kernel gives its caller a frame of many pages, which every tier must touch.
#[inline(never)]
pub(crate) fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Runs `work`, which must be inlined, as compiled for this CPU's best tier.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    dispatch!(Cpu::best(), _simd => work())
}

/// For a loop whose every turn fills whole vectors. With AVX-512 the compiler would rather give each
/// turn a lane, with gathers and scatters, which is several times slower.
#[inline(always)]
pub fn keep_turns_apart() {
    std::hint::black_box(());
}

/// `0..turns`, for a loop that must not be unrolled. The compiler would then hoist all its loads and
/// prefetches, and run out of registers.
#[inline(always)]
pub(crate) fn rolled(turns: usize) -> std::ops::Range<usize> {
    0..std::hint::black_box(turns).min(turns)
}
