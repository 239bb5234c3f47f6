#pragma once

#include <gmock/gmock.h>

#include "tests/support/job.hpp"

namespace lockstep::test {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// The launcher with shell scripts for workers, so that each way to end can be staged exactly.
class Scripts : public ::testing::Test {
 protected:
  /// `lockstep run` with these flags.
  static Words shell(const Words& flags, const std::string& script) {
    return Words{"run"} + flags + Words{"bash", "-c", script};
  }
  Outcome run(const Words& arguments) const { return Job(scratch.path(), arguments).wait(); }

  /// The number that a script wrote to the file `name`, once it has.
  int number_in(const std::string& name) const {
    EXPECT_TRUE(
        eventually([&] { return fs::exists(scratch / name) && read_file(scratch / name).ends_with('\n'); }));
    return std::stoi(read_file(scratch / name));
  }
  bool ends(const std::string& pid_file) const {
    return eventually([pid = number_in(pid_file)] { return !is_running(pid); }, 2);
  }

  const Words two{"--nproc-per-node", "2"};
  Scratch scratch;
};

}  // namespace lockstep::test
