// GoogleTest assertions that print tensorcmp's report. They take the arguments of
// tensorcmp::compare, and fail if the tensors differ or cannot be compared.
//
//   TENSORCMP_EXPECT_CLOSE(actual, expected);
//   TENSORCMP_ASSERT_CLOSE(actual, expected, "ulp:max=2") << "seed " << seed;
#ifndef TENSORCMP_GTEST_HPP
#define TENSORCMP_GTEST_HPP

#include <gtest/gtest.h>

#include <string>

#include "../tensorcmp.hpp"

#define TENSORCMP_EXPECT_CLOSE(...)                               \
  EXPECT_PRED_FORMAT1(::tensorcmp::detail::Explain{#__VA_ARGS__}, \
                      ::tensorcmp::detail::objection(__VA_ARGS__))

#define TENSORCMP_ASSERT_CLOSE(...)                               \
  ASSERT_PRED_FORMAT1(::tensorcmp::detail::Explain{#__VA_ARGS__}, \
                      ::tensorcmp::detail::objection(__VA_ARGS__))

namespace tensorcmp::detail {

// The report's text, unless the tensors agree. A pass costs only the verdict.
inline std::optional<std::string> objection(const TensorView& actual, const TensorView& expected,
                                            const std::string& criteria = {},
                                            const Options& options = {}) {
  Call call(actual, expected, criteria, options);
  if (call.run(tensorcmp_allclose)) return std::nullopt;
  if (tensorcmp_last_error() != TENSORCMP_ERROR_NONE) {
    return std::string("ERROR ") + tensorcmp_last_error_message();
  }
  OwnedReport report;
  call.run(tensorcmp_compare, &report.handle);
  return tensorcmp_report_text(report.handle);
}

struct Explain {
  const char* arguments;

  ::testing::AssertionResult operator()(const char*,
                                        const std::optional<std::string>& objection) const {
    if (!objection) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "Not close: " << arguments << "\n" << *objection;
  }
};

}  // namespace tensorcmp::detail

#endif
