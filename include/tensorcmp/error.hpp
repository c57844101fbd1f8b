// tensorcmp::Error, a comparison that could not be made. tensorcmp.hpp includes this.
#ifndef TENSORCMP_ERROR_HPP
#define TENSORCMP_ERROR_HPP

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace tensorcmp {

class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message) : std::runtime_error(message), code_(code) {}

  // One of the TENSORCMP_ERROR_ constants.
  int code() const noexcept { return code_; }

 private:
  int code_;
};

namespace detail {

[[noreturn]] inline void refuse([[maybe_unused]] int code, const std::string& message) {
#ifdef __cpp_exceptions
  throw Error(code, message);
#else
  std::fprintf(stderr, "tensorcmp: %s\n", message.c_str());
  std::abort();
#endif
}

}  // namespace detail
}  // namespace tensorcmp

#endif
