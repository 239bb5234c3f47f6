#pragma once

#include <thread>

#include "common/files.hpp"

namespace lockstep {

/// The turn to build one entry of the token cache. Without it a build is still right, but may be done twice.
class BuildTurn {
 public:
  /// Waits for the lock at `path`, but not for a holder that has stopped running.
  explicit BuildTurn(const fs::path& path);
  BuildTurn(const BuildTurn&) = delete;
  BuildTurn& operator=(const BuildTurn&) = delete;
  ~BuildTurn();

 private:
  /// Returns whether this process has the lock.
  bool await_lock();

  File lock_;
  std::jthread beating_;  ///< runs while this process has the lock
};

}  // namespace lockstep
