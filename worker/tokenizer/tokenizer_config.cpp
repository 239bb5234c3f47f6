#include "worker/tokenizer/tokenizer_config.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep::tokenization {
namespace {

/// In the order in which tokens that the vocabulary lacks get their ids.
constexpr std::array<std::string_view, 7> roles = {"bos_token", "eos_token", "unk_token", "sep_token",
                                                   "pad_token", "cls_token", "mask_token"};

/// By role; empty where the class has none.
std::array<std::string_view, roles.size()> default_tokens(TokenizerClass tokenizer_class) {
  switch (tokenizer_class) {
    case TokenizerClass::bert:
      return {"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
    case TokenizerClass::roberta:
      return {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};
    case TokenizerClass::gpt2:
      return {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"};
    case TokenizerClass::generic:
      break;
  }
  return {};
}

TokenizerClass read_class_name(const JsonNode& node) {
  std::string_view name = node.string();
  if (name.ends_with("Fast")) name.remove_suffix(4);
  if (name == "BertTokenizer" || name == "DistilBertTokenizer") return TokenizerClass::bert;
  if (name == "RobertaTokenizer") return TokenizerClass::roberta;
  if (name == "GPT2Tokenizer") return TokenizerClass::gpt2;
  if (name == "PreTrainedTokenizer" || name == "TokenizersBackend") return TokenizerClass::generic;
  node.refuse(
      "BertTokenizer, DistilBertTokenizer, GPT2Tokenizer, PreTrainedTokenizerFast, RobertaTokenizer, "
      "TokenizersBackend");
}

std::optional<TokenizerClass> declared_class(const SourceFiles& source, const JsonNode& options) {
  if (!options["tokenizer_class"].is_null()) return read_class_name(options["tokenizer_class"]);
  const JsonNode model_config = source.json("config.json");
  if (!model_config["tokenizer_class"].is_null()) return read_class_name(model_config["tokenizer_class"]);
  const std::string model_type = model_config["model_type"].string_or("");
  if (model_type == "bert" || model_type == "distilbert") return TokenizerClass::bert;
  if (model_type == "roberta") return TokenizerClass::roberta;
  if (model_type == "gpt2") return TokenizerClass::gpt2;
  return std::nullopt;
}

/// For files that came without their config.json. A tokenizer.json without options runs as written.
TokenizerClass likely_class(const JsonNode& options, const JsonNode& description, const ModelSpec& model) {
  if (!description.is_missing() && options.is_missing()) return TokenizerClass::generic;
  if (model.kind == ModelKind::wordpiece) return TokenizerClass::bert;
  if (description.is_missing()) {
    return model.vocabulary.find("<s>") ? TokenizerClass::roberta : TokenizerClass::gpt2;
  }
  const bool roberta = description["post_processor"]["type"].string_or("") == "RobertaProcessing";
  return roberta ? TokenizerClass::roberta : TokenizerClass::generic;
}

void check_class_fits(TokenizerClass tokenizer_class, const JsonNode& description, const ModelSpec& model) {
  if (tokenizer_class == TokenizerClass::generic) {
    if (!description.is_missing()) return;
    throw InputError("{}: the folder's tokenizer_class needs a tokenizer.json instead", model.source);
  }
  const bool wordpiece = model.kind == ModelKind::wordpiece;
  if (wordpiece == (tokenizer_class == TokenizerClass::bert)) return;
  throw InputError(
      "{}: the model is {}, but the folder's tokenizer_class or model_type asks for {}; set the right "
      "tokenizer_class in tokenizer_config.json (PreTrainedTokenizerFast runs tokenizer.json as written)",
      model.source, wordpiece ? "WordPiece" : "BPE", wordpiece ? "BPE" : "WordPiece");
}

JsonNode listed_tokens(const JsonNode& file) {
  const JsonNode extra = file["extra_special_tokens"];
  return extra.is_missing() ? file["additional_special_tokens"] : extra;
}

/// Special tokens without a standard role: those under keys such as "image_token", then the listed ones.
void append_extra_tokens(const JsonNode& file, std::vector<AddedToken>& tokens) {
  for (const auto& [key, value] : file.members()) {
    if (key.ends_with("_token") && value.is_string() && std::ranges::find(roles, key) == roles.end()) {
      tokens.push_back(read_added_token(value, true));
    }
  }
  const JsonNode listed = listed_tokens(file);
  if (listed.is_object()) {
    for (const auto& [key, value] : listed.members()) tokens.push_back(read_added_token(value, true));
  } else {
    for (const JsonNode& item : listed.items()) tokens.push_back(read_added_token(item, true));
  }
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
    tokens[id.index()] = {.content = content, .normalized = !special.contains(content)};
  }
  for (const JsonNode& item : description["added_tokens"].items()) {
    tokens[item["id"].index()] = read_added_token(item, false);
  }
  return tokens;
}

void read_tokens(const SourceFiles& source, const JsonNode& options, const JsonNode& description,
                 TokenizerConfig& config) {
  const JsonNode decoder = options["added_tokens_decoder"];
  const JsonNode token_map = decoder.is_missing() ? source.json("special_tokens_map.json") : JsonNode();

  std::vector<AddedToken> special;
  std::set<std::string> declared_special;
  const auto defaults = default_tokens(config.tokenizer_class);
  for (std::size_t i = 0; i < roles.size(); ++i) {
    const JsonNode node = token_map[roles[i]].is_missing() ? options[roles[i]] : token_map[roles[i]];
    if (!node.is_null()) {
      special.push_back(read_added_token(node, true));
      declared_special.insert(special.back().content);
    } else if (node.is_missing() && !defaults[i].empty()) {
      special.push_back({.content = std::string(defaults[i])});
    } else {
      continue;
    }
    config.special_tokens.emplace(roles[i], special.back().content);
  }
  const std::size_t with_role = special.size();
  append_extra_tokens(options, special);
  for (std::size_t i = with_role; i < special.size(); ++i) declared_special.insert(special[i].content);
  // A list in the options hides the map's list under its old name.
  const bool options_have_list = !listed_tokens(options).is_missing() && !listed_tokens(options).is_object();
  if (!options_have_list || token_map["additional_special_tokens"].is_missing()) {
    append_extra_tokens(token_map, special);
  }

  std::vector<AddedToken>& tokens = config.added_tokens;
  if (config.tokenizer_class == TokenizerClass::generic) {
    for (const JsonNode& item : description["added_tokens"].items()) {
      tokens.push_back(read_added_token(item, false));
    }
  }
  for (auto& [id, token] : numbered_tokens(source, decoder, description, declared_special)) {
    tokens.push_back(std::move(token));
  }
  std::set<std::string> listed;
  for (const AddedToken& token : tokens) listed.insert(token.content);
  for (AddedToken& token : special) {
    if (!listed.contains(token.content)) tokens.push_back(std::move(token));
  }
}

bool read_truncates_left(const JsonNode& node) {
  const std::string side = node.string_or("right");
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
  config.tokenizer_class =
      declared_class(source, options).value_or(likely_class(options, description, model));
  check_class_fits(config.tokenizer_class, description, model);
  read_tokens(source, options, description, config);

  BertNormalizerOptions& bert = config.bert_normalizer;
  bert.lowercase = options["do_lower_case"].boolean_or(true);
  bert.strip_accents = options["strip_accents"].boolean_or(bert.lowercase);
  bert.space_ideographs = options["tokenize_chinese_chars"].boolean_or(true);
  config.add_prefix_space = options["add_prefix_space"].boolean_or(false);
  config.add_bos_token = options["add_bos_token"].boolean_or(false);
  config.add_eos_token = options["add_eos_token"].boolean_or(false);
  config.truncate_left = read_truncates_left(options["truncation_side"]);
  return config;
}

}  // namespace lockstep::tokenization
