#include "common/activity.hpp"

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <utility>

namespace lockstep::activity {
namespace {

std::atomic<std::int64_t> ticks = 0;
std::atomic<bool> abandoned = false;
std::atomic<int> patience = 0;
std::mutex mutex;
std::map<std::string, double> seconds;
std::optional<std::chrono::steady_clock::time_point> entered;
std::function<void(const char*, std::int64_t)> phase_observer;
Activity state{.phase = "start-up"};

template <typename Change>
void update(const Change& change) {
  const std::scoped_lock lock(mutex);
  change();
  tick();
}

}  // namespace

void tick() { ticks.fetch_add(1, std::memory_order_relaxed); }

void enter(const char* phase, std::int64_t step) {
  update([&] {
    const auto now = std::chrono::steady_clock::now();
    if (const auto began = std::exchange(entered, now))
      seconds[state.phase] += std::chrono::duration<double>(now - *began).count();
    state.phase = phase;
    state.step = step;
    if (phase_observer) phase_observer(phase, step);
  });
}

void observe_phases(std::function<void(const char*, std::int64_t)> observer) {
  update([&] { phase_observer = std::move(observer); });
}

std::map<std::string, double> phase_seconds() {
  const std::scoped_lock lock(mutex);
  return seconds;
}

void restart_phase_clock() {
  update([] {
    seconds.clear();
    entered.reset();
  });
}

void count_collective() {
  update([] { ++state.collectives; });
}

void count_step(double busy_seconds, std::int64_t tokens) {
  update([&] {
    ++state.timed_steps;
    state.busy_seconds += busy_seconds;
    state.tokens += tokens;
  });
}

void note_checkpoint(std::int64_t step) {
  update([&] { state.saved_step = step; });
}

Waiting::Waiting() {
  update([] { state.waiting = true; });
}

Waiting::~Waiting() {
  update([] { state.waiting = false; });
}

void abandon() { abandoned = true; }

bool is_abandoned() { return abandoned && patience == 0; }

Patience::Patience() { ++patience; }

Patience::~Patience() { --patience; }

Activity current() {
  const std::scoped_lock lock(mutex);
  state.ticks = ticks;
  return state;
}

}  // namespace lockstep::activity
