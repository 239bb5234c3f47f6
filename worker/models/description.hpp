#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "worker/models/architecture.hpp"

namespace lockstep {

/// A Hugging Face config.json with the user's overrides. Keys that Lockstep does not read are kept.
/// A key may reach into an object, as `norm_kwargs.eps` does.
class ModelDescription {
 public:
  /// `overrides` has JSON text by key. `origin` names the file in error messages.
  ModelDescription(const std::string& text, const std::map<std::string, std::string>& overrides,
                   std::string origin);
  ModelDescription(ModelDescription&&) noexcept;
  ModelDescription& operator=(ModelDescription&&) noexcept;
  ~ModelDescription();

  /// Refuses an unknown one.
  std::string model_type();

  /// Refuses a value that makes no model, and an override of an unknown key.
  Architecture architecture();

  /// The class names, by id, if it names a `transformers` class with this ending: none for a single output.
  std::optional<std::vector<std::string>> classes(
      const std::string& ending = "ForSequenceClassification") const;

  /// Whether its problem_type says so. A single output alone may as well be a ranking score.
  bool is_regressor() const;
  bool is_multi_label() const;

  /// Whether it names a class with a masked or causal head, which an Embedder may have too.
  bool is_language_model() const;

  /// What it says of the weights' files: `bfloat16`, `float16`, or anything else for fp32.
  std::string stored_dtype() const;
  bool is_stored_in_nf4() const;

  /// Set if it describes a saved Embedder.
  std::optional<EmbedderOptions> embedder() const;

  /// config.json for this model as a classifier over `classes`, or with one output if there are none.
  /// `multi_label` stands for binary cross-entropy.
  std::string classifier_json(const Architecture& architecture, const std::vector<std::string>& classes,
                              bool multi_label) const;
  /// The same for any `transformers` class with labels, and any problem_type but an empty one.
  std::string labelled_json(const std::string& class_name, const std::vector<std::string>& classes,
                            const std::string& problem_type = "") const;
  std::string language_model_json(const Architecture& architecture) const;
  std::string embedder_json(const Architecture& architecture, const EmbedderOptions& options) const;

  const std::string& origin() const { return origin_; }
  bool is_overridden(const std::string& key) const { return overrides_.contains(key); }
  /// A key's value as it is; null if it is absent.
  nlohmann::json stored(const std::string& key) const;
  void set(const std::string& key, const nlohmann::json& value);
  /// Brings back the key's default, unless the user has set it.
  void forget(const std::string& key);

  // For the families. Each takes the key, then `transformers`' default for it.
  bool has(const std::string& key) { return find(key) != nullptr; }
  std::int64_t size(const std::string& key, std::int64_t fallback);
  /// As size(), but may be 0.
  std::int64_t count(const std::string& key, std::int64_t fallback);
  /// Nothing for null or -1.
  std::optional<std::int64_t> size_or_none(const std::string& key, std::optional<std::int64_t> fallback);
  /// Nothing for null or -1.
  std::optional<std::int64_t> token_id(const std::string& key, std::optional<std::int64_t> fallback);
  double positive(const std::string& key, double fallback);
  /// Nothing for null or -1.
  std::optional<double> positive_or_none(const std::string& key, std::optional<double> fallback);
  double probability(const std::string& key, double fallback);
  bool flag(const std::string& key, bool fallback);
  std::string choice(const std::string& key,
                     const std::vector<std::string>& choices);  ///< default: the first
  /// A list of `count` choices; empty if the key is absent.
  std::vector<std::string> choice_list(const std::string& key, const std::vector<std::string>& choices,
                                       std::int64_t count);
  /// The first `count` of a list of numbers, none of them negative; empty if the key is absent.
  std::vector<double> number_list(const std::string& key, std::int64_t count);
  Activation activation(const std::string& key, Activation fallback = Activation::gelu);
  /// Refuses an object with any other member.
  void expect_members(const std::string& key, const std::vector<std::string>& members);
  [[noreturn]] void refuse(const std::string& key, const std::string& expectation) const;

 private:
  /// Null if the key is absent.
  const nlohmann::json* locate(const std::string& key) const;
  /// Null if the key is absent or null. Notes that the key is known.
  const nlohmann::json* find(const std::string& key);
  bool is_none(const std::string& key);
  void check_overrides();
  bool names_class(const std::string& ending) const;
  nlohmann::json saved_as(const std::string& class_name) const;

  std::unique_ptr<nlohmann::json> json_;
  std::string origin_;
  std::map<std::string, bool> overrides_;  ///< whether the file had the key too
  std::set<std::string> known_;
};

}  // namespace lockstep
