#pragma once

#include <yaml-cpp/yaml.h>

#include "common/config/keys.hpp"

namespace lockstep {

/// What the user wrote, by dotted key: the file, then the overrides. Unknown keys are refused on entry.
class Settings {
 public:
  struct Setting {
    YAML::Node value;
    std::string origin;  ///< "FILE:LINE" or "argument 'KEY=VALUE'"
  };

  explicit Settings(std::span<const Key> keys) : keys_(keys) {}

  void merge_file(const fs::path& file);
  void merge_override(const std::string& argument);
  /// Gives a key a value unless it has one.
  void supply(const std::string& name, const std::string& text);

  /// The key's value, or else its default, with `${other.key}` filled in.
  YAML::Node resolve(const Key& key) const;
  /// Where the key was set, if it was.
  std::optional<std::string> origin(const std::string& name) const;

 private:
  const Key* find_key(const std::string& name) const;
  bool is_section(const std::string& name) const;
  void merge(const std::string& name, const Setting& setting, int depth);
  void merge_section(const std::string& name, const Setting& setting, int depth);
  void merge_map_entry(const Key& key, const std::string& entry, const Setting& setting);
  void assign(const std::string& name, const Setting& setting);
  [[noreturn]] void refuse(const std::string& name, const std::string& origin) const;
  YAML::Node resolve(const Key& key, int depth) const;
  YAML::Node interpolate(const YAML::Node& node, const Key& key, int depth) const;

  std::span<const Key> keys_;
  std::string file_;  ///< the file being merged; empty for an override
  std::map<std::string, Setting> settings_;
};

}  // namespace lockstep
