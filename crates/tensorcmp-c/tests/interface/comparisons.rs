//! What the functions answer, for tensors on the host.

use std::{
    ffi::{CStr, CString, c_void},
    ptr::{null, null_mut},
    sync::Mutex,
};

use tensorcmp_c::*;

use crate::{caller::*, cases::Case};

#[test]
fn the_recorded_verdicts_of_upstream() {
    for case in ["cutlass", "migraphx", "onednn", "paddle", "xla"].into_iter().flat_map(Case::all) {
        let (sides, shape) = ([&case.actual, &case.expected], [case.actual.len() as i64]);
        let names = sides.map(|side| CString::new(side.dtype.name()).unwrap());
        let [actual, expected] = [0, 1].map(|k| Tensor {
            dtype: names[k].as_ptr(),
            bytes: sides[k].bytes.len(),
            ..tensor(sides[k].bytes.as_ptr(), c"", &shape)
        });
        let criterion = CString::new(case.criterion).unwrap();
        let passed = unsafe { tensorcmp_allclose(&actual, &expected, criterion.as_ptr(), null()) };
        let recorded = case.record["passed"] == true || case.record["state"] == "mistrusted";
        assert_eq!((passed, tensorcmp_last_error()), (recorded, 0), "{}", case.record["id"]);
    }
}

#[test]
fn every_way_to_describe_a_tensor() {
    let (right, wrong) = ([1.0, 2.0, 3.0, 4.0, 6.0, 0.5], [1.0, 2.0, 3.0, 4.0, 6.0, 1.0]);
    let shape = &[2, 3];
    let columns = [1.0, 4.0, 2.0, 6.0, 3.0, 0.5];
    let reversed = [0.5_f32, 6.0, 4.0, 3.0, 2.0, 1.0];
    let blocked = [1.0, 2.0, 3.0, f32::NAN, 4.0, 6.0, 0.5, f32::NAN];
    let askew: Vec<u8> =
        [0].into_iter().chain(right.iter().flat_map(|x: &f32| x.to_le_bytes())).collect();
    let (codes, nibbles) = ([2_u8, 4, 5, 6, 7, 1], [0x42_u8, 0x65, 0x17]);
    let (by_column, backwards) = ([1, 2], [-3, -1]);
    let offset = DlTensor {
        byte_offset: 20,
        strides: backwards.as_ptr(),
        ..DlTensor::floats(reversed.as_ptr(), shape)
    };
    let f4 =
        DlTensor { code_and_bits: [17, 4], ..DlTensor::floats(nibbles.as_ptr().cast(), shape) };
    let vectors = DlTensor { lanes: 3, ..DlTensor::floats(right.as_ptr(), &[2, 1]) };
    for actual in [
        Tensor { strides: by_column.as_ptr(), bytes: 24, ..floats(&columns, shape) },
        Tensor {
            strides: backwards.as_ptr(),
            ..tensor(reversed.as_ptr().wrapping_add(5), c"float32", shape)
        },
        Tensor { layout: c"aB4b".as_ptr(), bytes: 32, ..floats(&blocked, shape) },
        tensor(askew[1..].as_ptr(), c"f32", shape),
        Tensor { bytes: 6, ..tensor(codes.as_ptr(), c"f4e2m1", shape) },
        Tensor { packed: 1, bytes: 3, ..tensor(nibbles.as_ptr(), c"f4e2m1", shape) },
        offset.tensor(),
        f4.tensor(),
        vectors.tensor(),
    ] {
        assert!(passes(&actual, &floats(&right, shape), c"exact"));
        assert!(!passes(&actual, &floats(&wrong, shape), c"exact"));
    }
}

#[test]
fn scalars_empty_tensors_and_shapes_that_differ() {
    let scalar = |x: &f32| Tensor { shape: null(), bytes: 4, ..tensor(x, c"f32", &[]) };
    assert!(passes(&scalar(&1.0), &scalar(&1.0), c"exact"));
    assert!(!passes(&scalar(&1.0), &scalar(&2.0), c"exact"));
    assert!(!passes(&scalar(&1.0), &floats(&[1.0], &[1]), c"exact"));
    let empty = tensor(null::<f32>(), c"f32", &[3, 0]);
    assert!(passes(&empty, &empty, c"exact"));
    assert!(!run(&empty, &empty, None, &Options { strict: 1, ..options() }).passed);
}

