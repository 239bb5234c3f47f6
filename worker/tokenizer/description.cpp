#include "worker/tokenizer/description.hpp"

#include <spdlog/fmt/fmt.h>
#include <nlohmann/json.hpp>

#include "worker/tokenizer/legacy_files.hpp"

namespace lockstep::tokenization {
namespace {

using nlohmann::json;

json describe_legacy_model(const SourceFiles& source, const ModelOptions& options) {
  const ModelSpec spec = read_legacy_model(source);
  json model;
  json& vocabulary = model["vocab"] = json::object();
  for (TokenId id = 0; id < spec.vocabulary.id_limit(); ++id) {
    if (const auto token = spec.vocabulary.token(id)) vocabulary[std::string(*token)] = id;
  }
  if (spec.kind == ModelKind::wordpiece) {
    model["type"] = "WordPiece";
    model["unk_token"] = options.unknown_token.value();
    model["continuing_subword_prefix"] = options.continuation_prefix;
    model["max_input_chars_per_word"] = options.max_word_length;
    return model;
  }
  model["type"] = "BPE";
  json& merges = model["merges"] = json::array();
  for (const auto& [left, right] : spec.merges) merges.push_back(left + " " + right);
  return model;
}

json describe_post_processor(const Pipeline& pipeline) {
  const auto spelling = [&](TokenId id) {
    const auto added = pipeline.added_tokens.ids.token(id);
    return std::string(added ? *added : pipeline.model->vocabulary().token(id).value_or(""));
  };
  const PostProcessor& templates = pipeline.post_processor;
  const TokenId first = templates.single.front().id;
  const TokenId last = templates.single.back().id;
  // Unlike a template, this one keeps blanks out of the offsets.
  if (templates == roberta_post_processor(first, last)) {
    return {{"type", "RobertaProcessing"},
            {"cls", json::array({spelling(first), first})},
            {"sep", json::array({spelling(last), last})},
            {"trim_offsets", true},
            {"add_prefix_space", pipeline.stages["pre_tokenizer"]["add_prefix_space"].boolean_or(false)}};
  }
  json special = json::object();
  const auto describe_slots = [&](const Template& slots) {
    json items = json::array();
    for (const Slot& slot : slots) {
      if (slot.kind == Slot::Kind::special) {
        const std::string name = spelling(slot.id);
        special[name] = {{"id", name}, {"ids", json::array({slot.id})}, {"tokens", json::array({name})}};
        items.emplace_back()["SpecialToken"] = {{"id", name}, {"type_id", slot.segment}};
      } else {
        items.emplace_back()["Sequence"] = {{"id", slot.kind == Slot::Kind::first ? "A" : "B"},
                                            {"type_id", slot.segment}};
      }
    }
    return items;
  };
  json result = {{"type", "TemplateProcessing"},
                 {"single", describe_slots(templates.single)},
                 {"pair", describe_slots(templates.pair)}};
  result["special_tokens"] = special;
  return result;
}

}  // namespace

json describe(const AddedToken& token) {
  return {{"content", token.content}, {"single_word", token.single_word}, {"lstrip", token.lstrip},
          {"rstrip", token.rstrip},   {"normalized", token.normalized},   {"special", token.special}};
}

json describe(const SourceFiles& source, const Pipeline& pipeline) {
  const JsonNode& written = pipeline.description;
  json description = written.value();
  if (written.is_missing()) {
    description["version"] = "1.0";
    description["model"] = describe_legacy_model(source, pipeline.model_options);
  }
  description.update(pipeline.stages.value());
  if (read_post_processor(written["post_processor"]) != pipeline.post_processor)
    description["post_processor"] = describe_post_processor(pipeline);
  json& listed = description["added_tokens"] = json::array();
  for (const auto& [id, token] : pipeline.added_tokens.by_id) listed.emplace_back(describe(token))["id"] = id;
  return description;
}

std::string description_text(json description) {
  if (!description["model"]["vocab"].is_array()) return description.dump() + "\n";
  // `tokenizers` reads a Unigram score by its digits, and dump() may round the last one another way.
  json model = std::move(description["model"]);
  std::string tokens;
  for (const json& item : model["vocab"])
    tokens += fmt::format("{}[{},{}]", tokens.empty() ? "" : ",", item[0].dump(), item[1].get<double>());
  description.erase("model");
  model.erase("vocab");
  model["type"] = "Unigram";
  const auto unclosed = [](const json& object) {
    std::string text = object.dump();
    text.pop_back();
    return text;
  };
  return fmt::format("{},\"model\":{},\"vocab\":[{}]}}}}\n", unclosed(description), unclosed(model), tokens);
}

}  // namespace lockstep::tokenization
