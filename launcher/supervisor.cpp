#include "launcher/supervisor.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <deque>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"

namespace lockstep {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using std::chrono::milliseconds;

/// After a failure, the time for the others to end by themselves. The first to be seen is often a victim of
/// the rank that is still writing the real cause.
constexpr milliseconds linger{1000};

/// A worker, with its output flowing to its log.
class Worker {
 public:
  Worker(asio::io_context& context, const WorkerSpec& spec, bool on_console)
      : log_(File::append(spec.log)),
        process_(spec.process),
        pipe_(context, process_.take_output().release()),
        on_console_(on_console) {
    pipe_.non_blocking(true);
    await_output();
  }

  Process& process() { return process_; }
  bool killed() const { return killed_; }

  void kill() {
    killed_ = killed_ || !process_.ending();
    process_.send(SIGKILL);
  }

  /// Takes what is left in the pipe without waiting for its end, which a stray holder could put off.
  void drain() {
    constexpr int most_reads = 64;
    error_code error;
    for (int reads = 0; reads < most_reads && !error; ++reads) {
      record(pipe_.read_some(asio::buffer(buffer_), error));
    }
  }

 private:
  void await_output() {
    pipe_.async_wait(asio::posix::stream_descriptor::wait_read, [this](error_code error) {
      if (!error) record(pipe_.read_some(asio::buffer(buffer_), error));
      if (!error || error == asio::error::would_block) await_output();
    });
  }

  /// Neither a closed console nor a full log disk is a reason to lose the training.
  void record(std::size_t count) {
    if (on_console_) std::fwrite(buffer_.data(), 1, count, stderr);
    try {
      log_.write({buffer_.data(), count});
    } catch (const Failure& failure) {
      if (!std::exchange(log_failed_, true)) log::warning("{}", failure.what());
    }
  }

  File log_;
  Process process_;
  asio::posix::stream_descriptor pipe_;
  bool on_console_;
  bool killed_ = false;
  bool log_failed_ = false;
  std::array<char, 1 << 14> buffer_{};
};

class Supervisor {
 public:
  Supervisor(std::span<const WorkerSpec> specs, milliseconds grace) : grace_(grace) {
    std::signal(SIGPIPE, SIG_IGN);
    for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGUSR1}) signals_.add(signal);
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) signals_.add(SIGHUP);  // nohup's choice stands
    for (const WorkerSpec& spec : specs) workers_.emplace_back(context_, spec, workers_.empty());
  }

  JobEnding run() {
    await_signal();
    context_.run();
    for (Worker& worker : workers_) {
      worker.drain();
      job_.workers.push_back({worker.process().pid(), *worker.process().ending(), worker.killed()});
    }
    return job_;
  }

 private:
  void await_signal() {
    signals_.async_wait([this](error_code error, int signal) {
      if (error) return;
      if (signal == SIGCHLD) {
        reap();
      } else if (signal == SIGUSR1) {
        send_all(signal);
      } else {
        stop(signal);
      }
      await_signal();
    });
  }

  void reap() {
    for (int rank = 0; rank < std::ssize(workers_); ++rank) {
      Process& process = workers_[rank].process();
      if (!process.reap() || process.ending()->succeeded()) continue;
      job_.failed_ranks.push_back(rank);
      kill_all_after(process.ending()->status == exit_stopped ? grace_ : linger);
    }
    if (std::ranges::all_of(workers_, [](Worker& it) { return it.process().ending().has_value(); })) {
      context_.stop();
    }
  }

  void stop(int signal) {
    if (job_.stop_signal != 0) {
      if (signal == SIGINT) kill_all_after({});
      return;
    }
    job_.stop_signal = signal;
    if (signal == SIGINT) log::info("Stopping after this step. Press Ctrl-C again to stop without saving.");
    send_all(SIGTERM);
    kill_all_after(grace_);
  }

  void send_all(int signal) {
    for (Worker& worker : workers_) worker.process().send(signal);
  }

  /// An earlier deadline stands.
  void kill_all_after(milliseconds delay) {
    const auto deadline = asio::steady_timer::clock_type::now() + delay;
    if (deadline >= timer_.expiry()) return;
    timer_.expires_at(deadline);
    timer_.async_wait([this](error_code error) {
      if (error) return;
      for (Worker& worker : workers_) worker.kill();
    });
  }

  milliseconds grace_;
  asio::io_context context_;
  asio::signal_set signals_{context_};
  asio::steady_timer timer_{context_, asio::steady_timer::time_point::max()};
  std::deque<Worker> workers_;
  JobEnding job_;
};

}  // namespace

JobEnding supervise(std::span<const WorkerSpec> workers, std::chrono::milliseconds grace) {
  return Supervisor(workers, grace).run();
}

}  // namespace lockstep
