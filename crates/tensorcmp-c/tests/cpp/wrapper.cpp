// tensorcmp.hpp and its assertions. Released programs are written like this, so add to it, but
// never change a line of it to suit a header.
#include <dlpack/dlpack.h>
#include <gtest/gtest-spi.h>

#include <array>
#include <atomic>
#include <limits>
#include <tensorcmp/gtest.hpp>
// The two families of headers must get along.
#include <tensorcmp/rules.hpp>

using tensorcmp::allclose;
using tensorcmp::compare;
using tensorcmp::TensorView;

namespace {

const std::vector<float> values = {1, 2, 3, 4, 5, 6}, others = {1, 2, 3, 4, 5, 7};

template <class Work> void expect_error(int code, const std::string& part, Work work) {
  try {
    static_cast<void>(work());
    ADD_FAILURE() << "no error with " << part;
  } catch (const tensorcmp::Error& error) {
    EXPECT_EQ(error.code(), code);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, part, error.what());
  }
}

template <class T> std::string dtype_of() {
  const std::array<T, 1> one = {};
  return compare(one, one).string("/tensors/0/actual_dtype").value();
}

template <class... Ts> std::string dtypes_of() { return (... + (dtype_of<Ts>() + " ")); }

}  // namespace

TEST(View, HasTheTypeOfItsElements) {
  using namespace std;
  EXPECT_EQ((dtypes_of<bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t>()),
            "bool i8 u8 i16 u16 i32 u32 ");
  EXPECT_EQ((dtypes_of<long, unsigned long, long long, unsigned long long>()), "i64 u64 i64 u64 ");
  EXPECT_EQ((dtypes_of<float, double, complex<float>, complex<double>>()), "f32 f64 c64 c128 ");
  EXPECT_EQ(dtype_of<tensorcmp::Bits<tensorcmp::dtype::F4E2M1>>(), "f4e2m1");
}

TEST(View, DescribesMemoryInEveryWay) {
  const double plain[] = {1, 2, 3, 4, 5, 6}, reversed[] = {6, 5, 4, 3, 2, 1};
  const std::vector<int> columns = {1, 4, 2, 5, 3, 6};
  const unsigned char nibbles[] = {0x21, 0x43, 0x65};
  std::int64_t shape[] = {2, 3};
  const DLTensor exported = {
      const_cast<float*>(values.data()), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
  for (const TensorView& view : {
           TensorView(plain, {2, 3}),
           TensorView(values.data(), {std::size_t{2}, 3}),
           TensorView(values.data(), "float32", shape).bytes(24),
           TensorView(columns, std::vector<std::size_t>{2, 3}).strides({1, 2}),
           TensorView(columns, {2, 3}).layout("ba"),
           TensorView(reversed + 5, {2, 3}).strides({-3, -1}),
           TensorView(nibbles, "u4", {2, 3}).packed(),
           TensorView::from_dlpack(exported),
       }) {
    EXPECT_TRUE(allclose(view, {values, {2, 3}}, "exact"));
    EXPECT_FALSE(allclose(view, {others, {2, 3}}, "exact"));
  }
  const TensorView scalar = TensorView(&values[1], {}).bytes(4);
  EXPECT_TRUE(allclose(scalar, TensorView(plain + 1, {}).bytes(8), "exact"));
  EXPECT_FALSE(allclose(scalar, TensorView(&plain[0], {}).bytes(8), "exact"));
  EXPECT_TRUE(allclose(std::vector<int>{}, std::vector<int>{}));
}

TEST(View, MustFitItsContainer) {
  std::vector<float> emptied = values;
  emptied.clear();
  const int layout = TENSORCMP_ERROR_INVALID_LAYOUT;
  expect_error(layout, "takes 16 bytes", [] { return allclose({values, {4}}, {others, {4}}); });
  expect_error(layout, "takes 4 bytes", [] { return allclose({values, {}}, {others, {}}); });
  static const float four[] = {1, 2, 3, 4};
  expect_error(layout, "takes 8 bytes", [] { return allclose({four, "bf16", {4}}, four); });
  expect_error(layout, "takes 8 bytes", [] { return allclose({values, "f32", {2}}, four); });
  static const unsigned char bytes[] = {0x71, 0x52, 0x33, 0x14};
  expect_error(layout, "packed or not", [] { return allclose({bytes, "i4", {4}}, four); });
  expect_error(layout, "takes 2 bytes",
               [] { return allclose(TensorView(bytes, "i4", {4}).packed(), four); });
  expect_error(layout, "rank is 0", [] { return allclose({&values[0], {}}, {&others[0], {}}); });
  expect_error(layout, "one stride", [] { return TensorView(values, {2, 3}).strides({1}); });
  expect_error(TENSORCMP_ERROR_USAGE, "NULL", [&] { return compare({emptied, {6}}, values); });
}

TEST(Criterion, KeepsEveryDigit) {
  EXPECT_EQ(tensorcmp::criterion("ulp", {{"max", 3}, {"equal_nan", true}}),
            "ulp:max=3,equal_nan=true");
  EXPECT_EQ(tensorcmp::criterion("ulp", {{"max", std::uint8_t{57}}}), "ulp:max=57");
  EXPECT_EQ(tensorcmp::criterion("cutlass", {{"epsilon", std::complex<float>(0.5, 0.25)}}),
            "cutlass:epsilon=0.5+0.25j");
  const double atol = 1e-30 / 3;
  const auto report = compare(values, values, tensorcmp::criterion("allclose", {{"atol", atol}}));
  EXPECT_EQ(report.number("/tensors/0/criteria/0/params/atol"), atol);
}

TEST(Report, HasTextAndJson) {
  tensorcmp::Options options;
  options.name = "logits";
  options.threads = 1;
  tensorcmp::Report report = compare(values, values);
  EXPECT_TRUE(report && report.passed());
  report = compare(others, values, "exact", options);
  EXPECT_FALSE(report || report.passed());
  EXPECT_EQ(report.text().rfind("FAIL logits", 0), 0u);
  EXPECT_EQ(testing::PrintToString(report), report.text());
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "\"verdict\":\"fail\"", report.json());
  EXPECT_EQ(report.number("/tensors/0/mismatches"), 1);
  EXPECT_EQ(report.number("/nothing"), std::nullopt);
  EXPECT_EQ(report.string("/nothing"), std::nullopt);
  expect_error(TENSORCMP_ERROR_USAGE, "starts with '/'", [&] { return report.number("schema"); });
}

