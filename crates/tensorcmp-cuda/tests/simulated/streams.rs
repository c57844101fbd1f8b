//! Ordering after the caller's work, the caller's context, and the form that only enqueues.

use tensorcmp::{Comparison, DType, ErrorCode};

use crate::{
    harness::{Caller, has_current_context, stand_in},
    support::{Tensor, normals, under},
};

fn values() -> Tensor {
    Tensor::from_values(DType::F32, normals(100, 1))
}

#[test]
fn each_side_is_read_after_the_work_of_its_own_stream() {
    let (first, second, tensor) = (Caller::new(), Caller::new(), values());
    let (a, e) = (first.upload(&tensor.bytes), second.upload(&tensor.bytes));
    let answer = first.allocate(1);
    let (actual, expected) = (a.view(&tensor), e.view(&tensor));
    assert_eq!(under("exact").allclose(&actual, &expected), Ok(true));
    // Read too early, the old bytes would pass.
    e.write(0, &[0; 4]);
    assert_eq!(under("exact").allclose(&actual, &expected), Ok(false));
    e.write(0, &tensor.bytes[..4]);
    answer.receive_verdict([&actual, &expected], "exact").unwrap();
    assert_eq!(answer.first_byte(), 1);
    assert!(!has_current_context());
}

#[test]
fn tensors_on_two_devices_meet_on_the_host() {
    let (first, second, tensor) = (Caller::on(0), Caller::on(1), values());
    let (a, e) = (first.upload(&tensor.bytes), second.upload(&tensor.bytes));
    let (actual, expected) = (a.view(&tensor), e.view(&tensor));
    for (sides, place) in [([&actual, &expected], "cpu"), ([&expected, &expected], "cuda:1")] {
        let report = under("exact").compare(sides[0], sides[1]).unwrap();
        assert!(report.passed());
        assert_eq!(report.tensors[0].device, Some(place));
        assert_eq!(report.to_string().contains(" on cuda:1"), place != "cpu");
    }
}

#[test]
fn a_large_tensor_comes_to_the_host_in_bounded_pieces() {
    let caller = Caller::new();
    let tensor = Tensor::from_values(DType::F64, normals(600_000, 2));
    let buffer = caller.upload(&tensor.bytes);
    let before = stand_in().counters();
    assert_eq!(under("exact").allclose(&tensor, buffer.view(&tensor)), Ok(true));
    let after = stand_in().counters();
    let moved = after.bytes_to_host - before.bytes_to_host;
    assert_eq!(moved, tensor.bytes.len() as u64);
    assert_eq!(after.synchronisations - before.synchronisations, moved.div_ceil(1 << 20));
}

#[test]
fn paddles_form_never_waits() {
    let (caller, tensor) = (Caller::new(), values());
    let (a, e) = (caller.upload(&tensor.bytes), caller.upload(&tensor.bytes));
    let answers = [(); 3].map(|()| caller.upload(&[9]));
    let sides = [&a.view(&tensor), &e.view(&tensor)];
    let empty = a.builder(DType::F32, &[0]).build().unwrap();

    let before = stand_in().counters();
    answers[0].receive_verdict(sides, "paddle:rtol=1e-3").unwrap();
    a.write(4 * 99, &7_f32.to_le_bytes());
    answers[1].receive_verdict(sides, "paddle:rtol=1e-3").unwrap();
    answers[2].receive_verdict([&empty, &empty], "paddle").unwrap();
    let after = stand_in().counters();
    assert_eq!((after.synchronisations, after.steps), (before.synchronisations, before.steps));
    assert_eq!(answers.each_ref().map(|answer| answer.first_byte()), [1, 0, 1]);
}

#[test]
fn paddles_form_refuses_what_needs_the_host() {
    let (caller, tensor) = (Caller::new(), values());
    let (buffer, answer) = (caller.upload(&tensor.bytes), caller.upload(&[9]));
    let view = buffer.view(&tensor);
    let refusal = |sides, criterion| answer.receive_verdict(sides, criterion).unwrap_err().code();
    for criterion in
        ["auto", "baseline", "metric:min_cosine=0.9", "migraphx:allclose=true", "onednn:norm=true"]
    {
        assert_eq!(refusal([&view, &view], criterion), ErrorCode::InvalidCriterion);
    }
    let shorter = buffer.builder(DType::F32, &[99]).build().unwrap();
    assert_eq!(refusal([&view, &shorter], "paddle"), ErrorCode::ShapeMismatch);
    let on_host = tensorcmp::AsTensor::as_tensor(&tensor).unwrap();
    assert_eq!(refusal([&view, &on_host], "paddle"), ErrorCode::Usage);
    assert_eq!(answer.first_byte(), 0, "what was there before would read as a pass");
}

#[test]
fn a_comparison_can_be_interrupted() {
    let (caller, tensor) = (Caller::new(), values());
    let buffer = caller.upload(&tensor.bytes);
    let stopped =
        Comparison::new().stop_if(|| true).compare(buffer.view(&tensor), buffer.view(&tensor));
    assert_eq!(stopped.unwrap_err().code(), ErrorCode::Interrupted);
}
