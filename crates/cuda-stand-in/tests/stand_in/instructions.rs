//! Single instructions at their edges. The expected values follow the PTX manual.

use half::{bf16, f16};

use crate::harness::{Gpu, OK, kernel};

const ALL: u64 = u64::MAX;

fn evaluator<'a>(gpu: &'a Gpu, body: &str) -> impl Fn(u64, u64, u64) -> u64 + use<'a> {
    let (module, out) = (gpu.load(&kernel(body)).unwrap(), gpu.upload(&[0_u64]));
    move |a, b, c| {
        assert_eq!(gpu.launch(module, "k", (1, 1), &[out, a, b, c]), OK);
        gpu.download(out, 1)[0]
    }
}

/// Checks the low `bits` of each result.
fn check(bits: u32, cases: &[(&str, [u64; 3], u64)]) {
    let gpu = Gpu::new(0);
    for &(body, [a, b, c], expected) in cases {
        let actual = evaluator(&gpu, body)(a, b, c) & ALL >> (64 - bits);
        assert_eq!(actual, expected, "{body} gave {actual:#x} for {a:#x}, {b:#x}, {c:#x}");
    }
}

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

#[test]
fn integers() {
    check(
        32,
        &[
            ("shl.b32 d, a, b", [1, 64, 0], 0),
            ("shr.s32 d, a, b", [1 << 31, 200, 0], 0xffff_ffff),
            ("shr.u32 d, a, b", [ALL, 4, 0], 0x0fff_ffff),
            ("shf.l.wrap.b32 d, a, b, c", [0xa000_0000, 1, 36], 0x1a),
            ("shf.r.clamp.b32 d, a, b, c", [5, 7, 99], 7),
            ("mul.hi.s32 d, a, b", [0xffff_ffff, 2, 0], 0xffff_ffff),
            ("div.s32 d, a, b", [1 << 31, ALL, 0], 1 << 31),
            ("abs.s32 d, a", [1 << 31, 0, 0], 1 << 31),
            ("bfe.s32 d, a, b, c", [0x80, 4, 4], 0xffff_fff8),
            ("bfe.s32 d, a, b, c", [ALL, 4, 0], 0),
            ("bfe.u32 d, a, b, c", [ALL, 28, 8], 0xf),
            ("bfi.b32 d, a, b, c, 8", [0xfab, 0x1234_5678, 12], 0x123a_b678),
            ("bfind.s32 d, a", [0xffff_ff00, 0, 0], 7),
            ("bmsk.clamp.b32 d, a, b", [4, 40, 0], 0xffff_fff0),
            ("szext.wrap.s32 d, a, b", [0x1c, 4, 0], 0xffff_fffc),
            ("clz.b32 d, a", [1 << 32, 0, 0], 32),
            ("prmt.b32 d, a, b, c", [0x0302_0180, 0x0706_0504, 0x8071], 0xff80_0701),
            ("lop3.b32 d, a, b, c, 0x1a", [0xf0, 0xcc, 0xaa], 0x1a),
            ("max.s16x2 d, a, b", [0x8000_0005, 0x0001_ffff, 0], 0x0001_0005),
            ("mov.b32 d, {a, b}", [0xf_1234, 0xabcd, 0], 0xabcd_1234),
            ("mov.b32 {_, _, d, _}, a; cvt.u32.u8 d, d", [0x4433_2211, 0, 0], 0x33),
            ("add.cc.u32 a, a, b; addc.u32 d, c, 0", [0xffff_ffff, 1, 7], 8),
            ("sub.cc.u32 a, a, b; subc.cc.u32 a, 0, 0; subc.u32 d, c, 0", [0, 1, 7], 6),
            (
                "mad.lo.cc.u32 e, a, a, b; madc.hi.u32 d, a, a, c",
                [0xffff_ffff, 0xffff_ffff, 0],
                0xffff_ffff,
            ),
            ("cvt.sat.u8.s32 d, a", [ALL, 0, 0], 0),
            ("cvt.sat.s8.u32 d, a", [ALL, 0, 0], 127),
            ("set.lo.f32.u32 d, a, b", [1, ALL, 0], single(1.0)),
            (
                "setp.eq.u32 q, c, 0; setp.lt.and.s32 p|q, a, b, !q; selp.b32 d, 1, 2, q",
                [1, ALL, 1],
                1,
            ),
        ],
    );
    check(
        64,
        &[
            ("mad.wide.s32 d, a, b, c", [0xffff_fffe, 3, 1], -5_i64 as u64),
            ("mul.hi.u64 d, a, b", [ALL, ALL, 0], ALL - 1),
            ("bfe.u64 d, a, b, c", [ALL, 0, 64], ALL),
        ],
    );
}

