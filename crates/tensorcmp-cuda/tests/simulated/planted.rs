//! The other tests notice the classic mistakes of GPU code, when each is planted in the real thing.

use cuda_stand_in::variables;

use crate::rerun::Rerun;

/// It needs just one kernel.
const QUICK: &str = "streams::each_side_is_read_after_the_work_of_its_own_stream";

#[test]
fn contraction_into_fma() {
    Rerun::of("conformance::paddle")
        .replacing("--fmad=false", "--fmad=true")
        .assert_fails_with(&["`left == right` failed: \"paddle-", "on cuda"]);
}

#[test]
fn a_missing_barrier() {
    Rerun::of(QUICK)
        .replacing("BARRIER();\n  return result;", "return result;")
        .assert_fails_with(&["kernel scan", "race", "CUDA_ERROR_LAUNCH_FAILED"]);
}

#[test]
fn a_missing_stream_wait() {
    Rerun::of(QUICK)
        .with(&[(variables::SKIP_WAITS, "1")])
        .assert_fails_with(&["left: Ok(false)", "right: Ok(true)"]);
}

#[test]
fn a_read_out_of_bounds() {
    Rerun::of(QUICK)
        .replacing("walk->first < walk->end", "walk->first <= walk->end")
        .assert_fails_with(&["kernel scan", "out of bounds", "CUDA_ERROR_ILLEGAL_ADDRESS"]);
}
