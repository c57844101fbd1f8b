//! Element types: one table, from which names, sizes and decoding all follow.

mod float;
mod value;

use std::{fmt, str::FromStr};

pub(crate) use float::{FloatFormat, Specials, exponent_of, pow2};
pub use value::Value;
pub(crate) use value::hypot;

use crate::{Error, ErrorCode};
use Kind::{Bool, Complex, Float, Signed, Unsigned};
use Specials::{AllFinite, Ieee, NanAtNegativeZero, NanAtTop};

/// How the bits of an element are read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Float(FloatFormat),
    Complex(DType),
    Signed,
    Unsigned,
    Bool,
}

macro_rules! element_types {
    ($($variant:ident $name:literal $bits:literal $kind:expr, $($alias:literal)*;)*) => {
        /// The type of a tensor's elements.
        ///
        /// It parses from its own name and from its NumPy, ml_dtypes and torch names.
        ///
        /// ```
        /// # use tensorcmp::DType;
        /// assert_eq!("torch.float8_e4m3fn".parse(), Ok(DType::F8E4M3Fn));
        /// assert_eq!(DType::F8E4M3Fn.to_string(), "f8e4m3fn");
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`", $(", also `", $alias, "`",)*)] $variant,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name used in reports.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The bits that one element takes when packed.
            #[inline]
            pub const fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)* }
            }

            #[inline]
 pub(crate) const fn kind(self) -> Kind {
                match self { $(Self::$variant => const { $kind },)* }
            }

            const fn aliases(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$($alias),*],)* }
            }
        }
    };
}

impl FloatFormat {
    pub(crate) const F64: Self = Self::of(DType::F64);
    pub(crate) const F32: Self = Self::of(DType::F32);
    pub(crate) const F16: Self = Self::of(DType::F16);
    pub(crate) const BF16: Self = Self::of(DType::Bf16);

    const fn of(dtype: DType) -> Self {
        dtype.float_format().expect("these four are floats")
    }
}

const fn float(exponent_bits: u32, mantissa_bits: u32, bias: i32, specials: Specials) -> Kind {
    Float(FloatFormat { signed: true, exponent_bits, mantissa_bits, bias, specials })
}

const fn unsigned_float(exponent_bits: u32, mantissa_bits: u32, bias: i32) -> Kind {
    Float(FloatFormat { signed: false, exponent_bits, mantissa_bits, bias, specials: NanAtTop })
}

element_types! {
    F64           "f64"            64 float(11, 52, 1023, Ieee),          "float64" "double";
    F32           "f32"            32 float(8, 23, 127, Ieee),            "float32" "single";
    Tf32          "tf32"           32 float(8, 10, 127, Ieee),            "tfloat32";
    F16           "f16"            16 float(5, 10, 15, Ieee),             "float16" "half";
    Bf16          "bf16"           16 float(8, 7, 127, Ieee),             "bfloat16";
    F8E5M2        "f8e5m2"          8 float(5, 2, 15, Ieee),              "float8_e5m2";
    F8E4M3        "f8e4m3"          8 float(4, 3, 7, Ieee),               "float8_e4m3";
    F8E3M4        "f8e3m4"          8 float(3, 4, 3, Ieee),               "float8_e3m4";
    F8E4M3Fn      "f8e4m3fn"        8 float(4, 3, 7, NanAtTop),           "float8_e4m3fn";
    F8E4M3Fnuz    "f8e4m3fnuz"      8 float(4, 3, 8, NanAtNegativeZero),  "float8_e4m3fnuz";
    F8E4M3B11Fnuz "f8e4m3b11fnuz"   8 float(4, 3, 11, NanAtNegativeZero), "float8_e4m3b11fnuz";
    F8E5M2Fnuz    "f8e5m2fnuz"      8 float(5, 2, 16, NanAtNegativeZero), "float8_e5m2fnuz";
    F8E8M0        "f8e8m0"          8 unsigned_float(8, 0, 127),          "float8_e8m0fnu";
    F8UE4M3       "f8ue4m3"         8 unsigned_float(4, 3, 7),            ;
    F6E3M2        "f6e3m2"          6 float(3, 2, 3, AllFinite),          "float6_e3m2fn";
    F6E2M3        "f6e2m3"          6 float(2, 3, 1, AllFinite),          "float6_e2m3fn";
    F4E2M1        "f4e2m1"          4 float(2, 1, 1, AllFinite),          "float4_e2m1fn" "float4_e2m1fn_x2";
    C64           "c64"            64 Complex(DType::F32),                "complex64";
    C128          "c128"          128 Complex(DType::F64),                "complex128" "cdouble";
    Bool          "bool"            8 Bool,                               "bool_" "i1";
    U1            "u1"              1 Unsigned,                           "uint1";
    I2            "i2"              2 Signed,                             "int2";
    U2            "u2"              2 Unsigned,                           "uint2";
    I4            "i4"              4 Signed,                             "int4";
    U4            "u4"              4 Unsigned,                           "uint4";
    I8            "i8"              8 Signed,                             "int8";
    U8            "u8"              8 Unsigned,                           "uint8";
    I16           "i16"            16 Signed,                             "int16" "short";
    U16           "u16"            16 Unsigned,                           "uint16";
    I32           "i32"            32 Signed,                             "int32";
    U32           "u32"            32 Unsigned,                           "uint32";
    I64           "i64"            64 Signed,                             "int64" "long";
    U64           "u64"            64 Unsigned,                           "uint64";
}

impl DType {
    /// The bytes that one element takes when not packed.
    #[inline]
    pub const fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// Integers and bool.
    pub(crate) fn is_integer(self) -> bool {
        matches!(self.kind(), Signed | Unsigned | Bool)
    }

    /// Whether the code of all zero bits is the number zero.
    pub(crate) fn has_zero(self) -> bool {
        self.float_format().is_none_or(FloatFormat::has_zero)
    }

    pub(crate) fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// The type of each part of a complex type; any other type itself.
    pub(crate) const fn part(self) -> Self {
        if let Complex(part) = self.kind() { part } else { self }
    }

    /// The format of a float, or of each part of a complex number.
    #[inline]
    pub(crate) const fn float_format(self) -> Option<FloatFormat> {
        if let Float(format) = self.part().kind() { Some(format) } else { None }
    }

    /// Whether an f32 holds every value of this type exactly.
    pub(crate) fn fits_f32(self) -> bool {
        self.bits() <= 16 || matches!(self, Self::F32 | Self::Tf32)
    }

    /// The bits of `code` that belong to the element: a sub-byte type leaves the rest unused.
    pub(crate) fn trim(self, code: u128) -> u128 {
        code & (u128::MAX >> (128 - self.bits()))
    }

    /// The value of a bit pattern. This is the definition that the vector decoders are held to.
    #[inline]
    pub(crate) fn decode(self, code: u128) -> Value {
        let single = |code: u128| f64::from(f32::from_bits(code as u32));
        let double = |code: u128| f64::from_bits(code as u64);
        let unused = 128 - self.bits();
        match (self, self.kind()) {
            (Self::F64, _) => Value::Real(double(code)),
            (Self::F32, _) => Value::Real(single(code)),
            (Self::Tf32, _) => Value::Real(single(code & !0x1fff)),
            (Self::Bf16, _) => Value::Real(single(code << 16)),
            (Self::C64, _) => Value::Complex(single(code), single(code >> 32)),
            (_, Complex(_)) => Value::Complex(double(code), double(code >> 64)),
            (_, Float(format)) => Value::Real(format.decode(code as u64)),
            (_, Signed) => Value::Int((code << unused) as i128 >> unused),
            (_, Unsigned) => Value::Int(self.trim(code) as i128),
            (_, Bool) => Value::Int(i128::from(code as u8 != 0)),
        }
    }

    /// How many steps of this type lie between `actual` and `expected` rounded into it.
    ///
    /// Both must be finite. The answer is infinite when `expected` overflows the type.
    pub(crate) fn steps(self, actual: Value, expected: Value) -> Value {
        if actual.is_complex() || expected.is_complex() {
            let [re, im] = [0, 1].map(|k| self.steps(actual.parts()[k], expected.parts()[k]));
            return re.larger(im);
        }
        let Some(format) = self.float_format() else {
            let nearest = match expected {
                Value::Real(x) if x.abs() < pow2(100) => Value::Int(x.round_ties_even() as i128),
                other => other,
            };
            return actual.distance(nearest);
        };
        let nearest = expected.rounded_to(format);
        if nearest.is_infinite() {
            return Value::Real(f64::INFINITY);
        }
        Value::Int((format.ordinal(actual.real()) - format.ordinal(nearest)).abs())
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl serde::Serialize for DType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> serde::Deserialize<'de> for DType {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let modules = ["torch.", "numpy.", "np.", "ml_dtypes.", "jnp."];
        let name = modules.iter().find_map(|module| text.strip_prefix(module)).unwrap_or(text);
        let is_vague = matches!(name, "float" | "cfloat" | "complex" | "int" | "f2" | "f4" | "f8" | "c8")
            // NumPy's codes count bytes.
            || name.starts_with(['<', '>', '|', '=']);
        let name = match text {
            "torch.float" => "f32",
            "torch.cfloat" => "c64",
            "torch.int" => "i32",
            // The nearest name would be a wrong guess for many.
            _ if is_vague => {
                let message = format!(
                    "element type {name:?} means different things to different libraries; \
                     give one with its bits, such as f32, f64, i32, c64 or f8e4m3fn"
                );
                return Err(Error::new(ErrorCode::UnknownDtype, message));
            }
            _ => name,
        };
        let own_names = Self::ALL.iter().map(|&dtype| (dtype.name(), dtype));
        let aliases = Self::ALL.iter().flat_map(|&t| t.aliases().iter().map(move |&a| (a, t)));
        let names = own_names.chain(aliases);
        match names.clone().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, dtype)) => Ok(dtype),
            None => Err(Error::unknown(
                ErrorCode::UnknownDtype,
                "element type",
                name,
                names.map(|(known, _)| known),
            )),
        }
    }
}
