// CUTLASS's own tensors and element types, with no glue.
#include <cutlass/complex.h>
#include <cutlass/layout/matrix.h>
#include <cutlass/layout/tensor.h>
#include <cutlass/util/host_tensor.h>

#include <tensorcmp/gtest.hpp>

using cutlass::HostTensor;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

// A program may still name a type that the header knows.
template <> struct tensorcmp::Element<cutlass::float_e5m2_t> : tensorcmp::dtype::F8E5M2 {};

static_assert(!std::is_constructible_v<tensorcmp::TensorView, HostTensor<float, RowMajor>>);

namespace {

// Each element goes in by CUTLASS's own indexing, so a view must find it where that put it.
template <class T, class Layout> void check(const char* dtype, const Layout& layout, int most) {
  HostTensor<T, Layout> tensor({4, 8}, layout, false);
  std::vector<double> values;
  for (int k = 0; k < 4 * 8; k++) {
    const int value = (k * k + k / 8) % (most + 1);
    tensor.at({k / 8, k % 8}) = static_cast<T>(value);
    values.push_back(value);
  }
  const tensorcmp::Report report = tensorcmp::compare(tensor, {values, {4, 8}}, "exact");
  EXPECT_TRUE(report.passed()) << report;
  EXPECT_EQ(report.string("/tensors/0/actual_dtype"), dtype);
}

template <class T> void check(const char* dtype, int most = 4) {
  check<T>(dtype, RowMajor(16), most);
  check<T>(dtype, ColumnMajor(4), most);
}

}  // namespace

TEST(Cutlass, ElementTypesAreKnown) {
  check<float>("f32");
  check<cutlass::half_t>("f16");
  check<cutlass::bfloat16_t>("bf16");
  check<cutlass::tfloat32_t>("tf32");
  check<cutlass::float_e4m3_t>("f8e4m3fn");
  check<cutlass::float_e5m2_t>("f8e5m2");
  check<cutlass::float_ue4m3_t>("f8ue4m3");
  check<cutlass::float_e3m2_t>("f6e3m2");
  check<cutlass::float_e2m3_t>("f6e2m3");
  check<cutlass::float_e2m1_t>("f4e2m1");
  check<cutlass::int4b_t>("i4");
  check<cutlass::uint2b_t>("u2", 3);
  check<cutlass::uint1b_t>("u1", 1);
}

TEST(Cutlass, ScalesAndComplexNumbersAreKnown) {
  const std::vector<cutlass::float_ue8m0_t> scales = {cutlass::float_ue8m0_t(0.25f)};
  TENSORCMP_EXPECT_CLOSE(scales, std::vector<float>{0.25f}, "exact");
  const std::vector<cutlass::complex<float>> numbers = {{1, 2}};
  TENSORCMP_EXPECT_CLOSE(numbers, (std::vector<std::complex<double>>{{1, 2}}), "exact");
}

TEST(Cutlass, AViewKeepsItsStrides) {
  HostTensor<float, cutlass::layout::TensorNHWC> a({2, 3, 4, 5}, false), e({2, 3, 4, 5}, false);
  a.at({1, 2, 0, 3}) = 1;
  const auto corner = [](auto& x) { return x.host_view().subview({1, 2, 2, 2}, {1, 1, 0, 2}); };
  const tensorcmp::Report report = tensorcmp::compare(corner(a), corner(e));
  EXPECT_EQ(report.number("/tensors/0/elements"), 8);
  EXPECT_EQ(report.number("/tensors/0/worst/0/index/1"), 1);
}

TEST(Cutlass, ALayoutThatHasNoStridesIsRefused) {
  const HostTensor<float, cutlass::layout::ColumnMajorInterleaved<4>> tensor({4, 8}, false);
  EXPECT_THROW(tensorcmp::TensorView{tensor}, tensorcmp::Error);
}
