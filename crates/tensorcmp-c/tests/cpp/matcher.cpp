// The gMock matcher, and which views compile.
#include <gtest/gtest-spi.h>

#include <array>
#include <tensorcmp/gmock.hpp>

using tensorcmp::IsClose;
using tensorcmp::TensorView;
using Floats = std::vector<float>;

namespace {

const Floats values = {1, 2, 3, 4}, others = {1, 2, 3, 5};

struct Span {
  float* data() const;
  std::size_t size() const;
};

template <class T> constexpr bool is_viewed = std::is_constructible_v<TensorView, T>;
using Shape = std::array<int, 1>;

static_assert(is_viewed<Floats&> && is_viewed<const Floats&> && is_viewed<Span>);
static_assert(!is_viewed<Floats> && !is_viewed<const Floats> && !is_viewed<std::array<float, 2>>);
static_assert(std::is_constructible_v<TensorView, Floats&, Shape>);
static_assert(!std::is_constructible_v<TensorView, Floats, Shape>);
static_assert(!std::is_constructible_v<TensorView, Floats, const char*, Shape>);
static_assert(!std::is_assignable_v<decltype(tensorcmp::Options::atol)&, Floats>);

}  // namespace

TEST(Temporaries, CanBeComparedAtOnce) {
  EXPECT_TRUE(tensorcmp::allclose(Floats(values), values));
  EXPECT_FALSE(tensorcmp::compare({Floats(others), {2, 2}}, {Floats(values), "f32", {2, 2}}));
  TENSORCMP_EXPECT_CLOSE(Floats(values), Floats(values));
}

TEST(Matcher, Judges) {
  EXPECT_THAT(Floats(values), IsClose(values));
  EXPECT_THAT(others, testing::Not(IsClose(values)));
  EXPECT_THAT(TensorView(others, {2, 2}), IsClose({values, {2, 2}}, "allclose:atol=1"));
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(others, IsClose(values, "exact")), "1 of 4 elements");
}

TEST(Matcher, TakesTheArgumentOfACall) {
  testing::MockFunction<void(const Floats&)> upload;
  EXPECT_CALL(upload, Call(IsClose(values))).Times(2);
  EXPECT_CALL(upload, Call(IsClose(others)));
  for (const Floats& argument : {values, others, values}) upload.Call(argument);
}

TEST(Matcher, TakesNoErrorForADifference) {
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(values, testing::Not(IsClose(values, "exat"))), "exat");
}
