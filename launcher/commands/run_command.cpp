#include "launcher/commands/run_command.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/checksum.hpp"
#include "common/error_file.hpp"
#include "common/job_history.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "launcher/commands/log_flags.hpp"
#include "launcher/commands/node_options.hpp"
#include "launcher/node/forked_workers.hpp"

namespace lockstep::launcher {
namespace {

std::vector<std::string> program_command(const Flags& flags) {
  std::vector<std::string> words = flags.positional();
  if (words.empty()) throw InputError("lockstep run needs a program; see its --help");
  if (flags.has("module") && flags.has("no-python")) throw InputError("--module cannot go with --no-python");
  const bool script = flags.has("run-path") || (words[0].ends_with(".py") && !flags.has("no-python"));
  if (!script && !flags.has("module")) {
    words[0] = find_program(words[0], "the program");
    return words;
  }
  if (flags.has("module")) {
    words.insert(words.begin(), "-m");
  } else if (::access(words[0].c_str(), R_OK) != 0) {
    throw InputError("cannot read {}: {}", words[0], errno_text());
  }
  const std::string python = environment_variable("PYTHON_EXEC").value_or("python3");
  words.insert(words.begin(), {find_program(python, "Python (see PYTHON_EXEC) as"), "-u"});
  return words;
}

/// Its arguments may differ between nodes, and so may its folder and a binary's build.
std::string identify_program(const Flags& flags) {
  program_command(flags);  // refuses one that is not there
  const fs::path program = flags.positional().front();
  std::string name = program.filename();
  if (std::error_code absent;
      flags.has("module") || !fs::is_regular_file(program, absent) || ::access(program.c_str(), R_OK) != 0)
    return name;
  std::array<char, 2> start{};
  File::open(program).read(start);
  const bool is_script = program.extension() == ".py" || start == std::array{'#', '!'};
  return is_script ? fmt::format("{} with the checksum {}", name, Checksum().add_file(program).hex()) : name;
}

void create_folders(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError("cannot create {}: {}", folder.string(), error.message());
}

class Program final : public Workload {
 public:
  Program(const Flags& flags, const NodeOptions& options)
      : flags_(flags),
        options_(options),
        logs_(flags),
        command_(program_command(flags)),
        log_folder_(choose_log_folder()) {
    const std::string visible = environment_variable("CUDA_VISIBLE_DEVICES").value_or("");
    if (flags.has("virtual-local-rank") && !visible.empty() &&
        std::ssize(split(visible, ',')) < options.workers) {
      throw InputError("--virtual-local-rank needs {} entries in CUDA_VISIBLE_DEVICES, which is '{}'",
                       options.workers, visible);
    }
  }

  StorePort store_port() const override { return StorePort::reserved; }

  std::unique_ptr<WorkerGroup> start(const Site& site, const Attempt& attempt) override {
    const fs::path root = log_folder_.empty() ? site.reaper.temporary_folder() : log_folder_;
    // Not by the attempt's number, which starts again with a new node 0.
    const fs::path folder = root / fmt::format("attempt_{}", started_++);
    std::vector<WorkerSpec> workers;
    workers.reserve(options_.workers);
    for (int local_rank = 0; local_rank < options_.workers; ++local_rank) {
      workers.push_back(specify(attempt, local_rank, folder / std::to_string(local_rank)));
    }
    return fork_workers(site, attempt.first_rank, std::move(workers));
  }

 private:
  bool is_logged(int local_rank, LogFlags::Stream stream) const {
    return logs_.is_redirected(local_rank, stream) || logs_.is_teed(local_rank, stream);
  }

  /// Empty if there is nothing to keep.
  fs::path choose_log_folder() const {
    std::string parent = flags_.text("log-dir").value_or("");
    bool has_logs = false;
    for (int rank = 0; rank < options_.workers; ++rank) {
      has_logs = has_logs || is_logged(rank, LogFlags::output) || is_logged(rank, LogFlags::error);
    }
    if (parent == "/dev/null" || (parent.empty() && !has_logs)) return {};
    const bool chosen = !parent.empty();
    if (!chosen)
      parent = environment_variable("TMPDIR").value_or("/tmp") + "/torchelastic_" + unique_token().substr(8);
    std::string id = options_.rules.id;
    std::ranges::replace(id, '/', '_');
    fs::path folder = fs::absolute(parent) / (id + "_" + unique_token().substr(8));
    create_folders(folder);
    if (!chosen) log::info("The logs are in {}", folder.string());
    return folder;
  }

  Route route(const Attempt& attempt, int local_rank, LogFlags::Stream stream, const fs::path& folder) const {
    const bool is_error = stream == LogFlags::error;
    const bool teed = logs_.is_teed(local_rank, stream);
    const bool shown = logs_.passes_filter(local_rank) && (teed || !logs_.is_redirected(local_rank, stream));
    Route route{.exclusive = options_.workers == 1};
    if (shown) route.console = is_error ? STDERR_FILENO : STDOUT_FILENO;
    if (teed) route.prefix = logs_.prefix(attempt.first_rank + local_rank, local_rank);
    if (is_logged(local_rank, stream) && !log_folder_.empty())
      route.file = folder / (is_error ? "stderr.log" : "stdout.log");
    return route;
  }

  WorkerSpec specify(const Attempt& attempt, int local_rank, const fs::path& folder) const {
    create_folders(folder);
    WorkerSpec worker{.process = {.reads_input = true}, .error_file = folder / "error.json"};
    for (const std::string& word : command_) {
      worker.process.command.push_back(substitute(word, {{"local_rank", std::to_string(local_rank)}}));
    }
    Variables& variables = worker.process.variables = worker_variables(flags_, options_, attempt, local_rank);
    variables.merge(JobHistory::variables(attempt.launch, started_at_, 0));
    variables[error_file_variable] = worker.error_file;
    if (options_.workers > 1 && !environment_variable("OMP_NUM_THREADS")) variables["OMP_NUM_THREADS"] = "1";
    if (flags_.has("virtual-local-rank")) {
      const auto visible = environment_variable("CUDA_VISIBLE_DEVICES");
      variables["LOCAL_RANK"] = "0";
      variables["CUDA_VISIBLE_DEVICES"] =
          visible ? std::string(trim(split(*visible, ',').at(local_rank))) : std::to_string(local_rank);
    }

    // A lone worker keeps our terminal, for its colours and its debugger, unless its output is needed here.
    worker.routes = {route(attempt, local_rank, LogFlags::output, folder),
                     route(attempt, local_rank, LogFlags::error, folder)};
    const auto is_plain = [](const Route& it) {
      return it.exclusive && it.console >= 0 && it.prefix.empty() && it.file.empty();
    };
    if (std::ranges::all_of(worker.routes, is_plain) && options_.rules.hang_timeout == 0)
      worker.routes.clear();
    return worker;
  }

  const Flags& flags_;
  const NodeOptions& options_;
  LogFlags logs_;
  std::vector<std::string> command_;
  fs::path log_folder_;
  double started_at_ = wall_clock();
  int started_ = 0;
};

}  // namespace

int run_program(const Flags& flags) {
  NodeOptions options = read_node_options(flags);
  options.rules.settings["the program of the role " + flags.text("role").value_or("default")] =
      identify_program(flags);
  Program program(flags, options);
  return run_node(options, program);
}

}  // namespace lockstep::launcher