TEST(Options, ReachTheLibrary) {
  tensorcmp::Options trusting, strict;
  trusting.baseline = others;
  EXPECT_TRUE(allclose(others, values, {}, trusting));
  EXPECT_FALSE(allclose(others, values));
  strict.strict = true;
  EXPECT_TRUE(allclose(values, values));
  EXPECT_FALSE(allclose(values, values, {}, strict));
}

TEST(View, MayBeCodesWithScales) {
  const std::vector<std::int8_t> codes = {3, 5, 7, 5, 6, 7}, one = {1};
  const std::vector<float> scales = {0.25f, 0.5f};
  const TensorView view = TensorView(codes, {2, 3}).scales(scales, {1, 3}).zero_points(one);
  EXPECT_TRUE(allclose(view.global_scale(2), {values, {2, 3}}, "exact"));
  EXPECT_FALSE(allclose(view, {values, {2, 3}}));
  expect_error(TENSORCMP_ERROR_INVALID_LAYOUT, "128x4",
               [&] { return allclose(view.swizzled(), view); });
}

TEST(Options, HoldScores) {
  const std::vector<int> first = {0}, second = {1};
  const std::vector<float> tied = {2, 2, 1};
  tensorcmp::Options options;
  options.scores = tied;
  EXPECT_TRUE(allclose(first, second, {}, options));
  EXPECT_FALSE(allclose(first, second));
}

TEST(Options, HoldAMaskTolerancesAndAnUpdate) {
  const bool first_row[] = {true, false};
  const std::vector<float> tolerances = {0, 0, 2};
  const TensorView actual(others, {2, 3}), expected(values, {2, 3});
  tensorcmp::Options masked, graded, update;
  masked.where = first_row;
  TENSORCMP_EXPECT_CLOSE(actual, expected, {}, masked);
  EXPECT_EQ(compare(actual, expected, {}, masked).compared(), 3u);
  EXPECT_EQ(compare(actual, values).compared(), std::nullopt);
  expect_error(TENSORCMP_ERROR_SHAPE_MISMATCH, "[2]",
               [&] { return allclose(others, values, {}, masked); });

  graded.atol = tolerances;
  EXPECT_EQ(compare(actual, expected, {}, graded).margin(), 0.5);
  EXPECT_EQ(compare(actual, expected, {}, graded).margin(1), std::nullopt);

  const std::vector<float> before = {1.00001f, 2.00002f}, unchanged = before, after = {1, 2};
  update.before = before;
  EXPECT_TRUE(allclose(unchanged, after));
  EXPECT_NONFATAL_FAILURE(TENSORCMP_EXPECT_CLOSE(unchanged, after, {}, update), "FAIL");
}

