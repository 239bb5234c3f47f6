#pragma once

#include <string>
#include <vector>

#include "tests/support/scratch.hpp"
#include "worker/tokenizer/json_node.hpp"
#include "worker/tokenizer/tokenizer.hpp"

namespace lockstep::tokenizer_test {

using tokenization::JsonNode;
using Ids = std::vector<std::int32_t>;

inline constexpr std::int64_t unlimited = 100'000'000;

/// tests/parity/record_tokenizers.py writes these.
inline fs::path fixture_path(const fs::path& name) {
  return test::source_path("tests/fixtures/tokenizers" / name);
}

inline JsonNode fixture_json(const fs::path& name) {
  return JsonNode::parse(read_file(fixture_path(name)), name);
}

inline FileSet fixture(const std::string& folder) {
  FileSet files;
  for (const auto& entry : fs::directory_iterator(fixture_path(folder))) {
    files[entry.path().filename()] = read_file(entry.path());
  }
  return files;
}

/// A fixture with the first `from` in one of its files replaced.
inline FileSet edited(const std::string& folder, const std::string& file, const std::string& from,
                      const std::string& to) {
  FileSet files = fixture(folder);
  std::string& content = files.at(file);
  content.replace(content.find(from), from.size(), to);
  return files;
}

inline std::string load_error(const FileSet& files) {
  return test::input_error([&] { const Tokenizer tokenizer(files, "org/model"); });
}

inline std::string description_error(const std::string& folder, const std::string& from,
                                     const std::string& to) {
  return load_error(edited(folder, "tokenizer.json", from, to));
}

inline Ids ids_of(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, std::nullopt, unlimited).ids;
}

inline std::string repeated(std::string_view unit, std::size_t count) {
  std::string text;
  while (count-- > 0) text += unit;
  return text;
}

}  // namespace lockstep::tokenizer_test
