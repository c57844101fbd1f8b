//! Streams, contexts and the controls.

use std::ptr::null_mut;

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as MAJOR;
use cudarc::driver::sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL as ORDINAL;
use cudarc::driver::sys::{CUresult, CUstream};

use crate::harness::{Gpu, OK, kernel};

/// Whether a reader sees what a writer has enqueued.
fn sees(writer: CUstream, reader: CUstream, with_event: bool) -> bool {
    let (address, event, mut value) = (get!(cuMemAlloc_v2(4)), get!(cuEventCreate(0)), 0_u32);
    assert_eq!(cu!(cuMemsetD32Async(address, 7, 1, writer)), OK);
    if with_event {
        assert_eq!(
            (cu!(cuEventRecord(event, writer)), cu!(cuStreamWaitEvent(reader, event, 0))),
            (OK, OK)
        );
        // Work after the event is not waited for.
        assert_eq!(cu!(cuMemsetD32Async(address, 8, 1, writer)), OK);
    }
    assert_eq!(cu!(cuMemcpyDtoHAsync_v2((&raw mut value).cast(), address, 4, reader)), OK);
    value == 7
}

#[test]
fn work_runs_only_when_something_orders_it() {
    let (free, other_free, blocking) =
        (Gpu::new(0).stream, get!(cuStreamCreate(1)), get!(cuStreamCreate(0)));
    let [null, legacy, per_thread] = [0, 1, 2].map(|handle| handle as CUstream);
    for (writer, reader) in
        [(free, free), (null, legacy), (legacy, blocking), (blocking, null), (per_thread, legacy)]
    {
        assert!(sees(writer, reader, false), "{writer:?} to {reader:?}");
    }
    for (writer, reader) in
        [(free, other_free), (free, legacy), (legacy, free), (blocking, per_thread)]
    {
        assert!(!sees(writer, reader, false), "{writer:?} to {reader:?}");
        assert!(sees(writer, reader, true), "{writer:?} to {reader:?}");
    }
}

#[test]
fn mapped_memory_is_written_when_the_stream_runs() {
    let gpu = Gpu::new(0);
    let host = get!(cuMemHostAlloc(8, 2));
    // SAFETY: the allocation is live, and holds eight aligned bytes.
    let read = || unsafe { host.cast::<u64>().read_volatile() };
    let words = [get!(cuMemHostGetDevicePointer_v2(host, 0)), 5, 0, 0];
    assert_eq!(gpu.launch(gpu.load(&kernel("mov.b64 d, a")).unwrap(), "k", (1, 1), &words), OK);
    assert_eq!(cu!(cuStreamQuery(gpu.stream)), CUresult::CUDA_ERROR_NOT_READY);
    assert_ne!(read(), 5);
    assert_eq!((cu!(cuStreamQuery(gpu.stream)), read(), cu!(cuMemFreeHost(host))), (OK, 5, OK));
}

#[test]
fn contexts_are_kept_apart() {
    let second = Gpu::new(1);
    let (module, address) = (second.load(&kernel("ret")).unwrap(), second.upload(&[0_u8]));
    let first = Gpu::new(0);
    let mut ordinal = 0;
    assert_eq!(
        (cu!(cuPointerGetAttribute((&raw mut ordinal).cast(), ORDINAL, address)), ordinal),
        (OK, 1)
    );
    assert_eq!(
        cu!(cuPointerGetAttribute((&raw mut ordinal).cast(), ORDINAL, 64)),
        CUresult::CUDA_ERROR_INVALID_VALUE
    );
    assert_eq!(cu!(cuModuleUnload(module)), CUresult::CUDA_ERROR_INVALID_HANDLE);
    assert_eq!(cu!(cuCtxPushCurrent_v2(second.context)), OK);
    assert_eq!(first.launch(module, "k", (1, 1), &[0; 4]), CUresult::CUDA_ERROR_INVALID_HANDLE);
    assert_eq!(second.launch(module, "k", (1, 65), &[0; 4]), CUresult::CUDA_ERROR_INVALID_VALUE);
    assert_eq!(
        [get!(cuCtxPopCurrent_v2()), get!(cuCtxPopCurrent_v2())],
        [second.context, first.context]
    );
    assert_eq!(cu!(cuMemAlloc_v2(&mut 0, 8)), CUresult::CUDA_ERROR_INVALID_CONTEXT);
}

#[test]
fn blocks_run_scrambled_and_the_last_reach_beyond_four_gibibytes() {
    let gpu = Gpu::new(0);
    let log_block =
        kernel("atom.add.u64 d, [a], 1; add.u64 d, d, b; mov.u32 e, %ctaid.x; st.u8 [d], e");
    let (out, order) = (gpu.upload(&[0_u64]), gpu.upload(&[0_u8; 12]));
    gpu.run(&log_block, "k", (12, 1), &[out, gpu.upload(&[0_u64]), order, 0]).unwrap();
    let mut order = gpu.download::<u8>(order, 12);
    assert!(!order.is_sorted());
    order.sort();
    assert!(order.into_iter().eq(0..12));

    let large = get!(cuMemAlloc_v2(8 << 30));
    gpu.controls.run_last_blocks(Some(2));
    let mark = kernel("mad.wide.u32 d, %ctaid.x, 8, a; st.u64 [d], %nctaid.x");
    gpu.run(&mark, "k", (1 << 30, 1), &[out, large, 0, 0]).unwrap();
    assert_eq!(gpu.download::<u64>(large + (8 << 30) - 24, 3), [0, 1 << 30, 1 << 30]);
}

#[test]
fn controls_and_counters() {
    let gpu = Gpu::new(0);
    assert_eq!(get!(cuDeviceGetAttribute(MAJOR, 0)), 99);
    gpu.controls.set_compute_capability(9, 0);
    assert_eq!(get!(cuDeviceGetAttribute(MAJOR, 0)), 9);
    let cubin = c"\x7fELF".as_ptr().cast();
    assert_eq!(
        cu!(cuModuleLoadData(&mut null_mut(), cubin)),
        CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU
    );

    gpu.controls.set_memory_limit(Some(20));
    let out = gpu.upload(&[0_u64; 2]);
    assert_eq!(cu!(cuMemAlloc_v2(&mut 0, 5)), CUresult::CUDA_ERROR_OUT_OF_MEMORY);
    gpu.run(&kernel("mov.b64 d, 3"), "k", (1, 1), &[out, 0, 0, 0]).unwrap();
    assert_eq!(gpu.download::<u64>(out, 1), [3]);
    let counters = gpu.controls.counters();
    assert_eq!(
        (counters.launches, counters.synchronisations, counters.modules_loaded, counters.steps),
        (1, 2, 1, 7)
    );
    assert_eq!(
        (counters.bytes_to_device, counters.bytes_to_host, counters.live_allocations),
        (16, 8, 1)
    );
    assert_eq!((cu!(cuMemFree_v2(out)), gpu.controls.counters().live_bytes), (OK, 0));
    assert_eq!(cu!(cuMemFree_v2(out)), CUresult::CUDA_ERROR_INVALID_VALUE);
}
