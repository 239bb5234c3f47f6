#pragma once

#include <functional>
#include <map>
#include <memory>

#include "lockstep/callback.hpp"
#include "lockstep/objective.hpp"

namespace torch::nn {
class Module;
}

namespace lockstep {

/// The config's keys under `user:`, with dots for nesting. Each call gives a key's default, and so its type.
/// A key that is set and never asked for is an error.
class UserKeys {
 public:
  virtual ~UserKeys() = default;

  virtual std::int64_t integer(const std::string& name, std::int64_t fallback) = 0;
  virtual double number(const std::string& name, double fallback) = 0;
  virtual bool flag(const std::string& name, bool fallback) = 0;
  virtual std::string text(const std::string& name, const std::string& fallback) = 0;
};

using Callbacks = std::vector<std::shared_ptr<Callback>>;

/// A model of your own, and what to train it on.
struct Experiment {
  std::shared_ptr<torch::nn::Module> module;  ///< on the CPU, with fp32 parameters
  std::shared_ptr<Objective> objective;
  std::shared_ptr<Dataset> train;
  std::map<std::string, std::shared_ptr<Dataset>> eval{};  ///< by name; a single set's may be empty
  std::shared_ptr<Dataset> test{};
  Callbacks callbacks{};
  std::shared_ptr<Dataset> validation{};  ///< gives each step a second batch; see Passes
};

/// All that the main() of a worker does, for `lockstep train CONFIG --worker PROGRAM`. Each rank calls
/// `make` once, with LibTorch's generator seeded from the config.
[[noreturn]] void run_worker(int argc, char** argv, const std::function<Experiment(UserKeys&)>& make);

/// A worker's main() for the built-in tasks, with callbacks of your own.
[[noreturn]] void run_worker(int argc, char** argv, const Callbacks& callbacks = {});

}  // namespace lockstep
