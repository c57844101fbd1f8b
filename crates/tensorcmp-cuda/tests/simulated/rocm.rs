//! The host code for HIP, on the stand-in's shim.
#![expect(unsafe_code)]

use std::{env, ptr};

use cuda_stand_in::variables;
use tensorcmp::{DType, ErrorCode, TensorView};
use tensorcmp_cuda::Stream;

use crate::{
    conformance,
    harness::{Caller, assert_same_summary, stand_in, tensor},
    rerun::Rerun,
    support::{normals, under},
};

/// `test` in a process of its own, whose HIP and hiprtc are the stand-in.
fn on_the_shim(test: &str) -> Rerun {
    let path = cuda_stand_in::library_path().into_os_string().into_string().unwrap();
    Rerun::of(&format!("rocm::{test}"))
        .with(&[("TENSORCMP_HIP", &path), ("TENSORCMP_HIPRTC", &path)])
        .with_real_nvrtc()
}

#[test]
fn the_conformance_vectors_pass() {
    if on_the_shim("the_conformance_vectors_pass").runs_here() {
        let caller = Caller::on_hip(0);
        for file in ["cutlass", "migraphx", "numpy", "onednn", "paddle", "torch", "xla"] {
            conformance::check_with_general_kernels(&caller, file, "rocm:0");
        }
    }
}

#[test]
fn streams_are_ordered_and_the_answer_can_stay_on_the_device() {
    if !on_the_shim("streams_are_ordered_and_the_answer_can_stay_on_the_device").runs_here() {
        return;
    }
    let (first, second) = (Caller::on_hip(1), Caller::on_hip(1));
    let ones = tensor(DType::F32, &[1.0; 40]);
    let (a, e, answer) =
        (first.upload(&ones.bytes), second.upload(&ones.bytes), first.upload(&[7]));
    let report = under("xla").compare(a.view(&ones), e.view(&ones)).unwrap();
    assert_eq!((report.passed(), report.tensors[0].device), (true, Some("rocm:1")));
    e.write(4, &2_f32.to_le_bytes());
    let waits = stand_in().counters().synchronisations;
    answer.receive_verdict([&a.view(&ones), &e.view(&ones)], "paddle").unwrap();
    assert_eq!(stand_in().counters().synchronisations, waits);
    assert_eq!(answer.first_byte(), 0);

    // SAFETY: the mistake is caught before anything is read.
    let stray = unsafe { first.stream.tensor(ones.bytes.as_ptr() as u64, DType::F32, &[40]) };
    let error = under("xla").allclose(stray.build().unwrap(), e.view(&ones)).unwrap_err();
    assert!(
        error.to_string().contains("is not HIP memory, but the stream is on rocm:1"),
        "{error}"
    );
}

/// Whatever is wrong with the kernels, the answers are the CPU's, and none is launched for them.
fn check_on_the_host() {
    let caller = Caller::on_hip(0);
    let launches = stand_in().counters().launches;
    let mut random = fastrand::Rng::with_seed(1);
    for (dtype, layout) in [(DType::F32, "ab"), (DType::C128, "ba"), (DType::F6E3M2, "aB4b")] {
        let bytes = |()| Vec::from_iter((0..40 * 6 * dtype.bits()).map(|_| random.u8(..)));
        let stored = [(); 2].map(bytes);
        let buffers = stored.each_ref().map(|side| caller.upload(side));
        let [a, e] = buffers.each_ref().map(|side| side.builder(dtype, &[40, 48]));
        let [a, e] = [a, e].map(|side| side.packed(true).layout(layout).build().unwrap());
        let [host_a, host_e] = stored.each_ref().map(|side| {
            let builder = TensorView::builder(side, dtype, &[40, 48]);
            builder.packed(true).layout(layout).build().unwrap()
        });
        let report = under("auto").compare(a, e).unwrap();
        assert_eq!(report.tensors[0].device, Some("cpu"));
        assert_same_summary(&report, &under("auto").compare(host_a, host_e).unwrap(), layout);
    }
    let values = tensor(DType::F32, &normals(100, 1));
    let (a, answer) = (caller.upload(&values.bytes), caller.upload(&[7]));
    for (other, agree) in [(values.bytes.clone(), 1), (vec![0; 400], 0)] {
        let e = caller.upload(&other);
        answer.receive_verdict([&a.view(&values), &e.view(&values)], "paddle").unwrap();
        assert_eq!(answer.first_byte(), agree);
    }
    assert_eq!(stand_in().counters().launches, launches);
}

#[test]
fn a_device_that_gets_known_answers_wrong_is_not_used() {
    let test = "a_device_that_gets_known_answers_wrong_is_not_used";
    let faults = [("--fmad=false", "--fmad=true"), ("x + y;\n}\n\n// Over", "x;\n}\n\n// Over")];
    let warning = "warning: rocm:0 is compared on the CPU: its kernels disagree";
    if faults.iter().any(|(old, new)| on_the_shim(test).replacing(old, new).says_here(warning)) {
        check_on_the_host();
    }
}

#[test]
fn without_hiprtc_the_cpu_compares() {
    let rerun = on_the_shim("without_hiprtc_the_cpu_compares");
    if rerun.with(&[("TENSORCMP_HIPRTC", "/nowhere")]).says_here("hiprtc was not found") {
        check_on_the_host();
    }
}

fn borrowing_error() -> String {
    // SAFETY: the default stream lives for good.
    let error = unsafe { Stream::borrow_hip(0, ptr::null_mut()) }.unwrap_err();
    assert_eq!(error.code(), ErrorCode::Device);
    error.to_string()
}

#[test]
fn no_run_time() {
    if Rerun::of("rocm::no_run_time").with(&[("TENSORCMP_HIP", "/nowhere")]).runs_here() {
        assert!(borrowing_error().starts_with("no HIP run-time was found"));
    }
}

#[test]
#[ignore = "scripts/check-kernels runs it, with ROCm's libraries"]
fn the_real_run_time_says_that_there_is_no_card() {
    let rerun = Rerun::of("rocm::the_real_run_time_says_that_there_is_no_card");
    if rerun.with(&[("HIP_VISIBLE_DEVICES", "-1")]).runs_here() {
        assert!(borrowing_error().contains("hipErrorNoDevice; no such AMD GPU is visible"));
    }
}

/// The shim is the run-time, and refuses the machine code that it is then given.
#[test]
#[ignore = "scripts/check-kernels runs it, with ROCm's libraries"]
fn the_real_compiler_takes_what_the_host_code_gives_it() {
    let hiprtc = env::var("ROCM_PATH").unwrap() + "/lib/libhiprtc.so";
    let is_here = ["gfx90a:sramecc+:xnack-", "gfx942", "gfx1100"].into_iter().any(|gpu| {
        on_the_shim("the_real_compiler_takes_what_the_host_code_gives_it")
            .with(&[("TENSORCMP_HIPRTC", &hiprtc), (variables::AMD_GPU, gpu)])
            .says_here("HIP could not load a kernel: CUDA_ERROR_NO_BINARY_FOR_GPU")
    });
    if is_here {
        check_on_the_host();
    }
}
