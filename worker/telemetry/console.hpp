#pragma once

#include "common/files.hpp"
#include "common/progress_line.hpp"
#include "worker/telemetry/learning_curve.hpp"

namespace lockstep {

struct ConsoleOptions {
  bool progress_bar = true;              ///< if there is a terminal
  std::optional<bool> log_to_console{};  ///< step lines; by default, where there is no bar
};

/// What a person watches: a bar on a terminal, and plain lines elsewhere. Step lines that the console does
/// not show go to the rank's log, which the launcher names in LOCKSTEP_LOG_FILE.
class Console {
 public:
  Console(std::int64_t total_steps, std::int64_t steps_per_epoch, const ConsoleOptions& options = {});

  /// Counts the step, and prints it if `due` or if it is the first. A line has that step's loss, norm and
  /// rate, and the speed since the line before.
  void step(const StepReport& report, bool due);
  /// After `step`, at the speed of the last steps.
  double seconds_left(std::int64_t step) const { return seconds_left(step, recent_); }
  /// A line for each set, without the metrics of single classes and the loss's spread. `kind` starts it.
  void evaluation(std::int64_t step, const Metrics& metrics, const std::string& kind = "eval");
  /// Has the summary show this evaluation, which is of the model that is kept, and not the last.
  void replace_scores(std::int64_t step, const Metrics& metrics);
  /// Erases the bar and sums the run up. `report` is empty if none was written.
  void finish(std::int64_t step, const fs::path& model, const fs::path& report,
              std::span<const ScoreChange> changes = {});

 private:
  struct Window {
    double steps = 0;
    double samples = 0;
    double tokens = 0;
    double seconds = 0;

    /// What it held before counts `kept` times.
    void add(const StepReport& report, double kept = 1);
  };

  std::string position(std::string_view kind, std::int64_t step) const;
  double seconds_left(std::int64_t step, const Window& window) const;
  std::string time_left(std::int64_t step, const Window& window) const;
  void draw(const StepReport& report);
  void print(const StepReport& report);

  std::int64_t total_steps_;
  std::int64_t steps_per_epoch_;
  std::unique_ptr<ProgressLine> bar_;
  bool shows_lines_;
  std::optional<File> log_file_;
  Window since_line_;
  Window recent_;
  Window since_start_;
  std::map<std::string, std::vector<std::string>> last_scores_;  ///< by title, one for each set
};

}  // namespace lockstep
