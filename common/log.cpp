#include "common/log.hpp"

#include <spdlog/sinks/callback_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace lockstep::log {
namespace {

spdlog::logger& logger() {
  static const auto instance = [] {
    auto created = spdlog::stderr_logger_mt("lockstep");
    created->set_pattern("%v");
    return created;
  }();
  return *instance;
}

}  // namespace

void set_level(const std::string& level) { logger().set_level(spdlog::level::from_str(level)); }

void redirect(const std::function<void(std::string_view)>& take) {
  static const auto usual = logger().sinks();
  logger().sinks() = usual;
  if (!take) return;
  logger().sinks() = {std::make_shared<spdlog::sinks::callback_sink_mt>(
      [take](const auto& line) { take({line.payload.data(), line.payload.size()}); })};
}

void write(Level level, std::string_view message) {
  switch (level) {
    case Level::debug:
      return logger().debug("debug: {}", message);
    case Level::info:
      return logger().info("{}", message);
    case Level::warning:
      return logger().warn("warning: {}", message);
    case Level::error:
      return logger().error("error: {}", message);
  }
}

}  // namespace lockstep::log
