#pragma once

#include "common/link.hpp"
#include "launcher/node/console.hpp"

namespace lockstep::launcher {

/// A pipe from a child, whose bytes go to a function as they come, but not while the console is backed up.
class Pipe {
 public:
  Pipe(EventLoop& loop, const Console& console, std::function<void(std::string_view)> take);
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  /// The end for the child. Let go of it once the child has started.
  Descriptor take_input() { return std::move(input_); }
  /// Takes what is in the pipe without waiting for its end, which a stray holder could put off.
  void drain();

 private:
  struct State;
  std::shared_ptr<State> state_;
  Descriptor input_;
};

}  // namespace lockstep::launcher
