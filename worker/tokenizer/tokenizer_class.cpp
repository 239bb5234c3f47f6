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
constexpr std::array<NamedClass, 11> classes = {{{"BertTokenizer", TokenizerClass::bert},
                                                 {"DistilBertTokenizer", TokenizerClass::bert},
                                                 {"GemmaTokenizer", TokenizerClass::gemma},
                                                 {"GPT2Tokenizer", TokenizerClass::gpt2},
                                                 {"LlamaTokenizer", TokenizerClass::llama},
                                                 {"MPNetTokenizer", TokenizerClass::mpnet},
                                                 {"PreTrainedTokenizerFast", TokenizerClass::generic},
                                                 {"Qwen2Tokenizer", TokenizerClass::qwen2},
                                                 {"RobertaTokenizer", TokenizerClass::roberta},
                                                 {"TokenizersBackend", TokenizerClass::generic},
                                                 {"XLMRobertaTokenizer", TokenizerClass::xlm_roberta}}};

std::string_view without_fast(std::string_view name) {
  return name.ends_with("Fast") ? name.substr(0, name.size() - 4) : name;
}

std::optional<TokenizerClass> find_class(const JsonNode& node) {
  for (const auto& [name, tokenizer_class] : classes) {
    if (without_fast(name) == without_fast(node.string())) return tokenizer_class;
  }
  return std::nullopt;
}

/// Null unless a file names a class.
JsonNode written_name(const SourceFiles& source, const JsonNode& options) {
  return options["tokenizer_class"].is_null() ? source.json("config.json")["tokenizer_class"]
                                              : options["tokenizer_class"];
}

/// Beside some types of model, `transformers` 5 takes the defaults of another class than the named one.
std::optional<TokenizerClass> imposed_class(const SourceFiles& source, const JsonNode& description,
                                            const ModelSpec& model) {
  const std::string type = source.json("config.json")["model_type"].string_or("");
  if (imposes_generic_class(type) && !description.is_missing()) return TokenizerClass::generic;
  // WordPiece and `bytes`, which have no merges, are no Qwen2 tokenizers under a wrong name.
  if (type == "qwen2" && !model.merges.empty()) return TokenizerClass::qwen2;
  return std::nullopt;
}

std::optional<TokenizerClass> class_of_type(const std::string& model_type, const ModelSpec& model) {
  if (model_type == "bert" || model_type == "distilbert") return TokenizerClass::bert;
  if (model_type == "roberta") return TokenizerClass::roberta;
  if (model_type == "gpt2") return TokenizerClass::gpt2;
  if (model_type == "xlm-roberta") return TokenizerClass::xlm_roberta;
  // MPNet's special tokens would be new to BERT's vocabulary, and Gemma's to any other.
  if (model_type == "mpnet" && model.vocabulary.find("<s>")) return TokenizerClass::mpnet;
  if (model_type.starts_with("gemma3") && model.vocabulary.find("<bos>")) return TokenizerClass::gemma;
  if ((model_type == "qwen2" || model_type == "qwen3") && !model.merges.empty()) return TokenizerClass::qwen2;
  return std::nullopt;
}

ModelKind kind_of_class(TokenizerClass tokenizer_class) {
  if (is_wordpiece(tokenizer_class)) return ModelKind::wordpiece;
  return tokenizer_class == TokenizerClass::xlm_roberta ? ModelKind::unigram : ModelKind::bpe;
}

/// For files whose config.json is missing or does not tell.
TokenizerClass likely_class(const JsonNode& options, const JsonNode& description, const ModelSpec& model) {
  if (!description.is_missing() && options.is_missing()) return TokenizerClass::generic;
  if (model.kind == ModelKind::wordpiece) return TokenizerClass::bert;
  if (model.kind == ModelKind::unigram) {
    const bool xlm_roberta = model.vocabulary.find("<s>") == 0 && model.vocabulary.find("<mask>");
    return xlm_roberta ? TokenizerClass::xlm_roberta : TokenizerClass::generic;
  }
  if (description.is_missing()) {
    return model.vocabulary.find("<s>") ? TokenizerClass::roberta : TokenizerClass::gpt2;
  }
  const bool roberta = description["post_processor"]["type"].string_or("") == "RobertaProcessing";
  return roberta ? TokenizerClass::roberta : TokenizerClass::generic;
}

}  // namespace

bool imposes_generic_class(std::string_view model_type) {
  return model_type == "mistral" || model_type == "modernbert" || model_type == "phi3";
}

std::string_view class_name(TokenizerClass tokenizer_class) {
  return std::ranges::find(classes, tokenizer_class, &NamedClass::second)->first;
}

std::optional<TokenizerClass> find_named_class(const SourceFiles& source, const JsonNode& options,
                                               const ModelSpec& model) {
  const JsonNode name = written_name(source, options);
  const auto named = name.is_null()
                         ? class_of_type(source.json("config.json")["model_type"].string_or(""), model)
                         : find_class(name);
  const bool fits = named && (named == TokenizerClass::generic || kind_of_class(*named) == model.kind);
  return fits ? named : std::nullopt;
}

TokenizerClass choose_class(const SourceFiles& source, const JsonNode& options, const JsonNode& description,
                            const ModelSpec& model) {
  if (!options["tokenizer_class"].is_null()) {
    if (const auto imposed = imposed_class(source, description, model)) return *imposed;
  }
  // Another class may do work in Python that no file describes.
  if (const JsonNode name = written_name(source, options); !name.is_null() && !find_class(name)) {
    std::vector<std::string> names;
    names.reserve(std::size(classes));
    for (const NamedClass& known : classes) names.emplace_back(known.first);
    name.refuse(join(names));
  }
  const TokenizerClass chosen =
      find_named_class(source, options, model).value_or(likely_class(options, description, model));
  if (description.is_missing() && (chosen == TokenizerClass::generic || chosen == TokenizerClass::llama ||
                                   chosen == TokenizerClass::gemma))
    throw InputError("{}: the folder's tokenizer_class needs a tokenizer.json instead", model.source);
  return chosen;
}

}  // namespace lockstep::tokenization