#[test]
fn every_criterion_must_hold() {
    let (actual, expected) = (floats(&[1.0, 2.1], &[2]), floats(&[1.0, 2.0], &[2]));
    assert!(passes(&actual, &expected, c"xla; allclose:atol=0.2"));
    assert!(!passes(&actual, &expected, c"xla;exact"));
    assert!(!passes(&actual, &expected, c"exact;xla"));
    assert_eq!(
        run(&actual, &expected, None, null()).json["tensors"][0]["criteria"][0]["name"],
        "auto"
    );
}

#[test]
fn a_baseline() {
    let (expected, trusted) = (floats(&[1.0, 2.0], &[2]), floats(&[1.01, 1.99], &[2]));
    let options = Options { baseline: &trusted, threads: 1, ..options() };
    assert!(run(&floats(&[0.99, 2.02], &[2]), &expected, None, &options).passed);
    assert_eq!(run(&floats(&[1.05, 2.0], &[2]), &expected, None, &options).json["verdict"], "fail");
}

#[test]
fn a_report_has_its_name_and_can_be_read_by_pointer() {
    let (actual, expected) = (floats(&[1.0, 0.5, 3.0], &[3]), floats(&[1.0, 0.0, 3.0], &[3]));
    let options = Options { name: c"dst\x1b".as_ptr(), ..options() };
    let Outcome { text, json, .. } = run(&actual, &expected, Some(c"exact"), &options);
    assert!(text.starts_with("FAIL dst\\u{1b}  f32 [3]"), "{text}");
    assert_eq!(json["tensors"][0]["name"], "dst\x1b");

    let mut report = null_mut();
    assert!(!unsafe { tensorcmp_compare(&actual, &expected, null(), null(), &mut report) });
    let number = |pointer: &CStr| {
        let mut number = 0.0;
        let found = unsafe { tensorcmp_report_number(report, pointer.as_ptr(), &mut number) };
        assert_eq!(found, !number.is_nan());
        found.then_some(number)
    };
    assert_eq!(number(c"/tensors/0/worst/0/index/0"), Some(1.0));
    assert_eq!(number(c"/tensors/0/metrics/max_abs_error"), Some(0.5));
    assert_eq!(number(c"/tensors/0/metrics/max_rel_error"), Some(f64::INFINITY));
    assert_eq!(number(c"/tensors/0/criteria/0/passed"), Some(0.0));
    assert_eq!([c"/verdict", c"/first_divergence", c"/tensors/1"].map(number), [None; 3]);
    let [verdict, dtype, schema] = [c"/verdict", c"/tensors/0/actual_dtype", c"/schema"]
        .map(|pointer| unsafe { tensorcmp_report_string(report, pointer.as_ptr()) });
    assert_eq!([verdict, dtype].map(string), ["fail", "f32"]);
    assert!(schema.is_null() && tensorcmp_last_error() == TENSORCMP_ERROR_NONE);
    unsafe { tensorcmp_report_free(report) };
}

#[test]
fn onednn_asks_the_callers_check() {
    type Seen = Mutex<Vec<(String, i64, [f32; 6])>>;
    unsafe extern "C" fn small(element: *const OnednnElement, seen: *mut c_void) -> bool {
        let OnednnElement { struct_size, dtype, index, raw, exp, got, diff, rel, threshold } =
            unsafe { *element };
        let figures = [raw, exp, got, diff, rel, threshold];
        unsafe { &*seen.cast::<Seen>() }.lock().unwrap().push((string(dtype), index, figures));
        // An error in here must not become that of the outer comparison.
        let nested = unsafe { tensorcmp_allclose(null(), null(), null(), null()) };
        !nested && struct_size == size_of::<OnednnElement>() && diff <= 2.0
    }
    let seen = Seen::default();
    let check_context = (&raw const seen).cast_mut().cast();
    let options = Options { check: Some(small), check_context, ..options() };
    let expected = floats(&[1.0, 8.25], &[2]);
    let passes = |actual: &[i8; 2]| {
        let actual = tensor(actual.as_ptr(), c"i8", &[2]);
        run(&actual, &expected, Some(c"onednn:threshold=0.125"), &options).passed
    };
    assert!(passes(&[1, 10]));
    assert_eq!(seen.lock().unwrap()[0], ("i8".into(), 1, [8.25, 8.0, 10.0, 2.0, 0.25, 0.125]));
    assert!(!passes(&[1, 11]));
}

#[test]
fn extreme_values() {
    let (nan, inf) = (f32::NAN, f32::INFINITY);
    let pairs = [(nan, -nan), (inf, inf), (inf, -inf), (nan, inf), (1.0, 1.0)];
    let verdicts = pairs.map(|(a, b)| tensorcmp_compare_extreme_values(a, b));
    assert_eq!(verdicts, [true, true, false, false, false]);
}
