#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/files.hpp"

namespace lockstep {

/// The layout of `save_folder`.
class RunFolder {
 public:
  explicit RunFolder(fs::path root) : root_(std::move(root)) {}

  const fs::path& root() const { return root_; }
  fs::path config() const { return root_ / "config.yaml"; }
  fs::path metrics() const { return root_ / "metrics.jsonl"; }
  fs::path job_record() const { return root_ / ".job"; }
  fs::path lock_file() const { return root_ / ".lock"; }
  fs::path checkpoints() const { return root_ / "checkpoints"; }
  fs::path checkpoint(std::int64_t step) const;
  fs::path final_model() const { return root_ / "final"; }

  /// The steps that have a checkpoint folder, in rising order.
  std::vector<std::int64_t> checkpoint_steps() const;

  /// Creates the folder and takes its lock. An InputError if it cannot be written or another job has it.
  /// `launch` is the job's token, if our launcher started it.
  [[nodiscard]] File lock(const std::string& launch) const;

  /// A launcher's hold on the folder, for the times between attempts when no worker has the lock.
  [[nodiscard]] File claim(const std::string& launch) const;

  /// Creates logs/attempt-N for the first N that is free, and returns N.
  int create_attempt() const;
  /// Creates logs/attempt-N unless it is there, and returns it.
  fs::path open_attempt(int number) const;

  /// Creates and returns set-aside-N for the first N that is free.
  fs::path create_set_aside() const;

 private:
  fs::path claim_file() const { return root_ / "logs" / ".launch"; }
  int create_numbered(const fs::path& parent, const std::string& prefix) const;

  fs::path root_;
};

/// A run's config.yaml has a first line with its checksum, by which the folder is known as Lockstep's.
std::string signed_config(const std::string& yaml);
bool is_signed_config(const std::string& text);
bool is_edited_config(const std::string& text);

}  // namespace lockstep
