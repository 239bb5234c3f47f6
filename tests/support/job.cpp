#include "tests/support/job.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <fstream>
#include <thread>

#include <nlohmann/json.hpp>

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

Job::Job(const fs::path& folder, const Words& arguments) {
  const std::string output = scratch_.write("output", "");
  Words words = Words{LOCKSTEP_BINARY} + arguments;
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  pid_ = ::fork();
  if (pid_ != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  ::setenv("HF_HUB_CACHE", (scratch_ / "hub").c_str(), 1);
  ::setenv("OMP_WAIT_POLICY", "passive", 1);  // tests run side by side, so idle threads must not spin
  if (::chdir(folder.c_str()) == 0 && std::freopen(output.c_str(), "a", stdout) != nullptr) {
    ::dup2(STDOUT_FILENO, STDERR_FILENO);
    ::execv(pointers[0], pointers.data());
  }
  ::_exit(127);
}

Job::~Job() {
  if (pid_ <= 0) return;
  send(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

std::vector<pid_t> Job::children() const {
  std::vector<pid_t> pids;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    std::string stat;
    std::getline(std::ifstream(entry.path() / "stat"), stat);
    const Words fields = split(stat.substr(stat.rfind(')') + 1), ' ');
    if (fields.size() > 2 && fields[2] == std::to_string(pid_)) pids.push_back(std::stoi(stat));
  }
  return pids;
}

std::string Job::output() const { return read_file(scratch_ / "output"); }

void Job::send(int signal) const {
  if (pid_ > 0) ::kill(pid_, signal);
}

Outcome Job::wait() {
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
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat);
  return !stat.empty() && stat[stat.rfind(')') + 2] != 'Z';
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
