#pragma once

#include <functional>

#include "common/run_folder.hpp"
#include "worker/checkpoint/run_state.hpp"

namespace lockstep {

/// The hidden folder in which a StagedFolder is filled. Other processes may write files to it too.
class Staging {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit Staging(const fs::path& target);

  const fs::path& path() const { return path_; }
  /// Writes the file `name` with whatever `produce` passes to its sink.
  Component write(const std::string& name, const std::function<void(const Sink&)>& produce) const;
  Component write(const std::string& name, std::string_view content) const;

 private:
  fs::path path_;
};

/// A folder that appears whole or not at all: it is filled under a hidden name, synced and renamed.
class StagedFolder : public Staging {
 public:
  explicit StagedFolder(fs::path target);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  /// Removes what was not committed.
  ~StagedFolder();

  /// The target must not exist.
  void commit();

 private:
  fs::path target_;
};

/// Removes a checkpoint or final/, so that no crash leaves half of it under its name. Files in it that
/// Lockstep did not write are set aside.
void discard(const RunFolder& run, const fs::path& folder);

/// Clears away what a killed job was in the middle of writing or removing.
void sweep_leftovers(const RunFolder& run);

}  // namespace lockstep
