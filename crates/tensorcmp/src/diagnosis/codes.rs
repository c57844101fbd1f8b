//! From values back to the bit patterns of a type.

use crate::{DType, dtype::Specials};

/// Whether a type has this value exactly.
pub(super) fn holds(dtype: DType, value: f64) -> bool {
    encode(dtype, value).is_some()
}

/// The code of a value, if the type has it exactly. For a complex type, that of one part.
pub(super) fn encode(dtype: DType, value: f64) -> Option<u64> {
    let dtype = dtype.part();
    let code = match (dtype, dtype.float_format()) {
        (DType::F64, _) => value.to_bits(),
        (DType::F32 | DType::Tf32, _) => (value as f32).to_bits().into(),
        (_, Some(format)) => {
            let sign = u64::from(value.is_sign_negative()) * (format.magnitude_mask() + 1);
            match format.specials {
                Specials::NanAtNegativeZero if value.is_nan() => format.magnitude_mask() + 1,
                Specials::NanAtNegativeZero if value == 0.0 => 0,
                _ if value.is_nan() => format.magnitude_mask(),
                _ if value.is_infinite() => sign | (format.max_code() + 1),
                _ if value.abs() > format.max() => return None,
                _ => {
                    sign | (format.ordinal(value.abs()) as u64)
                        .saturating_sub(u64::from(!format.has_zero()))
                }
            }
        }
        (_, None) => dtype.trim(value as i128 as u128) as u64,
    };
    let decoded = dtype.decode(code.into()).real();
    (decoded == value || decoded.is_nan() && value.is_nan()).then_some(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_narrow_value_encodes_to_itself() {
        for &dtype in DType::ALL.iter().filter(|dtype| dtype.bits() <= 16) {
            for code in 0..1_u64 << dtype.bits() {
                let value = dtype.decode(code.into()).real();
                let back = encode(dtype, value).map(|code| dtype.decode(code.into()).real());
                assert!(
                    back.is_some_and(|x| x == value || x.is_nan() && value.is_nan()),
                    "{dtype} {value}"
                );
            }
            assert!(!holds(dtype, 1.000_01), "{dtype}");
        }
    }
}
