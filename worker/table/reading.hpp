#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "common/errors.hpp"
#include "worker/table/rows.hpp"

namespace lockstep::table {

/// "train_loader.header", or "header" where a command takes the keys bare.
inline std::string full_key(std::string_view loader, std::string_view name) {
  return fmt::format("{}{}{}", loader, loader.empty() ? "" : ".", name);
}

/// What the parts that read one file share: what is asked, and what is known so far.
struct ReadContext {
  const ReadRequest& request;
  FileSummary summary;

  const ReadConfig& config() const { return request.config; }
  const std::string& file() const { return summary.places.file; }
  std::string where(std::int64_t place) const { return summary.places(place); }
  std::string key(std::string_view name) const { return full_key(request.loader, name); }
  bool skips_bad_rows() const { return config().on_bad_row == BadRowPolicy::skip; }

  template <typename... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    summary.notices.push_back({Notice::Level::warning, fmt::format(format, std::forward<Args>(args)...)});
  }
};

}  // namespace lockstep::table
