#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files.hpp"

// How a model turns a text into one vector, as sentence-transformers declares it in modules.json and the
// files beside that.
namespace lockstep {

/// `separator` is StarEncoder's, which that library lacks.
enum class TokenPooling { cls, max, mean, mean_sqrt_length, weighted_mean, last, separator };

enum class DenseActivation { identity, tanh, relu, leaky_relu, gelu, silu, sigmoid };

struct DenseModule {
  std::string folder;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  bool bias = true;
  DenseActivation activation = DenseActivation::tanh;
  bool normalises_input = false;  ///< a Normalize module comes before it
  bool is_new = false;            ///< the model's files may lack its weights
};

struct EmbeddingModules {
  std::vector<TokenPooling> pooling;  ///< laid side by side; empty for a model that declares none
  bool pools_prompt = true;
  std::vector<DenseModule> dense;
  bool normalises = false;
  std::optional<std::int64_t> dimensions;  ///< only that many of the first are kept, after all else

  std::optional<std::int64_t> max_length;
  bool lowercases = false;
  std::map<std::string, std::string> prompts;  ///< by name
  std::string default_prompt_name;
  std::string similarity = "cosine";

  /// Each is empty if there is none. The default prompt stands in for the other two.
  std::string default_prompt() const;
  std::string query_prompt() const;
  std::string document_prompt() const;
};

namespace file_names {
inline constexpr const char* modules = "modules.json";
inline constexpr const char* modules_config = "config_sentence_transformers.json";
}  // namespace file_names

/// A file's content, if the model has it.
using ReadModelFile = std::function<std::optional<std::string>(const std::string& name)>;

/// Refuses, by name, a module or a setting that Lockstep cannot compute. `origin` is the model, for messages.
EmbeddingModules read_embedding_modules(const ReadModelFile& read, const std::string& origin);
EmbeddingModules read_embedding_modules(const FileSet& files, const std::string& origin);

/// Whether modules.json has more than the transformer, which is all that a reranker's has.
bool has_embedding_modules(const std::string& modules_json, const std::string& origin);

/// In the form that all versions of that library read, without the weights. `pooling` has no `separator`.
FileSet write_embedding_modules(const EmbeddingModules& modules, std::int64_t hidden_size);

}  // namespace lockstep
