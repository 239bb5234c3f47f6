#include "worker/tokenizer/tokenizer_class.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep::tokenization {
namespace {

using NamedClass = std::pair<std::string_view, TokenizerClass>;

/// Each name may also have "Fast" at its end.
constexpr std::array<NamedClass, 8> classes = {{{"BertTokenizer", TokenizerClass::bert},
                                                {"DistilBertTokenizer", TokenizerClass::bert},
                                                {"GPT2Tokenizer", TokenizerClass::gpt2},
                                                {"LlamaTokenizer", TokenizerClass::llama},
                                                {"PreTrainedTokenizerFast", TokenizerClass::generic},
                                                {"Qwen2Tokenizer", TokenizerClass::qwen2},
                                                {"RobertaTokenizer", TokenizerClass::roberta},
                                                {"TokenizersBackend", TokenizerClass::generic}}};

std::string_view without_fast(std::string_view name) {
  return name.ends_with("Fast") ? name.substr(0, name.size() - 4) : name;
}

TokenizerClass read_class_name(const JsonNode& node) {
  std::vector<std::string> names;
  for (const auto& [name, tokenizer_class] : classes) {
    if (without_fast(name) == without_fast(node.string())) return tokenizer_class;
    names.emplace_back(name);
  }
  node.refuse(join(names));
}

/// For some model types AutoTokenizer distrusts the class that tokenizer_config.json names.
std::optional<TokenizerClass> imposed_class(const std::string& model_type, const JsonNode& description,
                                            const ModelSpec& model) {
  if ((model_type == "mistral" || model_type == "modernbert") && !description.is_missing()) {
    return TokenizerClass::generic;
  }
  // WordPiece and `bytes`, which have no merges, are no Qwen2 tokenizers under a wrong name.
  if (model_type == "qwen2" && !model.merges.empty()) return TokenizerClass::qwen2;
  return std::nullopt;
}

std::optional<TokenizerClass> declared_class(const SourceFiles& source, const JsonNode& options,
                                             const JsonNode& description, const ModelSpec& model) {
  const JsonNode model_config = source.json("config.json");
  const std::string model_type = model_config["model_type"].string_or("");
  if (!options["tokenizer_class"].is_null()) {
    const auto imposed = imposed_class(model_type, description, model);
    return imposed ? *imposed : read_class_name(options["tokenizer_class"]);
  }
  if (!model_config["tokenizer_class"].is_null()) return read_class_name(model_config["tokenizer_class"]);
  if (model_type == "bert" || model_type == "distilbert") return TokenizerClass::bert;
  if (model_type == "roberta") return TokenizerClass::roberta;
  if (model_type == "gpt2") return TokenizerClass::gpt2;
  if (model_type == "qwen2") return imposed_class(model_type, description, model);
  return std::nullopt;
}

/// For files whose config.json is missing or does not tell. A tokenizer.json without options runs as written.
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

}  // namespace

std::string_view class_name(TokenizerClass tokenizer_class) {
  return std::ranges::find(classes, tokenizer_class, &NamedClass::second)->first;
}

TokenizerClass choose_class(const SourceFiles& source, const JsonNode& options, const JsonNode& description,
                            const ModelSpec& model) {
  const TokenizerClass chosen =
      declared_class(source, options, description, model).value_or(likely_class(options, description, model));
  check_class_fits(chosen, description, model);
  return chosen;
}

}  // namespace lockstep::tokenization
