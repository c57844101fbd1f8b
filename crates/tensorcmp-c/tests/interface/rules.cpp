// Applies tensorcmp/rules.hpp for rules.rs, which defines EVERY_DTYPE.
//
// Each line of input is a criterion, two types, and each side's bytes in hex. Each line of output
// has a digit for each element's verdict, or is "unsupported".
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>
#include <tensorcmp/rules.hpp>

using namespace tensorcmp;
using namespace tensorcmp::rules;

static std::string criterion, actual_name, expected_name, actual_bytes, expected_bytes;

// The text of a parameter's value, if it is given.
static const char* given(const std::string& key) {
  for (const char* before : {":", ","}) {
    std::size_t at = criterion.find(before + key + "=");
    if (at != std::string::npos) return &criterion[at + key.size() + 2];
  }
  return nullptr;
}

static void set(double& to, const char* key) { to = given(key) ? std::atof(given(key)) : to; }
static void set(bool& to, const char* key) { to = given(key) ? *given(key) == 't' : to; }
static void set(unsigned long long& to, const char* key) {
  to = given(key) ? std::strtoull(given(key), nullptr, 10) : to;
}
#define SET(key) set(rule.key, #key)

template <class T> static T complex_parameter(const char* key) {
  char* rest;
  using Part = typename T::value_type;
  Part re = static_cast<Part>(std::strtod(given(key), &rest));
  return {re, static_cast<Part>(std::atof(rest))};
}

template <class DType> struct Holder { using Type = Bits<DType>; };
template <> struct Holder<dtype::C64> { using Type = std::complex<float>; };
template <> struct Holder<dtype::C128> { using Type = std::complex<double>; };

// The same at any type, so that only the call of the rule is compiled for each.
using Judge = bool (*)(const void* rule, const char* actual, const char* expected);

[[gnu::noinline]] static void print(Judge judge, const void* rule, size_t a_size, size_t e_size) {
  for (size_t k = 0; k < actual_bytes.size() / a_size; k++) {
    std::cout << judge(rule, &actual_bytes[k * a_size], &expected_bytes[k * e_size]);
  }
}

template <class A, class E, bool IsSupported, class Rule> static void apply(const Rule& rule) {
  if constexpr (IsSupported) {
    Judge judge = [](const void* erased, const char* actual, const char* expected) {
      A a;
      E e;
      std::memcpy(static_cast<void*>(&a), actual, sizeof a);
      std::memcpy(static_cast<void*>(&e), expected, sizeof e);
      return (*static_cast<const Rule*>(erased))(a, e);
    };
    print(judge, &rule, sizeof(A), sizeof(E));
  } else {
    std::cout << "unsupported";
  }
}

template <class Rule, class Visit> static void with_actual(const Rule& rule, Visit visit) {
#define VISIT(Name) \
  if (actual_name == dtype::Name::name) visit(rule, Holder<dtype::Name>::Type{});
  EVERY_DTYPE(VISIT)
}

template <class Rule> static void on_one_type(const Rule& any) {
  with_actual(any, [](const Rule& rule, auto a) {
    using T = decltype(a);
    apply<T, T, Rule::template supports<T>>(rule);
  });
}

// Expected has actual's type, or else the type `Wide`.
template <class Wide, class Rule> static void on_two_types(const Rule& any) {
  with_actual(any, [](const Rule& rule, auto a) {
    using T = decltype(a);
    if (expected_name == actual_name) return apply<T, T, Rule::template supports<T, T>>(rule);
    if (expected_name == Element<Wide>::name)
      apply<T, Wide, Rule::template supports<T, Wide>>(rule);
  });
}

template <class T> static void with_complex_parameters() {
  T epsilon = complex_parameter<T>("epsilon"), floor = complex_parameter<T>("nonzero_floor");
  apply<T, T, true>([=](T a, T b) { return relatively_equal(a, b, epsilon, floor); });
}

static void judge(const std::string& name) {
  if (name == "allclose") {
    Allclose rule;
    SET(rtol), SET(atol), SET(equal_nan), on_two_types<double>(rule);
  } else if (name == "exact") {
    Exact rule;
    SET(equal_nan), SET(bits), on_two_types<double>(rule);
  } else if (name == "ulp") {
    Ulp rule;
    SET(max), SET(equal_nan), on_two_types<double>(rule);
  } else if (name == "xla") {
    Xla rule;
    SET(tolerance), on_one_type(rule);
  } else if (name == "onednn") {
    Onednn rule;
    SET(threshold), SET(op_output_has_nans), SET(has_eltwise_post_op), SET(has_prim_ref);
    SET(has_exp_post_op), SET(has_nonnegative_post_op), SET(has_comparison_post_op);
    SET(has_dst_scale), SET(allow_i32_saturation), SET(allow_reduced_fpmath);
    SET(flush_subnormals), on_two_types<float>(rule);
  } else if (name == "cutlass" && criterion.find('j') != std::string::npos) {
    if (actual_name == "c64") with_complex_parameters<std::complex<float>>();
    if (actual_name == "c128") with_complex_parameters<std::complex<double>>();
  } else if (name == "cutlass") {
    Cutlass rule;
    SET(epsilon), SET(nonzero_floor), on_one_type(rule);
  } else if (name == "paddle") {
    Paddle rule;
    SET(rtol), SET(atol), SET(equal_nan), on_one_type(rule);
  } else if (name == "migraphx") {
    MigraphxAllclose rule;
    SET(rtol), SET(atol), on_one_type(rule);
  } else if (name == "numpy") {
    Numpy rule;
    SET(rtol), SET(atol), SET(equal_nan), on_one_type(rule);
  } else if (name == "torch") {
    Torch rule(-1, -1);
    SET(rtol), SET(atol), SET(equal_nan), on_one_type(rule);
  }
}

static std::string from_hex(const std::string& hex) {
  std::string bytes;
  for (std::size_t k = 0; k < hex.size(); k += 2) {
    bytes += static_cast<char>(std::stoi(hex.substr(k, 2), nullptr, 16));
  }
  return bytes;
}

int main() {
  std::ios::sync_with_stdio(false);
  while (std::cin >> criterion >> actual_name >> expected_name >> actual_bytes >> expected_bytes) {
    actual_bytes = from_hex(actual_bytes);
    expected_bytes = from_hex(expected_bytes);
    judge(criterion.substr(0, criterion.find(':')));
    std::cout << '\n';
  }
}
