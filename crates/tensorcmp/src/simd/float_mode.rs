//! Subnormals must be kept, whatever the caller has done to the floating-point mode.
//!
//! Frameworks and test harnesses often turn on flush-to-zero. Under it 1e-40 would equal 0, and a
//! wrong answer would pass.
#![expect(unsafe_code)]

/// Runs `work` in IEEE's default mode. Threads that start meanwhile inherit it.
pub(crate) fn in_default_mode<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(u64);

    impl Drop for Restore {
        fn drop(&mut self) {
            control::set(self.0);
        }
    }

    /// A call keeps the compiler from moving arithmetic across the change of mode.
    #[inline(never)]
    fn call<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    let callers = control::get();
    let _restore = (callers & control::NON_DEFAULT != 0).then(|| {
        control::set(callers & !control::NON_DEFAULT);
        Restore(callers)
    });
    call(work)
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    /// Flush-to-zero, the rounding direction, and denormals-are-zero.
    pub(super) const NON_DEFAULT: u64 = 0xe040;

    pub(super) fn get() -> u64 {
        let mut mode = 0_u32;
        // SAFETY: it writes four bytes to a local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode.into()
    }

    pub(super) fn set(mode: u64) {
        // SAFETY: the mode is either the default that Rust assumes, or the caller's own again.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(mode as u32), options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    /// Flush-to-zero for f32 and for f16, and the rounding direction.
    pub(super) const NON_DEFAULT: u64 = 0x01c8_0000;

    pub(super) fn get() -> u64 {
        let mode;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    pub(super) fn set(mode: u64) {
        // SAFETY: the mode is either the default that Rust assumes, or the caller's own again.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack, preserves_flags)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub(super) const NON_DEFAULT: u64 = 0;

    pub(super) fn get() -> u64 {
        0
    }

    pub(super) fn set(_: u64) {}
}
