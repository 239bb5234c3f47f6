#pragma once

#include <string>

#include "common/files.hpp"
#include "worker/tokenizer/json_node.hpp"

namespace lockstep::tokenization {

/// A view of a tokenizer's files, with the folder or hub id that they came from.
struct SourceFiles {
  const FileSet& files;
  const std::string& origin;

  bool has(const std::string& name) const { return files.contains(name); }
  /// What messages call the file.
  std::string label(const std::string& name) const { return (fs::path(origin) / name).string(); }
  /// A missing node if there is no such file.
  JsonNode json(const std::string& name) const {
    return has(name) ? JsonNode::parse(files.at(name), label(name)) : JsonNode();
  }
};

}  // namespace lockstep::tokenization
