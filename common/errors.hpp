#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <spdlog/fmt/fmt.h>

namespace lockstep {

/// The exit statuses of both binaries.
inline constexpr int exit_done = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_bad_input = 2;
inline constexpr int exit_stopped = 75;

/// Something that the user can fix: usage, config, data or model files. The program exits 2.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// Any other failure: a full disk, a lost peer, a diverged loss. The program exits 1.
class Failure : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Failure(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The failure of a rank that is the victim of another's end, and not the cause.
class LostPeer : public Failure {
 public:
  using Failure::Failure;
};

/// A failure that leaves the model sound, and that other settings can get past.
class OutOfMemory : public Failure {
 public:
  using Failure::Failure;
};

inline int exit_status_of(const std::exception& error) {
  return dynamic_cast<const InputError*>(&error) != nullptr ? exit_bad_input : exit_failure;
}

}  // namespace lockstep