#[test]
fn floats() {
    let (nan, near_one) = (single(f32::NAN), single(1.0 + f32::EPSILON));
    check(
        32,
        &[
            (
                "fma.rn.f32 d, a, a, c",
                [near_one, 0, single(-1.0 - 2.0 * f32::EPSILON)],
                single(f32::EPSILON * f32::EPSILON),
            ),
            (
                "mul.f32 d, a, a; add.f32 d, d, c",
                [near_one, 0, single(-1.0 - 2.0 * f32::EPSILON)],
                0,
            ),
            ("add.rz.f32 d, a, a", [single(f32::MAX), 0, 0], single(f32::MAX)),
            ("add.rp.f32 d, a, b", [single(1.0), 1, 0], near_one),
            ("sub.rm.f32 d, a, a", [single(1.0), 0, 0], single(-0.0)),
            ("min.f32 d, a, b", [0, single(-0.0), 0], single(-0.0)),
            ("max.f32 d, a, b", [single(-0.0), 0, 0], 0),
            ("max.f32 d, a, b", [nan, single(-3.0), 0], single(-3.0)),
            ("max.NaN.f32 d, a, b", [nan, 0, 0], 0x7fff_ffff),
            ("set.ne.u32.f32 d, a, b", [nan, 0, 0], 0),
            ("set.neu.u32.f32 d, a, b", [nan, 0, 0], 0xffff_ffff),
            ("testp.subnormal.f32 d, a", [1, 0, 0], 1),
            ("cvt.rzi.s32.f32 d, a", [single(-1e20), 0, 0], 1 << 31),
            ("cvt.rzi.u32.f32 d, a", [nan, 0, 0], 0),
            ("cvt.rzi.s32.f64 d, a", [f64::NAN.to_bits(), 0, 0], 1 << 31),
            ("cvt.rni.s32.f32 d, a", [single(2.5), 0, 0], 2),
            ("cvt.rz.f32.u64 d, a", [ALL, 0, 0], 0x5f7f_ffff),
            ("cvt.rz.f32.f64 d, a", [f64::MAX.to_bits(), 0, 0], single(f32::MAX)),
            ("cvt.rm.f32.f64 d, a", [(-1e-300_f64).to_bits(), 0, 0], 0x8000_0001),
            ("cvt.sat.f32.f32 d, a", [nan, 0, 0], 0),
            ("cvt.rn.f16x2.f32 d, a, b", [single(1.0), single(65520.0), 0], 0x3c00_7c00),
            ("cvt.rn.f16x2.e4m3x2 d, a", [0x7e01, 0, 0], 0x5f00_1800),
            ("cvt.rn.f16x2.e4m3x2 d, a", [0xff80, 0, 0], 0x7fff_8000),
            ("cvt.rn.f16x2.e5m2x2 d, a", [0xfc01, 0, 0], 0xfc00_0100),
            (
                "cvt.rn.satfinite.e4m3x2.f32 d, a, b",
                [single(f32::NEG_INFINITY), single(470.0), 0],
                0xfe7e,
            ),
        ],
    );
}

#[test]
fn sixteen_bit_floats_convert_as_the_half_crate_does() {
    let gpu = Gpu::new(0);
    let widen = evaluator(&gpu, "cvt.f32.f16 a, a; cvt.f32.bf16 b, b; mov.b64 d, {a, b}");
    let narrow = evaluator(&gpu, "cvt.rn.f16.f32 b, a; cvt.rn.bf16.f32 c, a; mov.b64 d, {b, c}");
    for code in (0..=u16::MAX).filter(|&code| !f16::from_bits(code).is_nan()) {
        let (value, brain) = (f16::from_bits(code).to_f32(), bf16::from_bits(code).to_f32());
        assert_eq!(widen(code.into(), code.into(), 0), single(value) | single(brain) << 32);
        let tie = value.midpoint(f16::from_bits(code ^ 1).to_f32());
        for value in [tie, tie.next_up()].into_iter().filter(|value| !value.is_nan()) {
            let expected = u64::from(f16::from_f32(value).to_bits())
                | u64::from(bf16::from_f32(value).to_bits()) << 32;
            assert_eq!(narrow(single(value), 0, 0), expected, "{value:e}");
        }
    }
}

#[test]
fn memory_and_branches() {
    let after =
        |update| format!(".shared .b8 s[8]; st.shared.u32 [s], a; {update}; ld.shared.u32 d, [s]");
    let table = "t: .branchtargets one, two; brx.idx a, t; one: mov.b32 d, 1; bra end; two: mov.b32 d, 2; end: membar.gl";
    check(
        32,
        &[
            (&after("atom.shared.inc.u32 e, [s], b"), [5, 5, 0], 0),
            (&after("atom.shared.cas.b32 e, [s], b, c"), [5, 5, 9], 9),
            (&after("atom.shared.cas.b32 e, [s], b, c"), [5, 4, 9], 5),
            (&after("red.relaxed.cta.min.s32 [s], b"), [5, ALL, 0], 0xffff_ffff),
            (
                ".local .b8 l[4]; st.local.v2.u16 [l], {a, b}; ld.local.s8 d, [l+2]",
                [1, 0x80, 0],
                0xffff_ff80,
            ),
            (table, [0, 0, 0], 1),
            (table, [1, 0, 0], 2),
            (
                "mov.b32 d, 1; { .reg .b32 d; mov.b32 d, 2; } setp.eq.u32 p, a, 0; @!p mov.b32 d, 3",
                [0, 0, 0],
                1,
            ),
        ],
    );
}
