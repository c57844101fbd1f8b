// A gMock matcher that explains itself with tensorcmp's report.
//
//   EXPECT_THAT(actual, tensorcmp::IsClose(expected));
//   EXPECT_CALL(device, upload(tensorcmp::IsClose(expected, "ulp:max=2")));
//
// A comparison that cannot be made fails the test, even under Not().
#ifndef TENSORCMP_GMOCK_HPP
#define TENSORCMP_GMOCK_HPP

#include <gmock/gmock.h>

#include <ostream>
#include <string>
#include <utility>

#include "gtest.hpp"

namespace tensorcmp {
namespace detail {

struct CloseMatcher {
  using is_gtest_matcher = void;

  template <class Actual>
  bool MatchAndExplain(const Actual& actual, ::testing::MatchResultListener* listener) const {
    const Outcome outcome = verify(actual, expected, criteria, options);
    if (outcome.is_error) ADD_FAILURE_AT(file, line) << *outcome.failure;
    Explain("IsClose", file, line).warn_of(outcome);
    if (outcome.failure) *listener << "\n" << *outcome.failure;
    return !outcome.failure;
  }

  void DescribeTo(std::ostream* out) const { *out << "is " << description(); }
  void DescribeNegationTo(std::ostream* out) const { *out << "is not " << description(); }

  std::string description() const {
    return "close to the expected tensor" + (criteria.empty() ? "" : " under " + criteria);
  }

  TensorView expected;
  std::string criteria;
  Options options;
  const char* file;
  int line;
};

}  // namespace detail

// The matcher borrows the elements of `expected`, and may be kept, so they cannot be a temporary.
inline detail::CloseMatcher IsClose(const TensorView& expected, std::string criteria = {},
                                    Options options = {}, const char* file = __builtin_FILE(),
                                    int line = __builtin_LINE()) {
  return {expected, std::move(criteria), std::move(options), file, line};
}

}  // namespace tensorcmp

#endif