TEST(Options, SetThePrecisionAndTheShareThatMayFail) {
  const std::vector<float> rounded = {1.0005f, 2.001f}, exact = {1, 2};
  tensorcmp::Options coarse, lenient;
  coarse.precision = "tf32";
  EXPECT_FALSE(allclose(rounded, exact));
  EXPECT_TRUE(allclose(rounded, exact, {}, coarse));
  lenient.allow = 0.2;
  EXPECT_TRUE(allclose(others, values, "exact", lenient));
}

TEST(Check, MayAcceptAndMayThrowOnAnyThread) {
  const std::vector<float> ones(1 << 20, 1), twos(1 << 20, 2);
  std::atomic<bool> throws = false;
  tensorcmp::Options options;
  options.threads = 2;
  options.check = [&](const tensorcmp::OnednnElement& element) {
    if (throws && element.index == 700000) throw std::range_error("planted");
    return element.diff == 1;
  };
  EXPECT_TRUE(allclose(ones, twos, "onednn", options));
  throws = true;
  EXPECT_THROW(static_cast<void>(allclose(ones, twos, "onednn", options)), std::range_error);
  EXPECT_THROW(static_cast<void>(compare(ones, twos, "onednn", options)), std::range_error);
}

TEST(Errors, AreThrown) {
  const int code = TENSORCMP_ERROR_INVALID_CRITERION;
  expect_error(code, "did you mean", [] { return allclose(values, values, "xal"); });
  expect_error(code, "did you mean", [] { return compare(values, values, "xal"); });
  bool answer = false;
  EXPECT_THROW(tensorcmp::enqueue_allclose(values, values, "paddle", &answer), tensorcmp::Error);
}

TEST(ExtremeValues, MustMatch) {
  const float infinity = std::numeric_limits<float>::infinity();
  EXPECT_TRUE(tensorcmp::compare_extreme_values(infinity, infinity));
  EXPECT_FALSE(tensorcmp::compare_extreme_values(infinity, -infinity));
}

TEST(Assertion, PrintsTheReport) {
  int evaluations = 0;
  TENSORCMP_EXPECT_CLOSE((evaluations++, values), values);
  TENSORCMP_ASSERT_CLOSE({others, {2, 3}}, {values, {2, 3}}, "allclose:atol=1");
  EXPECT_EQ(evaluations, 1);
  EXPECT_NONFATAL_FAILURE(TENSORCMP_EXPECT_CLOSE(others, values),
                          "Not close: others, values\nFAIL");
  EXPECT_NONFATAL_FAILURE(TENSORCMP_EXPECT_CLOSE(others, values) << "seed 7", "seed 7");
  EXPECT_FATAL_FAILURE(TENSORCMP_ASSERT_CLOSE(others, values, "exact"), "1 of 6 elements");
}

TEST(Assertion, GivesEachWarningOnceAndPasses) {
  const std::vector<float> zeros(6), also_zeros(6);
  testing::internal::CaptureStdout();
  TENSORCMP_EXPECT_CLOSE(others, values, "allclose:rtol=0.2");
  const std::string line = std::to_string(__LINE__ + 2);
  for (int k = 0; k < 3; k++) {
    TENSORCMP_ASSERT_CLOSE(zeros, also_zeros);
  }
  const std::string message =
      "both tensors are all zero, which they also are if neither was written";
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            __FILE__ ":" + line + ": Warning\nClose, but that proves little: zeros, also_zeros\n" +
                "  all_zero: " + message + "\n");
  const auto& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
  ASSERT_EQ(result.test_property_count(), 1);
  EXPECT_EQ(result.GetTestProperty(0).key(), "tensorcmp_warning_" + line + "_all_zero");
  EXPECT_EQ(result.GetTestProperty(0).value(), __FILE__ ":" + line + ": " + message);

  tensorcmp::Options strict;
  strict.strict = true;
  EXPECT_NONFATAL_FAILURE(TENSORCMP_EXPECT_CLOSE(zeros, also_zeros, {}, strict), "all_zero");
}

TEST(Assertion, FailsOnAnError) {
  EXPECT_NONFATAL_FAILURE(TENSORCMP_EXPECT_CLOSE(values, values, "xal"), "ERROR unknown criterion");
}
