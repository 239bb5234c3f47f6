#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/tokenizer/agreement.hpp"
#include "worker/tokenizer/description.hpp"
#include "worker/tokenizer/pipeline.hpp"
#include "worker/tokenizer/stages.hpp"
#include "worker/tokenizer/tokenizer.hpp"

// Rewrites a tokenizer's files, so that Lockstep and `transformers` both read the change.
namespace lockstep {
namespace {

using nlohmann::json;
using tokenization::AddedToken;
using tokenization::JsonNode;
using tokenization::Pipeline;
using tokenization::SourceFiles;
using tokenization::TokenizerClass;

constexpr const char* setting = "tokenizer.special_tokens";

bool names_the_list(const std::string& name) {
  return name == "additional_special_tokens" || name == "extra_special_tokens";
}

void check_name(const std::string& name) {
  std::vector<std::string> names(tokenization::roles.begin(), tokenization::roles.end());
  names.emplace_back("additional_special_tokens");
  if (names_the_list(name) || std::ranges::find(names, name) != names.end()) return;
  throw InputError("{}: unknown key '{}'{}; the keys are {}", setting, name, did_you_mean(name, names),
                   join(names));
}

/// Adds a token to `config`, and returns its text. One that was added before keeps its options, unless `node`
/// gives some.
std::string add_token(const JsonNode& node, tokenization::TokenizerConfig& config) {
  if (!node.is_string() && !node.is_object()) {
    node.fail(R"(must be a token's text; in YAML, put one such as "[PAD]" in quotes)");
  }
  AddedToken token = read_added_token(node, true);
  if (token.content.empty()) node.fail("must not be empty");
  for (const AddedToken& known : config.added_tokens) {
    if (node.is_string() && known.content == token.content) token = known;
  }
  token.special = true;
  config.added_tokens.push_back(token);
  return token.content;
}

void add_tokens(const std::map<std::string, std::string>& json_by_name, Pipeline& pipeline) {
  std::vector<std::string> members;
  for (const auto& [name, text] : json_by_name) {
    check_name(name);
    members.push_back(fmt::format(R"("{}": {})", name, text));
  }
  tokenization::TokenizerConfig& config = pipeline.config;
  const JsonNode tokens = JsonNode::parse("{" + join(members) + "}", setting);
  for (const std::string_view role : tokenization::roles) {
    if (!tokens[role].is_missing())
      config.special_tokens[std::string(role)] = add_token(tokens[role], config);
  }
  for (const auto& [name, list] : tokens.members()) {
    if (!names_the_list(name)) continue;
    for (const JsonNode& item : list.items()) config.extra_tokens.push_back(add_token(item, config));
  }
  pipeline.added_tokens =
      number_added_tokens(config.added_tokens, pipeline.model->vocabulary(), pipeline.normalize);
}

/// tokenizer_config.json, to be changed. It names the class, which may have been guessed from the lack of it.
json options_of(const Pipeline& pipeline, const FileSet& files) {
  const auto file = files.find("tokenizer_config.json");
  json options = file == files.end() ? json::object() : json::parse(file->second);
  if (options["tokenizer_class"].is_null())
    options["tokenizer_class"] = class_name(pipeline.config.tokenizer_class);
  return options;
}

void write_options(const json& options, FileSet& files) {
  files["tokenizer_config.json"] = options.dump(2) + "\n";
}

/// With `added_tokens_decoder`, tokenizer_config.json alone decides, so it gets all that the older files
/// said.
void write_tokens(const Pipeline& pipeline, json options, FileSet& files) {
  for (const std::string_view role : tokenization::roles) {
    const auto token = pipeline.config.special_tokens.find(std::string(role));
    options[role] = token == pipeline.config.special_tokens.end() ? json() : json(token->second);
  }
  json& listed = options["additional_special_tokens"] = json::array();
  for (const std::string& content : pipeline.config.extra_tokens) {
    if (std::find(listed.begin(), listed.end(), content) == listed.end()) listed.push_back(content);
  }
  // That key would hide the list. Tokens with names of their own can stand beside the roles instead.
  if (const json named = options["extra_special_tokens"]; named.is_object()) options.update(named);
  options.erase("extra_special_tokens");
  json& by_id = options["added_tokens_decoder"] = json::object();
  for (const auto& [id, token] : pipeline.added_tokens.by_id) by_id[std::to_string(id)] = describe(token);
  write_options(options, files);
  files.erase("special_tokens_map.json");
  files.erase("added_tokens.json");
}

void write_description(json description, FileSet& files) {
  files["tokenizer.json"] = tokenization::description_text(std::move(description));
}

/// Names the class that runs tokenizer.json as written, and spells out what the former one implied.
void make_generic(const Pipeline& pipeline, FileSet& files, const std::string& origin) {
  json options = options_of(pipeline, files);
  options["tokenizer_class"] = class_name(TokenizerClass::generic);
  options["model_input_names"] = input_names({files, origin}, pipeline);
  const TokenizerClass former = pipeline.config.tokenizer_class;
  if (former == TokenizerClass::llama || former == TokenizerClass::gemma)
    options.emplace("padding_side", "left");
  options.erase("auto_map");
  options.erase("add_prefix_space");
  const JsonNode splitter = pipeline.stages["pre_tokenizer"];
  if (splitter["type"].string_or("") == "ByteLevel")
    options["add_prefix_space"] = splitter["add_prefix_space"].boolean_or(true);
  write_description(describe({files, origin}, pipeline), files);
  write_tokens(pipeline, std::move(options), files);
}

/// Whether the options have changed what tokenizer.json says.
bool overrides_description(const Pipeline& pipeline) {
  const JsonNode& description = pipeline.description;
  if (description.is_missing()) return false;
  const auto differs = [&](const auto& stage) {
    return stage.second.value() != description[stage.first].value();
  };
  return std::ranges::any_of(pipeline.stages.members(), differs);
}

}  // namespace

void Tokenizer::name_class(FileSet& files, const std::string& origin) {
  if (!tokenization::SourceFiles{files, origin}.json("tokenizer_config.json")["tokenizer_class"].is_null())
    return;
  FileSet own = files;
  own.erase("config.json");
  write_options(options_of(tokenization::read_pipeline({own, origin}), files), files);
}

void Tokenizer::make_portable(FileSet& files, const std::string& origin, bool stands_alone) {
  const SourceFiles source{files, origin};
  tokenization::Pipeline pipeline;
  try {
    pipeline = read_pipeline(source);
  } catch (const InputError&) {
    return;  // the constructor reports it, after the faults of the model that explain it
  }
  if (!class_agrees(source, pipeline)) return make_generic(pipeline, files, origin);
  if (overrides_description(pipeline)) write_description(describe(source, pipeline), files);
  const bool needs_name = stands_alone && source.json("tokenizer_config.json")["tokenizer_class"].is_null();
  if (input_names_agree(source, pipeline) && !needs_name) return;
  json options = options_of(pipeline, files);
  options["model_input_names"] = input_names(source, pipeline);
  write_options(options, files);
}

void Tokenizer::protect_generic_class(FileSet& files) {
  if (!files.contains("config.json") || !files.contains("tokenizer_config.json")) return;
  auto model = nlohmann::ordered_json::parse(files.at("config.json"));
  json options = json::parse(files.at("tokenizer_config.json"));
  const std::string generic(class_name(TokenizerClass::generic));
  if (options["tokenizer_class"] != generic) return;
  // llama.cpp's converter knows Phi-4's tokenizer by this name. Beside a Phi model, both versions of
  // `transformers` still run tokenizer.json as written.
  if (model["model_type"] == "phi3" && files.contains("tokenizer.json") &&
      json::parse(files.at("tokenizer.json"))["decoder"]["type"] == "ByteLevel") {
    options["tokenizer_class"] = "GPT2Tokenizer";
    return write_options(options, files);
  }
  if (model["model_type"] != "qwen2") return;
  model["tokenizer_class"] = generic;
  files.at("config.json") = model.dump(2) + "\n";
  options.erase("tokenizer_class");
  write_options(options, files);
}

void Tokenizer::add_prefix_space(FileSet& files, const std::string& origin) {
  const SourceFiles source{files, origin};
  const tokenization::Pipeline pipeline = read_pipeline(source);
  if (!tokenization::has_step(pipeline.stages["pre_tokenizer"].value(), "ByteLevel")) return;
  const Tokenizer tokenizer(files, origin);
  if (tokenizer.encode_plain("a") == tokenizer.encode_plain(" a") ||
      tokenization::has_step(pipeline.stages["normalizer"].value(), "Prepend"))
    return;
  json description = describe(source, pipeline);
  json options = options_of(pipeline, files);
  options["model_input_names"] = input_names(source, pipeline);
  if (description["pre_tokenizer"]["type"] == "ByteLevel") {
    description["pre_tokenizer"]["add_prefix_space"] = true;
    options["add_prefix_space"] = true;
  } else {
    // Inside a Sequence, ByteLevel would put a space before every piece.
    json steps = json::array({{{"type", "Prepend"}, {"prepend", " "}}});
    if (!description["normalizer"].is_null()) steps.insert(steps.begin(), description["normalizer"]);
    description["normalizer"] = {{"type", "Sequence"}, {"normalizers", steps}};
  }
  write_description(std::move(description), files);
  write_options(options, files);
  make_portable(files, origin);
}

void Tokenizer::set_special_tokens(FileSet& files, const std::map<std::string, std::string>& json_by_name) {
  if (json_by_name.empty()) return;
  const std::string origin = "the tokenizer";
  tokenization::Pipeline pipeline = tokenization::read_pipeline({files, origin});
  add_tokens(json_by_name, pipeline);
  if (files.contains("tokenizer.json")) write_description(describe({files, origin}, pipeline), files);
  write_tokens(pipeline, options_of(pipeline, files), files);
  make_portable(files, origin);
}

}  // namespace lockstep
