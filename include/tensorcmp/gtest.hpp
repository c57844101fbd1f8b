// GoogleTest assertions that print tensorcmp's report. They take the arguments of
// tensorcmp::compare, and fail if the tensors differ or cannot be compared. A pass that proves
// little prints its warning, and records it as a property of the test.
//
//   TENSORCMP_EXPECT_CLOSE(actual, expected);
//   TENSORCMP_ASSERT_CLOSE(actual, expected, "ulp:max=2") << "seed " << seed;
//   TENSORCMP_EXPECT_CLOSE(actual, expected, {}, options);  // With a mask, say.
#ifndef TENSORCMP_GTEST_HPP
#define TENSORCMP_GTEST_HPP

#include <gtest/gtest.h>

#include <iostream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "../tensorcmp.hpp"

#define TENSORCMP_EXPECT_CLOSE(...)                                                   \
  EXPECT_PRED_FORMAT1(::tensorcmp::detail::Explain(#__VA_ARGS__, __FILE__, __LINE__), \
                      ::tensorcmp::detail::verify(__VA_ARGS__))

#define TENSORCMP_ASSERT_CLOSE(...)                                                   \
  ASSERT_PRED_FORMAT1(::tensorcmp::detail::Explain(#__VA_ARGS__, __FILE__, __LINE__), \
                      ::tensorcmp::detail::verify(__VA_ARGS__))

namespace tensorcmp::detail {

struct Outcome {
  // The report's text, unless the tensors agree.
  std::optional<std::string> failure;
  // Whether that is because they could not be compared.
  bool is_error = false;
  // The messages, by their codes.
  std::map<std::string, std::string> warnings;
};

// A pass with no warning costs only the verdict.
inline Outcome verify(const TensorArgument& actual, const TensorArgument& expected,
                      const std::string& criteria = {}, const Options& options = {}) {
  Outcome outcome;
  OwnedReport report;
  if (!Call(actual, expected, criteria, options).run(tensorcmp_verify, &report.handle)) {
    outcome.is_error = tensorcmp_last_error() != TENSORCMP_ERROR_NONE;
    outcome.failure = tensorcmp_report_text(report.handle);
    return outcome;
  }
  for (int k = 0; report.handle != nullptr; k++) {
    const std::string warning = "/tensors/0/warnings/" + std::to_string(k);
    const char* code = tensorcmp_report_string(report.handle, (warning + "/code").c_str());
    if (code == nullptr) break;
    outcome.warnings[code] = tensorcmp_report_string(report.handle, (warning + "/message").c_str());
  }
  return outcome;
}

// Whether the running test has yet to give this warning, so that a loop gives it once.
inline bool is_new(const std::string& warning) {
  static std::mutex mutex;
  static std::set<std::pair<const ::testing::TestInfo*, std::string>> given;
  std::lock_guard<std::mutex> lock(mutex);
  return given.emplace(::testing::UnitTest::GetInstance()->current_test_info(), warning).second;
}

class Explain {
 public:
  Explain(const char* arguments, const char* file, int line)
      : arguments_(arguments), file_(file), line_(line) {}

  ::testing::AssertionResult operator()(const char*, const Outcome& outcome) const {
    warn_of(outcome);
    if (!outcome.failure) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "Not close: " << arguments_ << "\n" << *outcome.failure;
  }

  void warn_of(const Outcome& outcome) const {
    for (const auto& [code, message] : outcome.warnings) warn(code, message);
  }

 private:
  // GoogleTest prints nothing for a success, whatever its message.
  void warn(const std::string& code, const std::string& message) const {
    const std::string line = std::to_string(line_), place = file_ + (":" + line);
    ::testing::Test::RecordProperty("tensorcmp_warning_" + line + "_" + code,
                                    place + ": " + message);
    if (!is_new(place + code)) return;
    std::cout << place + ": Warning\nClose, but that proves little: " + arguments_ + "\n  " + code +
                     ": " + message + "\n"
              << std::flush;
  }

  const char *arguments_, *file_;
  int line_;
};

}  // namespace tensorcmp::detail

#endif
