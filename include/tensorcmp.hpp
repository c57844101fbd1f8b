// tensorcmp for C++17, over tensorcmp.h.
//
// A comparison that cannot be made throws tensorcmp::Error. Without exceptions it prints the error
// and aborts; to handle it there, give TensorView::c_tensor() to the C functions.
#ifndef TENSORCMP_HPP
#define TENSORCMP_HPP

#include <complex>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <initializer_list>
#include <locale>
#include <memory>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "tensorcmp.h"
#include "tensorcmp/error.hpp"
#include "tensorcmp/view.hpp"

namespace tensorcmp {

// One parameter of criterion().
class Parameter {
 public:
  template <class T> Parameter(const char* key, const T& value) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(17);
    write(text << std::boolalpha << key << '=', value);
    text_ = text.str();
  }

  const std::string& text() const { return text_; }

 private:
  template <class T> static void write(std::ostream& out, const T& value) { out << value; }
  static void write(std::ostream& out, std::int8_t value) { out << int{value}; }
  static void write(std::ostream& out, std::uint8_t value) { out << int{value}; }
  template <class T> static void write(std::ostream& out, const std::complex<T>& value) {
    out << value.real() << std::showpos << value.imag() << 'j';
  }

  std::string text_;
};

// The text of a criterion, with no digit lost: criterion("xla", {{"tolerance", t}}).
inline std::string criterion(std::string name, std::initializer_list<Parameter> parameters) {
  char separator = ':';
  for (const Parameter& parameter : parameters) {
    name += std::exchange(separator, ',') + parameter.text();
  }
  return name;
}

using OnednnElement = tensorcmp_onednn_element;

// See tensorcmp_options.
struct Options {
  std::string name = {};
  std::optional<TensorView> baseline = {};
  // What it throws comes out of the comparison.
  std::function<bool(const OnednnElement&)> check = {};
  int threads = 0;
  bool strict = false;
  std::optional<TensorView> where = {};
  std::optional<TensorView> atol = {};
  std::optional<TensorView> before = {};
  std::string precision = {};
  double allow = 0;
  std::optional<TensorView> scores = {};
};

namespace detail {

inline void raise_last_error() {
  if (int code = tensorcmp_last_error()) refuse(code, tensorcmp_last_error_message());
}

// The arguments of one comparison, as C takes them.
class Call {
 public:
  Call(const TensorArgument& actual, const TensorArgument& expected, const std::string& criteria,
       const Options& options)
      : actual_(actual.view), expected_(expected.view), criteria_(criteria), options_(options) {}

  // It throws only what the check does. The library's own error stays in tensorcmp_last_error().
  template <class Function, class... More> bool run(Function function, More... more) {
    const tensorcmp_tensor actual = actual_.c_tensor(), expected = expected_.c_tensor();
    tensorcmp_tensor baseline, where, atol, before, scores;
    tensorcmp_options options = {};
    options.struct_size = sizeof options;
    options.name = options_.name.c_str();
    options.baseline = lend(options_.baseline, baseline);
    options.where = lend(options_.where, where);
    options.atol = lend(options_.atol, atol);
    options.before = lend(options_.before, before);
    options.scores = lend(options_.scores, scores);
    if (!options_.precision.empty()) options.precision = options_.precision.c_str();
    options.allow = options_.allow;
    if (options_.check) options.check = ask;
    if (options_.check) options.check_context = this;
    options.threads = options_.threads;
    options.strict = options_.strict;
    const char* criteria = criteria_.empty() ? nullptr : criteria_.c_str();
    bool passed = function(&actual, &expected, criteria, &options, more...);
    if (thrown_) std::rethrow_exception(thrown_);
    return passed;
  }

 private:
  static const tensorcmp_tensor* lend(const std::optional<TensorView>& view,
                                      tensorcmp_tensor& place) {
    return view ? &(place = view->c_tensor()) : nullptr;
  }

  static bool ask(const OnednnElement* element, void* context) noexcept {
    Call& call = *static_cast<Call*>(context);
#ifdef __cpp_exceptions
    try {
      return call.options_.check(*element);
    } catch (...) {
      std::lock_guard<std::mutex> lock(call.mutex_);
      if (!call.thrown_) call.thrown_ = std::current_exception();
      return false;
    }
#else
    return call.options_.check(*element);
#endif
  }

