#include "worker/tokenizer/tokenizer_config.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <utility>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep::tokenization {
namespace {

/// By role; empty where the class has none.
std::array<std::string_view, roles.size()> default_tokens(TokenizerClass tokenizer_class) {
  switch (tokenizer_class) {
    case TokenizerClass::bert:
      return {"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
    case TokenizerClass::roberta:
    case TokenizerClass::xlm_roberta:
      return {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};
    case TokenizerClass::mpnet:
      return {"<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"};
    case TokenizerClass::gemma:
      return {"<bos>", "<eos>", "<unk>", "", "<pad>", "", "<mask>"};
    case TokenizerClass::gpt2:
      return {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"};
    case TokenizerClass::llama:
      return {"<s>", "</s>", "<unk>"};
    case TokenizerClass::qwen2:
      return {"", "<|endoftext|>", "<|endoftext|>", "", "<|endoftext|>"};
    case TokenizerClass::generic:
      break;
  }
  return {};
}

JsonNode listed_tokens(const JsonNode& file) {
  const JsonNode extra = file["extra_special_tokens"];
  return extra.is_list() ? extra : file["additional_special_tokens"];
}

/// Special tokens without a standard role: those under keys such as "image_token", then the listed ones.
void append_extra_tokens(const JsonNode& file, std::vector<AddedToken>& tokens) {
  for (const auto& [key, value] : file.members()) {
    if (key.ends_with("_token") && value.is_string() && std::ranges::find(roles, key) == roles.end()) {
      tokens.push_back(read_added_token(value, true));
    }
  }
  if (const JsonNode named = file["extra_special_tokens"]; named.is_object()) {
    for (const auto& [key, value] : named.members()) tokens.push_back(read_added_token(value, true));
  }
  for (const JsonNode& item : listed_tokens(file).items()) tokens.push_back(read_added_token(item, true));
}

/// The tokens that the files list with ids, by id. `added_tokens_decoder` replaces the two older lists.
std::map<std::int64_t, AddedToken> numbered_tokens(const SourceFiles& source, const JsonNode& decoder,
                                                   const JsonNode& description,
                                                   const std::set<std::string>& special) {
  std::map<std::int64_t, AddedToken> tokens;
  for (const auto& [key, value] : decoder.members()) {
    const auto id = parse_integer(key);
    if (!id) value.fail("must have a token id as its key");
    tokens[*id] = read_added_token(value, false);
  }
  if (!decoder.is_missing()) return tokens;
  for (const auto& [content, id] : source.json("added_tokens.json").members()) {
    tokens[id.index()] = {
        .content = content, .normalized = !special.contains(content), .special = special.contains(content)};
  }
  for (const JsonNode& item : description["added_tokens"].items()) {
    tokens[item["id"].index()] = read_added_token(item, false);
  }
  return tokens;
}

/// The special tokens of the options, special_tokens_map.json and the class's defaults.
struct SpecialTokens {
  std::vector<AddedToken> tokens;  ///< those with a role first
  std::set<std::string> declared;  ///< those that are special in added_tokens.json too
};

/// Also sets the config's `special_tokens` and `extra_tokens`.
SpecialTokens read_special_tokens(const JsonNode& options, const JsonNode& token_map,
                                  TokenizerConfig& config) {
  std::vector<AddedToken> special;
  std::set<std::string> declared;
  const auto defaults = default_tokens(config.tokenizer_class);
  for (std::size_t i = 0; i < roles.size(); ++i) {
    const JsonNode node = token_map[roles[i]].is_missing() ? options[roles[i]] : token_map[roles[i]];
    if (!node.is_null()) {
      special.push_back(read_added_token(node, true));
      declared.insert(special.back().content);
    } else if (node.is_missing() && !defaults[i].empty()) {
      special.push_back({.content = std::string(defaults[i]), .special = true});
    } else {
      continue;
    }
    config.special_tokens.emplace(roles[i], special.back().content);
  }
  const std::size_t with_role = special.size();
  append_extra_tokens(options, special);
  for (std::size_t i = with_role; i < special.size(); ++i) declared.insert(special[i].content);
  // A list in the options hides the map's list under its old name.
  if (listed_tokens(options).is_missing() || token_map["additional_special_tokens"].is_missing()) {
    append_extra_tokens(token_map, special);
  }
  for (std::size_t i = with_role; i < special.size(); ++i) config.extra_tokens.push_back(special[i].content);
  return {std::move(special), std::move(declared)};
}

void read_tokens(const SourceFiles& source, const JsonNode& options, const JsonNode& description,
                 TokenizerConfig& config) {
  const JsonNode decoder = options["added_tokens_decoder"];
  const JsonNode token_map = decoder.is_missing() ? source.json("special_tokens_map.json") : JsonNode();
  const SpecialTokens special = read_special_tokens(options, token_map, config);

  std::vector<AddedToken>& tokens = config.added_tokens;
  for (const JsonNode& item : description["added_tokens"].items())
    tokens.push_back(read_added_token(item, false));
  for (auto& [id, token] : numbered_tokens(source, decoder, description, special.declared)) {
    tokens.push_back(std::move(token));
  }
  std::set<std::string> listed;
  for (const AddedToken& token : tokens) listed.insert(token.content);
  for (const AddedToken& token : special.tokens) {
    if (!listed.contains(token.content)) tokens.push_back(token);
  }
  for (const auto& [role, content] : config.special_tokens) {
    for (AddedToken& token : tokens) token.special = token.special || token.content == content;
  }
}

/// Of several templates, that named "default".
std::string read_chat_template(const SourceFiles& source, const JsonNode& node) {
  if (source.has("chat_template.jinja")) {
    AlignedText text{source.files.at("chat_template.jinja"), {}};
    if (text.bytes.starts_with("\uFEFF")) text.bytes.erase(0, 3);
    text.replace(literal_pattern("\r\n"), "\n");
    return text.bytes;
  }
  if (node.is_object()) return node["default"].string_or("");
  if (!node.is_list()) return node.is_string() ? node.string() : "";
  for (const JsonNode& item : node.items()) {
    if (item["name"].string() == "default") return item["template"].string();
  }
  return "";
}

bool read_truncates_left(const JsonNode& node, const JsonNode& description) {
  if (node.is_null()) return description["truncation"]["direction"].string_or("") == "Left";
  const std::string& side = node.string();
  if (side != "left" && side != "right") node.refuse("left, right");
  return side == "left";
}

}  // namespace

TokenizerConfig read_tokenizer_config(const SourceFiles& source, const JsonNode& description,
                                      const ModelSpec& model) {
  const JsonNode options = source.json("tokenizer_config.json");
  if (options["split_special_tokens"].boolean_or(false)) {
    options["split_special_tokens"].fail("is set, which is not supported");
  }
  TokenizerConfig config;
  config.tokenizer_class = choose_class(source, options, description, model);
  config.named_class = find_named_class(source, options, model);
  read_tokens(source, options, description, config);
  config.truncate_left = read_truncates_left(options["truncation_side"], description);
  config.cleans_up_spaces =
      model.kind != ModelKind::bpe && options["clean_up_tokenization_spaces"].boolean_or(false);
  config.chat_template = read_chat_template(source, options["chat_template"]);
  return config;
}

}  // namespace lockstep::tokenization
