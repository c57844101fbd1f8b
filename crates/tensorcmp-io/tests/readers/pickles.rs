//! Pickles that PyTorch would never write. The Python tests have those that it does.

use super::*;

/// A legacy file with this pickle, and one storage "0" of one f32.
fn legacy(pickle: &[u8]) -> Vec<u8> {
    let magic = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N.";
    let keys = b"(U\x010l.\x01\0\0\0\0\0\0\0\0\0\x80\x3f";
    [magic, &b"(U\x07storagectorch\nFloatStorage\nU\x010NK\x01tQq\x000"[..], pickle, b".", keys]
        .concat()
}

fn view(first: &str, shape: &str, strides: &str) -> Vec<u8> {
    let numbers = |text: &str| text.split(' ').map(|n| format!("I{n}\n")).collect::<String>();
    let (shape, strides) = (numbers(shape), numbers(strides));
    format!("ctorch._utils\n_rebuild_tensor\n(h\0I{first}\n({shape}t({strides}ttR").into()
}

#[test]
fn a_view_may_repeat_its_storage() {
    let last = |_: &str, view: &TensorView| view.get(&[999, 999]);
    let found =
        read_bytes("x.pt", &legacy(&view("0", "1000 1000", "0 0")), &Hints::default(), last);
    assert_eq!(found, Ok(vec![Some(Value::Real(1.0))]));
}

#[test]
fn numbers_are_tensors() {
    for name in ["checkpoint.pt", "legacy_checkpoint.pt"] {
        let describe = |name: &str, view: &TensorView| {
            let first = view.get(&vec![0; view.shape().len()]).unwrap();
            Some(format!(
                "{} {} {:?} {first}",
                name.strip_prefix("numbers.")?,
                view.dtype(),
                view.shape()
            ))
        };
        let found = read(&fixture(name), &Hints::default(), describe).unwrap();
        let numbers =
            ["betas f64 [2] 0.5", "epoch i64 [] 3", "grid i64 [2, 1] 1", "loss f32 [] 0.25"];
        assert_eq!(Vec::from_iter(found.into_iter().flatten()), numbers);
    }
}

#[test]
fn channels_of_no_elements_take_no_time() {
    let channels = view("0", "4000000", "0");
    let start = b"(ctorch._utils\n_rebuild_qtensor\n(h\0K\0(I4000000\nK\0t(K\0K\0t(N";
    let pickle = [start, &channels[..], b"2K\0ttR", &[b'2'; 49_999], b"l"].concat();
    let lens = read_bytes("x.pt", &legacy(&pickle), &Hints::default(), |_, view| view.len());
    assert_eq!(lens, Ok(vec![0; 50_000]));
}

#[test]
fn hostile_pickles_are_refused() {
    let faults = [
        (b"cos\nsystem\n(S'true'\ntR".to_vec(), "would call os.system"),
        (
            b"}U\x01wU\x08builtinsU\x04eval\x93)Rs".to_vec(),
            r#""w": unpickling it would call builtins.eval"#,
        ),
        (b"(ios\nsystem\n".to_vec(), "not allowed"),
        (b"]q\x01h\x01a".to_vec(), "contains itself"),
        ([&b"N"[..], &[0x85; 5000]].concat(), "levels of nesting"),
        ([&b"N"[..], &b"2\x86".repeat(60)].concat(), "values or more; the limit"),
        ([&b"K\x01"[..], &b"2\x86".repeat(60)].concat(), "values or more; the limit"),
        (b"L18446744073709551616L\n".to_vec(), "no element type holds"),
        (vec![b'I'; 5000], "in a line of its pickle; the limit is 4096"),
        (b"]U\x01wK\x01s".to_vec(), "damaged"),
        (b"}K\x01a".to_vec(), "damaged"),
        (b"]K\x01b".to_vec(), "damaged"),
        (b"Nr\xff\xff\xff\xff".to_vec(), "damaged"),
        (b"\x8e\xff\xff\xff\xff\xff\xff\xff\xff".to_vec(), "truncated"),
        (view("1", "1", "1"), "reaches outside"),
        (view("0", "2", "1"), "reaches outside"),
        (view("0", "2", "9223372036854775807"), "reaches outside"),
        (view("0", "2", "-1"), "does not describe it"),
        (view("0", "1000000 1000000", "0 0"), "elements, expanded from"),
        (view("0", &["1"; 65].join(" "), "0"), "65 dimensions"),
    ];
    for (pickle, cause) in faults {
        assert_refused("bad.pt", &legacy(&pickle), &Hints::default(), cause);
    }
}

/// An allocation that fails would abort, so this runs again in a process of its own, under a cap.
#[cfg(target_os = "linux")]
#[test]
fn a_pickle_past_a_limit_is_refused_within_512_mib() {
    const IS_CAPPED: &str = "TENSORCMP_TEST_IS_CAPPED";
    if std::env::var_os(IS_CAPPED).is_none() {
        let test = "pickles::a_pickle_past_a_limit_is_refused_within_512_mib";
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", r#"ulimit -v 524288 && exec "$0" --exact "$1""#]);
        // The test's own thread would reserve a heap that the command does not have.
        shell.env(IS_CAPPED, "1").env("MALLOC_ARENA_MAX", "1");
        let done = shell.arg(std::env::current_exe().unwrap()).arg(test).output().unwrap();
        return assert!(String::from_utf8_lossy(&done.stdout).contains("1 passed"), "{done:?}");
    }
    let memory = "in memory; the limit is 320 MiB";
    let wide = view("0", &["1"; 64].join(" "), &["0"; 64].join(" "));
    let faults = [
        (&b"N"[..], &b"2"[..], 1 << 24, "operations; the limit is 16777216"),
        (b"N", b"]Na", 1 << 23, memory),
        (&wide, b"2", 1 << 20, memory),
        (b"h\0", b"2", 1 << 20, "tensors or more; the limit is 1000000"),
    ];
    for (first, next, count, cause) in faults {
        let file = legacy(&[b"(", first, &next.repeat(count), b"l"].concat());
        assert_refused("costly.pt", &file, &Hints::default(), cause);
    }
}