  const TensorView &actual_, &expected_;
  const std::string& criteria_;
  const Options& options_;
  std::mutex mutex_;
  std::exception_ptr thrown_;
};

struct OwnedReport {
  tensorcmp_report* handle = nullptr;

  OwnedReport() = default;
  OwnedReport(const OwnedReport&) = delete;
  OwnedReport& operator=(const OwnedReport&) = delete;
  ~OwnedReport() { tensorcmp_report_free(handle); }
};

}  // namespace detail

class Report;

// The full report. `criteria` is as in tensorcmp.h, and empty for the default.
[[nodiscard]] inline Report compare(const TensorArgument& actual, const TensorArgument& expected,
                                    const std::string& criteria = {}, const Options& options = {});

// Copies share one report.
class Report {
 public:
  // With no move, none is ever empty.
  Report(const Report&) = default;
  Report& operator=(const Report&) = default;

  [[nodiscard]] bool passed() const { return passed_; }
  explicit operator bool() const { return passed_; }

  std::string text() const { return tensorcmp_report_text(report_->handle); }
  std::string json() const { return tensorcmp_report_json(report_->handle); }

  // The number at a JSON pointer, such as "/tensors/0/metrics/rel_l2".
  std::optional<double> number(const std::string& pointer) const {
    double found;
    if (!tensorcmp_report_number(report_->handle, checked(pointer), &found)) return std::nullopt;
    return found;
  }

  // The string at a JSON pointer, such as "/tensors/0/findings/0/code".
  std::optional<std::string> string(const std::string& pointer) const {
    const char* found = tensorcmp_report_string(report_->handle, checked(pointer));
    if (found == nullptr) return std::nullopt;
    return found;
  }

  // How many elements counted. There is no such number if the shapes differ.
  std::optional<std::uint64_t> compared() const {
    const std::optional<double> count = number("/tensors/0/compared");
    if (!count) return std::nullopt;
    return static_cast<std::uint64_t>(*count);
  }

  // The share of a criterion's tolerance that was used: at most 1 for a pass, above 1 for a
  // failure.
  std::optional<double> margin(std::size_t criterion = 0) const {
    return number("/tensors/0/criteria/" + std::to_string(criterion) + "/margin");
  }

  friend std::ostream& operator<<(std::ostream& out, const Report& report) {
    return out << report.text();
  }

 private:
  friend Report compare(const TensorArgument&, const TensorArgument&, const std::string&,
                        const Options&);
  Report() = default;

  static const char* checked(const std::string& pointer) {
    if (pointer[0] != '/') detail::refuse(TENSORCMP_ERROR_USAGE, "a JSON pointer starts with '/'");
    return pointer.c_str();
  }

  std::shared_ptr<detail::OwnedReport> report_ = std::make_shared<detail::OwnedReport>();
  bool passed_ = false;
};

inline Report compare(const TensorArgument& actual, const TensorArgument& expected,
                      const std::string& criteria, const Options& options) {
  Report report;
  detail::Call call(actual, expected, criteria, options);
  report.passed_ = call.run(tensorcmp_compare, &report.report_->handle);
  detail::raise_last_error();
  return report;
}

// Whether the tensors agree. It stops as soon as that is certain.
[[nodiscard]] inline bool allclose(const TensorArgument& actual, const TensorArgument& expected,
                                   const std::string& criteria = {}, const Options& options = {}) {
  bool passed = detail::Call(actual, expected, criteria, options).run(tensorcmp_allclose);
  detail::raise_last_error();
  return passed;
}

// Paddle's form: see tensorcmp_enqueue_allclose. `answer` is in the GPU's memory.
inline void enqueue_allclose(const TensorArgument& actual, const TensorArgument& expected,
                             const std::string& criterion, bool* answer) {
  const tensorcmp_tensor a = actual.view.c_tensor(), e = expected.view.c_tensor();
  if (!tensorcmp_enqueue_allclose(&a, &e, criterion.c_str(), answer)) detail::raise_last_error();
}

// oneDNN's test of extreme values: both are NaN, or both are the same infinity.
[[nodiscard]] inline bool compare_extreme_values(float a, float b) {
  return tensorcmp_compare_extreme_values(a, b);
}

}  // namespace tensorcmp

#endif
