// The element types, and which of them a C++ type holds. NVRTC can compile this.
#ifndef TENSORCMP_DTYPE_HPP
#define TENSORCMP_DTYPE_HPP

#ifndef __CUDACC_RTC__
#include <complex>
#endif

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace cutlass {
struct half_t;
struct bfloat16_t;
struct tfloat32_t;
struct float_e4m3_t;
struct float_e5m2_t;
struct float_ue4m3_t;
struct float_ue8m0_t;
struct float_e3m2_t;
struct float_e2m3_t;
struct float_e2m1_t;
template <int Bits, bool Signed> struct integer_subbyte;
template <class T> class complex;
}  // namespace cutlass

namespace tensorcmp {
namespace detail {

// These two are numbered as in the kernels.
enum class Kind { real, complex, signed_integer, unsigned_integer, boolean };
enum class Specials { ieee, nan_at_top, nan_at_negative_zero, all_finite };

template <Kind OfKind, int Width, int Exponent = 0, int Mantissa = 0, int Bias = 0,
          Specials WithSpecials = Specials::ieee, bool HasSign = (Exponent > 0)>
struct Encoding {
  static constexpr Kind kind = OfKind;
  static constexpr int bits = Width, exponent_bits = Exponent, mantissa_bits = Mantissa;
  static constexpr int bias = Bias;
  static constexpr Specials specials = WithSpecials;
  static constexpr bool has_sign = HasSign;
};

template <int Bytes> struct Word;
template <> struct Word<1> { using Type = unsigned char; };
template <> struct Word<2> { using Type = unsigned short; };
template <> struct Word<4> { using Type = unsigned int; };
template <> struct Word<8> { using Type = unsigned long long; };

}  // namespace detail

namespace dtype {

#define TENSORCMP_DTYPE(Name, text, ...)                          \
  struct Name {                                                   \
    using DType = Name;                                           \
    using Encoding = detail::Encoding<detail::Kind::__VA_ARGS__>; \
    static constexpr char name[] = text;                          \
  };

// clang-format off
TENSORCMP_DTYPE(F64,           "f64",           real, 64, 11, 52, 1023)
TENSORCMP_DTYPE(F32,           "f32",           real, 32, 8, 23, 127)
TENSORCMP_DTYPE(Tf32,          "tf32",          real, 32, 8, 10, 127)
TENSORCMP_DTYPE(F16,           "f16",           real, 16, 5, 10, 15)
TENSORCMP_DTYPE(Bf16,          "bf16",          real, 16, 8, 7, 127)
TENSORCMP_DTYPE(F8E5M2,        "f8e5m2",        real, 8, 5, 2, 15)
TENSORCMP_DTYPE(F8E4M3,        "f8e4m3",        real, 8, 4, 3, 7)
TENSORCMP_DTYPE(F8E3M4,        "f8e3m4",        real, 8, 3, 4, 3)
TENSORCMP_DTYPE(F8E4M3Fn,      "f8e4m3fn",      real, 8, 4, 3, 7, detail::Specials::nan_at_top)
TENSORCMP_DTYPE(F8E4M3Fnuz,    "f8e4m3fnuz",    real, 8, 4, 3, 8, detail::Specials::nan_at_negative_zero)
TENSORCMP_DTYPE(F8E4M3B11Fnuz, "f8e4m3b11fnuz", real, 8, 4, 3, 11, detail::Specials::nan_at_negative_zero)
TENSORCMP_DTYPE(F8E5M2Fnuz,    "f8e5m2fnuz",    real, 8, 5, 2, 16, detail::Specials::nan_at_negative_zero)
TENSORCMP_DTYPE(F8E8M0,        "f8e8m0",        real, 8, 8, 0, 127, detail::Specials::nan_at_top, false)
TENSORCMP_DTYPE(F8UE4M3,       "f8ue4m3",       real, 8, 4, 3, 7, detail::Specials::nan_at_top, false)
TENSORCMP_DTYPE(F6E3M2,        "f6e3m2",        real, 6, 3, 2, 3, detail::Specials::all_finite)
TENSORCMP_DTYPE(F6E2M3,        "f6e2m3",        real, 6, 2, 3, 1, detail::Specials::all_finite)
TENSORCMP_DTYPE(F4E2M1,        "f4e2m1",        real, 4, 2, 1, 1, detail::Specials::all_finite)
TENSORCMP_DTYPE(C64,           "c64",           complex, 64, 8, 23, 127)
TENSORCMP_DTYPE(C128,          "c128",          complex, 128, 11, 52, 1023)
TENSORCMP_DTYPE(Bool,          "bool",          boolean, 8)
TENSORCMP_DTYPE(U1,            "u1",            unsigned_integer, 1)
TENSORCMP_DTYPE(I2,            "i2",            signed_integer, 2)
TENSORCMP_DTYPE(U2,            "u2",            unsigned_integer, 2)
TENSORCMP_DTYPE(I4,            "i4",            signed_integer, 4)
TENSORCMP_DTYPE(U4,            "u4",            unsigned_integer, 4)
TENSORCMP_DTYPE(I8,            "i8",            signed_integer, 8)
TENSORCMP_DTYPE(U8,            "u8",            unsigned_integer, 8)
TENSORCMP_DTYPE(I16,           "i16",           signed_integer, 16)
TENSORCMP_DTYPE(U16,           "u16",           unsigned_integer, 16)
TENSORCMP_DTYPE(I32,           "i32",           signed_integer, 32)
TENSORCMP_DTYPE(U32,           "u32",           unsigned_integer, 32)
TENSORCMP_DTYPE(I64,           "i64",           signed_integer, 64)
TENSORCMP_DTYPE(U64,           "u64",           unsigned_integer, 64)
// clang-format on

#undef TENSORCMP_DTYPE

}  // namespace dtype

namespace detail {

// These are not specialisations of Element, so that programs may have their own.
template <class T> struct CutlassElement;
template <> struct CutlassElement<cutlass::half_t> : dtype::F16 {};
template <> struct CutlassElement<cutlass::bfloat16_t> : dtype::Bf16 {};
template <> struct CutlassElement<cutlass::tfloat32_t> : dtype::Tf32 {};
template <> struct CutlassElement<cutlass::float_e4m3_t> : dtype::F8E4M3Fn {};
template <> struct CutlassElement<cutlass::float_e5m2_t> : dtype::F8E5M2 {};
template <> struct CutlassElement<cutlass::float_ue4m3_t> : dtype::F8UE4M3 {};
template <> struct CutlassElement<cutlass::float_ue8m0_t> : dtype::F8E8M0 {};
template <> struct CutlassElement<cutlass::float_e3m2_t> : dtype::F6E3M2 {};
template <> struct CutlassElement<cutlass::float_e2m3_t> : dtype::F6E2M3 {};
template <> struct CutlassElement<cutlass::float_e2m1_t> : dtype::F4E2M1 {};
template <> struct CutlassElement<cutlass::integer_subbyte<4, true>> : dtype::I4 {};
template <> struct CutlassElement<cutlass::integer_subbyte<4, false>> : dtype::U4 {};
template <> struct CutlassElement<cutlass::integer_subbyte<2, true>> : dtype::I2 {};
template <> struct CutlassElement<cutlass::integer_subbyte<2, false>> : dtype::U2 {};
template <> struct CutlassElement<cutlass::integer_subbyte<1, false>> : dtype::U1 {};
template <> struct CutlassElement<cutlass::complex<float>> : dtype::C64 {};
template <> struct CutlassElement<cutlass::complex<double>> : dtype::C128 {};

}  // namespace detail

// The element type that T holds. Name that of a type of your own like this:
//
//   template <> struct tensorcmp::Element<Eigen::half> : tensorcmp::dtype::F16 {};
template <class T> struct Element : detail::CutlassElement<T> {};

// An element by its bit pattern, for a type that C++ lacks: Bits<dtype::Bf16>{0x3f80} is 1.
template <class DType> struct Bits {
  typename detail::Word<(DType::Encoding::bits + 7) / 8>::Type code;
};

template <class DType> struct Element<Bits<DType>> : DType {};
template <> struct Element<double> : dtype::F64 {};
template <> struct Element<float> : dtype::F32 {};
template <> struct Element<bool> : dtype::Bool {};
template <> struct Element<signed char> : dtype::I8 {};
template <> struct Element<unsigned char> : dtype::U8 {};
template <> struct Element<short> : dtype::I16 {};
template <> struct Element<unsigned short> : dtype::U16 {};
template <> struct Element<int> : dtype::I32 {};
template <> struct Element<unsigned> : dtype::U32 {};
template <> struct Element<long> : dtype::I64 {};
template <> struct Element<unsigned long> : dtype::U64 {};
template <> struct Element<long long> : dtype::I64 {};
template <> struct Element<unsigned long long> : dtype::U64 {};
template <> struct Element<__half> : dtype::F16 {};
template <> struct Element<__nv_bfloat16> : dtype::Bf16 {};
template <> struct Element<__nv_fp8_e4m3> : dtype::F8E4M3Fn {};
template <> struct Element<__nv_fp8_e5m2> : dtype::F8E5M2 {};
#ifndef __CUDACC_RTC__
template <> struct Element<std::complex<float>> : dtype::C64 {};
template <> struct Element<std::complex<double>> : dtype::C128 {};
#endif

namespace detail {

template <class T> struct Checked : Element<T> {
  static_assert(sizeof(T) == (Element<T>::Encoding::bits + 7) / 8,
                "tensorcmp::Element names an element type of another size");
};

}  // namespace detail
}  // namespace tensorcmp

#endif
