#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace lockstep::hub {

/// Shows a download: as a bar on the descriptor in LOCKSTEP_TERMINAL_FD, else on standard error if that is
/// a terminal, else as a log line at the start and one at the end. Files under 1 MB are not shown.
class Progress {
 public:
  Progress(const std::string& id, const std::string& file, std::int64_t size);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(std::int64_t bytes_done);
  void finish();

 private:
  class Bar;

  std::string title_;
  std::int64_t size_;
  std::unique_ptr<Bar> bar_;
};

}  // namespace lockstep::hub
