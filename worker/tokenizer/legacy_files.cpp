#include "worker/tokenizer/legacy_files.hpp"

#include <utility>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

/// Without the white space at their ends, which covers the carriage return of a Windows file.
std::vector<std::string> read_lines(const SourceFiles& source, const std::string& name) {
  std::vector<std::string> lines = split(source.files.at(name), '\n');
  if (!lines.empty() && lines.back().empty()) lines.pop_back();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (!is_valid_utf8(lines[i])) throw InputError("{}:{}: this is not UTF-8", source.label(name), i + 1);
    lines[i].resize(without_trailing_space(lines[i]).size());
  }
  return lines;
}

ModelSpec read_wordpiece(const SourceFiles& source) {
  ModelSpec spec;
  spec.kind = ModelKind::wordpiece;
  spec.source = source.label("vocab.txt");
  TokenId id = 0;
  for (std::string& token : read_lines(source, "vocab.txt")) spec.vocabulary.add(std::move(token), id++);
  return spec;
}

ModelSpec read_bpe(const SourceFiles& source) {
  ModelSpec spec;
  spec.kind = ModelKind::bpe;
  spec.source = source.label("vocab.json") + " and merges.txt";
  spec.vocabulary = read_vocabulary(source.json("vocab.json"));
  std::size_t number = 0;
  for (const std::string& line : read_lines(source, "merges.txt")) {
    ++number;
    if (line.empty() || line.starts_with("#version")) continue;
    auto merge = parse_merge(line);
    if (!merge) {
      throw InputError("{}:{}: a merge must be two tokens with a blank between them",
                       source.label("merges.txt"), number);
    }
    spec.merges.push_back(std::move(*merge));
  }
  return spec;
}

}  // namespace

ModelSpec read_legacy_model(const SourceFiles& source) {
  if (source.has("vocab.txt")) return read_wordpiece(source);
  if (source.has("vocab.json") && source.has("merges.txt")) return read_bpe(source);
  throw InputError(
      "{} has no tokenizer: it needs tokenizer.json, or vocab.txt, or vocab.json and merges.txt. A "
      "SentencePiece tokenizer.model alone cannot be read: convert it in Python with "
      "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER), and set tokenizer_name: FOLDER",
      source.origin);
}

}  // namespace lockstep::tokenization
