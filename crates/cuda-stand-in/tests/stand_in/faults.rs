//! Each mistake in a kernel is caught, and explained.

use cuda_stand_in::POISON;
use cudarc::driver::sys::CUresult;

use crate::harness::{Gpu, OK, kernel};

/// Runs two threads, with `a` pointing at 21 bytes and `b` holding the thread's index.
fn run(body: &str) -> Result<u64, String> {
    let gpu = Gpu::new(0);
    let (out, ptx) =
        (gpu.upload(&[0_u64]), kernel(&format!("mov.u32 b, %tid.x; setp.eq.u32 p, b, 0; {body}")));
    gpu.run(&ptx, "k", (1, 2), &[out, gpu.upload(&[0_u8; 21]), 0, 0])
        .map(|()| gpu.download(out, 1)[0])
}

fn assert_faults(cases: &[(&str, &str)]) {
    for (body, expected) in cases {
        let fault = run(body).expect_err(body);
        assert!(fault.contains(expected), "{body}: {fault}");
    }
}

#[test]
fn what_is_not_known_does_not_load() {
    assert_faults(&[
        ("ret; div.approx.f32 d, a, b", "unknown instruction `div.approx.f32`"),
        ("ret; add.ftz.f32 d, a, b", "unknown instruction `add.ftz.f32`"),
        ("ret; setp.lt.ftz.f32 p, a, b", "unknown instruction `setp.lt.ftz.f32`"),
        ("ret; cvt.ftz.f64.f32 d, a", "unknown instruction `cvt.ftz.f64.f32`"),
        ("ret; ld.global.mmio.u32 d, [a]", "unknown instruction `ld.global.mmio.u32`"),
        ("ret; add.s32 d, a", "unknown operands"),
        ("ret; mov.u32 d, %laneid", "unknown name `%laneid`"),
        ("ret; bra nowhere", "`nowhere` is not defined"),
        (".tex .u32 t", "unknown directive `.tex`"),
        ("ret; } .func f() { call f; ret", "recursion"),
    ]);
}

#[test]
fn bad_accesses_fault() {
    assert_eq!(run("ld.global.u8 d, [a+20]"), Ok(0));
    assert_faults(&[
        (
            "ld.global.u8 d, [a+21]",
            "kernel k, block 0, thread 1, PTX line 7, `ld.global.u8 d, [a+21]`: 0x1",
        ),
        ("ld.global.u16 d, [a+20]", "out of bounds: 2 bytes at offset 20 in 21 bytes"),
        ("st.u8 [a+-1], b", "out of bounds"),
        ("ld.u8 d, [0]", "out of bounds"),
        ("ld.global.v2.u32 {d, e}, [a+4]", "misaligned for 8 bytes"),
        ("atom.global.add.u32 d, [a+2], 1", "misaligned for 4 bytes"),
        (".shared .b8 s[3]; .shared .b8 t[9]; ld.shared.u32 d, [s]", "out of bounds"),
        (".shared .b8 s[4]; ld.global.u32 d, [s]", "out of bounds of the Global space"),
        (".local .b8 l[4]; .local .b8 m[4]; st.local.u32 [l+4], b", "out of bounds"),
        ("ld.param.u8 d, [out+8]", "out of bounds"),
        ("st.u8 [in], b", "read-only"),
        ("trap", "a trap"),
    ]);
}

#[test]
fn races_and_divergent_barriers_fault() {
    assert_eq!(
        run(
            ".shared .u32 s; @p st.shared.u32 [s], 0; bar.sync 0; red.add.u32 [s], 2; bar.sync 0; ld.u32 d, [s]"
        ),
        Ok(4)
    );
    assert_faults(&[
        (".shared .u32 s; @p st.shared.u32 [s], 7; ld.shared.u8 d, [s+3]", "race"),
        (".shared .u32 s; @!p st.shared.u32 [s], 7; ld.shared.u8 d, [s+3]", "race"),
        (".shared .u32 s; st.shared.u32 [s], b", "race"),
        (".shared .u32 s; @p st.shared.u32 [s], 0; red.shared.add.u32 [s], 1", "race"),
        ("@p bar.sync 0", "divergent barrier: 1 threads are here, 0 at another, 1 exited"),
        (
            "@p bar.sync 0; @!p bar.sync 0",
            "divergent barrier: 1 threads are here, 1 at another, 0 exited",
        ),
        ("bar.sync 0; @p bar.sync 0", "divergent barrier"),
    ]);
}

#[test]
fn fresh_memory_is_poisoned() {
    let poison = u64::from_ne_bytes([POISON; 8]);
    assert_eq!(run(".local .u64 l; ld.local.u64 d, [l]; st.local.u64 [l], 0"), Ok(poison));
    for _ in 0..2 {
        assert_eq!(
            run(".shared .u64 s; ld.shared.u64 d, [s]; bar.sync 0; @p st.shared.u64 [s], 0"),
            Ok(poison)
        );
    }
    assert_eq!(Gpu::new(0).download::<u64>(get!(cuMemAlloc_v2(8)), 1), [poison]);
}

#[test]
fn memory_that_is_freed_foreign_or_not_yet_allocated_faults() {
    let foreign = Gpu::new(1).upload(&[0_u64]);
    let gpu = Gpu::new(0);
    let freed = gpu.upload(&[0_u64]);
    assert_eq!(cu!(cuMemFreeAsync(freed, gpu.stream)), OK);
    let other_stream = get!(cuStreamCreate(1));
    let early = get!(cuMemAllocAsync(8, other_stream));
    for (address, expected) in
        [(freed, "was freed"), (foreign, "another device"), (early, "before its stream")]
    {
        let fault = gpu.run(&kernel("mov.b64 d, 0"), "k", (1, 1), &[address, 0, 0, 0]).unwrap_err();
        assert!(fault.contains(expected), "{fault}");
    }
}

#[test]
fn a_fault_sticks_to_its_own_host_thread_until_it_is_taken() {
    let gpu = Gpu::new(0);
    assert_eq!(gpu.launch(gpu.load(&kernel("trap")).unwrap(), "k", (1, 1), &[0; 4]), OK);
    for _ in 0..2 {
        assert_eq!(cu!(cuStreamSynchronize(gpu.stream)), CUresult::CUDA_ERROR_LAUNCH_FAILED);
    }
    assert_eq!(std::thread::spawn(|| run("mov.b64 d, 1")).join().unwrap(), Ok(1));
    assert!(gpu.controls.take_fault().is_some());
    assert_eq!((cu!(cuStreamSynchronize(gpu.stream)), gpu.controls.take_fault()), (OK, None));
}
