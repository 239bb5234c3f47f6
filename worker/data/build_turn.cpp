#include "worker/data/build_turn.hpp"

#include <unistd.h>

#include <condition_variable>
#include <fstream>
#include <mutex>

#include "common/activity.hpp"
#include "common/addresses.hpp"
#include "common/log.hpp"

// The holder writes its name into the lock file, and then adds a dot each second.
namespace lockstep {
namespace {

constexpr std::chrono::milliseconds turn_poll{25};
constexpr int polls_before_notice = 40;
constexpr int polls_without_beat = 400;

std::string holder_of(const fs::path& lock) {
  std::ifstream lines(lock);
  std::string holder = "another process";
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("pid ")) holder = line;
  }
  return holder;
}

// Not through File, whose writes count as progress and would hide a hang.
void beat_until_stopped(const std::stop_token& stop, const fs::path& path) {
  std::mutex mutex;
  std::unique_lock held(mutex);
  std::condition_variable_any wake;
  std::ofstream lock(path, std::ios::app);
  lock << fmt::format("\npid {} on {}\n", ::getpid(), host_name()) << std::flush;
  while (!wake.wait_for(held, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); }))
    lock << '.' << std::flush;
}

}  // namespace

BuildTurn::BuildTurn(const fs::path& path) : lock_(File::append(path)) {
  if (await_lock()) beating_ = std::jthread(beat_until_stopped, path);
}

BuildTurn::~BuildTurn() {
  if (!beating_.joinable()) return;
  beating_ = {};
  ::unlink(lock_.path().c_str());
}

bool BuildTurn::await_lock() {
  std::int64_t size = 0;
  for (int poll = 0, last_beat = 0; !lock_.try_lock(); ++poll) {
    if (poll == polls_before_notice)
      log::info("Waiting for {} to tokenise the data; it holds {}", holder_of(lock_.path()),
                lock_.path().string());
    if (const std::int64_t now = lock_.size(); std::exchange(size, now) != now) last_beat = poll;
    if (poll - last_beat == polls_without_beat) {
      log::warning("{} has stopped while it tokenises the data, so this job does that itself",
                   holder_of(lock_.path()));
      return false;
    }
    activity::tick();
    std::this_thread::sleep_for(turn_poll);
  }
  return true;
}

}  // namespace lockstep
