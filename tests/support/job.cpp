#include "tests/support/job.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <fstream>
#include <set>
#include <thread>

#include <spdlog/fmt/fmt.h>
#include <nlohmann/json.hpp>

#include "common/build_info.hpp"
#include "common/gpus.hpp"
#include "common/process_table.hpp"
#include "common/text.hpp"

namespace lockstep::test {

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words Outcome::errors() const {
  Words lines = split(output, '\n');
  std::erase_if(lines, [](const std::string& line) { return !line.starts_with("error: "); });
  return lines;
}

std::string lockstep_program() { return build_path("bin/lockstep"); }
std::string worker_program() { return build_path("bin/lockstep-worker"); }
std::string mpirun_program() { return matching_mpirun(); }

Words with_slow_io(int milliseconds) {
  // LD_PRELOAD cannot hold a path with a space.
  const fs::path library = build_path("tests/bin/libslow_io.so");
  return {"env", "LD_PRELOAD=" + library.filename().string(),
          "LD_LIBRARY_PATH=" + library.parent_path().string() + ":" +
              environment_variable("LD_LIBRARY_PATH").value_or(""),
          "SLOW_IO_MILLISECONDS=" + std::to_string(milliseconds)};
}

Job::Job(const fs::path& folder, const Words& arguments, const Words& program) {
  const std::string output = scratch_.write("output", "");
  fs::create_directory(scratch_ / "tmp");
  Words words = program + arguments;
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  pid_ = ::fork();
  if (pid_ != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::setenv("TMPDIR", (scratch_ / "tmp").c_str(), 1);
  ::setenv("TEST_JOB", scratch_.path().c_str(), 1);
  if (count_gpus() > 0) ::setenv("CUDA_VISIBLE_DEVICES", "-1", 1);  // the GPU tests hand them back
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  ::setenv("HF_HUB_CACHE", (scratch_ / "hub").c_str(), 1);
  ::setenv("LOCKSTEP_SECRET", test_secret, 1);
  ::setenv("WANDB_MODE", "offline", 1);
  ::setenv("LOCKSTEP_CACHE", (scratch_ / "cache").c_str(), 1);
  ::setenv("OMP_WAIT_POLICY", "passive", 1);  // tests run side by side, so idle threads must not spin
  if (::chdir(folder.c_str()) == 0 && std::freopen(output.c_str(), "a", stdout) != nullptr) {
    ::dup2(STDOUT_FILENO, STDERR_FILENO);
    ::execvp(pointers[0], pointers.data());
  }
  ::_exit(127);
}

Job::~Job() {
  if (pid_ > 0) {
    send(SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }
  for (const pid_t pid : processes_with("")) ::kill(pid, SIGKILL);
}

std::vector<pid_t> Job::processes_with(const std::string& variable) const {
  std::vector<pid_t> pids;
  for (const pid_t pid : all_processes()) {
    std::ifstream file("/proc/" + std::to_string(pid) + "/environ");
    std::set<std::string> variables{""};
    for (std::string it; std::getline(file, it, '\0');) variables.insert(it);
    if (variables.contains("TEST_JOB=" + scratch_.path().string()) && variables.contains(variable)) {
      pids.push_back(pid);
    }
  }
  return pids;
}

std::optional<pid_t> Job::worker(int rank) const {
  for (const std::string name : {"RANK=", "OMPI_COMM_WORLD_RANK="}) {
    if (const auto pids = processes_with(name + std::to_string(rank)); !pids.empty()) return pids.front();
  }
  return std::nullopt;
}

Words Job::leftovers() const {
  Words found;
  for (const pid_t pid : processes_with("")) {
    std::string& process = found.emplace_back(fmt::format("process {}:", pid));
    std::ifstream command(fmt::format("/proc/{}/cmdline", pid));
    for (std::string word; std::getline(command, word, '\0');) process += " " + word;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(scratch_ / "tmp"))
    found.push_back(entry.path());
  return found;
}

bool Job::prints(const std::string& text) const {
  const auto printed = [&] { return output().find(text) != std::string::npos; };
  eventually([&] { return printed() || !is_running(pid_); });
  return printed();
}

std::vector<pid_t> Job::children() const {
  std::vector<pid_t> pids = all_processes();
  std::erase_if(pids, [&](pid_t pid) {
    std::string name;
    std::ifstream("/proc/" + std::to_string(pid) + "/comm") >> name;
    return process_status(pid)[1] != std::to_string(pid_) || name == "reaper";
  });
  return pids;
}

std::string Job::output() const { return read_file(scratch_ / "output"); }

void Job::send(int signal) const {
  if (pid_ > 0) ::kill(pid_, signal);
}

Outcome Job::wait() {
  if (!eventually([&] { return !is_running(pid_); }, 300)) send(SIGKILL);
  int status = 0;
  ::waitpid(std::exchange(pid_, -1), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output()};
}

bool eventually(const std::function<bool()>& condition, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

bool is_running(pid_t pid) {
  const std::string state = process_status(pid)[0];
  return !state.empty() && state != "Z";
}

std::vector<Row> metrics_rows(const fs::path& run, const std::string& key) {
  std::vector<Row> rows;
  std::ifstream file(run / "metrics.jsonl");
  for (std::string line; std::getline(file, line) && !file.eof();) {
    const auto parsed = nlohmann::json::parse(line);
    if (!parsed.contains(key)) continue;
    Row& row = rows.emplace_back();
    for (const auto& [name, value] : parsed.items())
      row[name] = value.is_null() ? std::nan("") : value.get<double>();
  }
  return rows;
}

FileSet contents(const fs::path& folder) {
  FileSet files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().lexically_relative(folder);
    if (entry.is_regular_file() && !name.starts_with("logs/")) files[name] = read_file(entry.path());
  }
  return files;
}

}  // namespace lockstep::test
