#pragma once

#include <list>

#include "tests/support/job.hpp"

namespace lockstep::test {

/// Hosts called host0, host1, ...: network namespaces on a private switch, with no way out. As on many real
/// machines, each resolves its own name to loopback, and has a Docker bridge with the same address as all
/// others.
class TestHosts {
 public:
  /// Why they cannot be made here, if they cannot.
  static std::optional<std::string> obstacle();

  explicit TestHosts(int count);

  /// A command that runs what follows it on that host, in `folder`.
  Words on(int host, const fs::path& folder) const;
  /// A program that mpirun can use in place of ssh.
  std::string remote_shell() const { return scratch_ / "ssh"; }
  /// From now on, all hosts resolve `name` to that one.
  void add_name(int host, const std::string& name) const;
  void set_cable(int host, bool plugged_in) const;

 private:
  /// Runs shell commands in the namespaces that `holder` keeps.
  void configure(const Job& holder, const std::string& commands) const;
  const Job& hold_namespaces();

  Scratch scratch_;
  std::list<Job> holders_;  ///< the switch's, then each host's
};

/// Mounts a disk of `bytes` at `folder`, for this process and its children alone. False without the right to.
bool mount_small_disk(const fs::path& folder, std::size_t bytes);
void unmount(const fs::path& folder);
/// Takes up whatever space is free, with a file called `ballast`.
void fill_disk(const fs::path& folder);

}  // namespace lockstep::test
