#include "worker/tasks/contrastive/embedding_model.hpp"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

std::optional<EmbedderOptions> stored_options(const OpenedModel& model) {
  return model.has_fresh_weights ? std::nullopt : model.description.embedder();
}

void add_projection(EmbeddingModules& modules, std::int64_t hidden_size, bool is_new) {
  const std::int64_t size =
      modules.dense.empty() ? hidden_size * std::ssize(modules.pooling) : modules.dense.back().outputs;
  for (const DenseActivation activation : {DenseActivation::leaky_relu, DenseActivation::identity}) {
    std::string folder = fmt::format("{}_Dense", modules.dense.size() + 2);
    while (std::ranges::count(modules.dense, folder, &DenseModule::folder) > 0) folder += '_';
    modules.dense.push_back(
        {.folder = folder, .inputs = size, .outputs = size, .activation = activation, .is_new = is_new});
  }
}

TokenPooling pooling_of(PoolingChoice choice) {
  return choice == PoolingChoice::mean   ? TokenPooling::mean
         : choice == PoolingChoice::cls  ? TokenPooling::cls
         : choice == PoolingChoice::last ? TokenPooling::last
                                         : TokenPooling::separator;
}

bool is_at_separator(const EmbeddingModules& modules) {
  return modules.pooling == std::vector{TokenPooling::separator};
}

/// Follows `contrastive.pooling`. StarEncoder's head has weights of its own, so it goes only with its
/// pooling.
void choose_pooling(EmbeddingModules& modules, TokenPooling pooling, const std::string& origin) {
  if (modules.pooling == std::vector{pooling}) return;
  if (is_at_separator(modules)) modules.dense.clear();
  if (pooling == TokenPooling::separator && !modules.dense.empty())
    throw InputError("contrastive.pooling: separator would leave out the Dense modules of {}", origin);
  modules.normalises = modules.normalises || modules.pooling.empty() || pooling == TokenPooling::separator;
  modules.pooling = {pooling};
}

}  // namespace

bool declares_embeddings(Repository& model) {
  if (!model.contains(file_names::modules)) return false;
  const fs::path modules = model.fetch(file_names::modules).value();
  // A classifier that was tuned from an embedding model may have kept that one's files.
  const bool classifies =
      model.contains(file_names::model_config) &&
      read_file(model.fetch(file_names::model_config).value()).find("Classification\"") != std::string::npos;
  return !classifies && has_embedding_modules(read_file(modules), modules.parent_path());
}

void add_module_files(Repository& model, const std::string& origin, FileSet& files) {
  FileSet found;
  const auto keep = [&](const std::string& name) {
    const auto path = model.fetch(name);
    return path ? std::optional(found[name] = read_file(*path)) : std::nullopt;
  };
  const EmbeddingModules modules = read_embedding_modules(keep, origin);
  if (modules.pooling.empty()) return;
  files.merge(found);
  for (const DenseModule& dense : modules.dense) model.fetch(dense.folder + "/" + file_names::weights);
}

void prepare_embedding_model(const Config& config, OpenedModel& model, Opening opening) {
  const EmbeddingModules modules = read_embedding_modules(model.files, model_origin(config));
  if (!config.max_seq_len && !modules.pooling.empty()) {
    const std::int64_t limit = model.architecture.max_length();
    const std::int64_t length =
        modules.max_length.value_or(std::min(limit, tokenizers_length(model).value_or(limit)));
    model.max_length = model.architecture.takes_any_length ? length : std::min(length, limit);
  }
  if (opening != Opening::fresh) return;
  // A new run reads its rows as today's do, whatever run its model is from.
  if (const auto stored = stored_options(model); stored && stored->has_plain_pairs)
    model.description.set("contrastive.pooling", "separator");
  model.files.erase("generation_config.json");
  const Tokenizer& tokenizer = model.tokenizer;
  if (tokenizer.special_tokens().contains("pad_token") || !tokenizer.eos_id()) return;
  Tokenizer::set_special_tokens(model.files,
                                {{"pad_token", nlohmann::json(tokenizer.token(*tokenizer.eos_id())).dump()}});
  model.reload(config);
}

EmbeddingModules declared_modules(const Config& config, const OpenedModel& model) {
  const std::string& origin = model_origin(config);
  EmbeddingModules modules = read_embedding_modules(model.files, origin);
  if (const auto stored = stored_options(model); stored && stored->pools_at_separator) {
    modules.pooling = {TokenPooling::separator};
    modules.normalises = true;
    modules.dense.clear();
    if (stored->projection) add_projection(modules, model.architecture.hidden_size, /*is_new=*/false);
  } else if (stored && modules.pooling.empty()) {
    throw InputError("{} has no modules.json, which says how it embeds; copy the model's whole folder",
                     origin);
  }
  const ContrastiveConfig& keys = config.contrastive;
  if (keys.pooling != PoolingChoice::automatic) choose_pooling(modules, pooling_of(keys.pooling), origin);
  if (!keys.query_prompt.empty()) modules.prompts["query"] = keys.query_prompt;
  if (!keys.document_prompt.empty()) modules.prompts["document"] = keys.document_prompt;
  modules.max_length = model.max_length;
  return modules;
}

EmbedderPlan plan_embedder(const Config& config, const OpenedModel& model, bool one_text, bool evaluating) {
  const Architecture& architecture = model.architecture;
  const std::optional<EmbedderOptions> stored = stored_options(model);
  if (one_text && !evaluating && architecture.is_decoder) {
    throw InputError(
        "rows of one text are learned by masking, which needs an encoder, but {} is a decoder; give "
        "train_loader pairs",
        architecture.family);
  }
  EmbeddingModules modules = declared_modules(config, model);
  if (modules.pooling.empty()) {
    const TokenPooling usual = architecture.is_decoder ? TokenPooling::last
                               : one_text              ? TokenPooling::separator
                                                       : TokenPooling::mean;
    choose_pooling(modules, usual, model_origin(config));
  }
  if (architecture.is_decoder &&
      (modules.pooling == std::vector{TokenPooling::cls} || is_at_separator(modules))) {
    throw InputError(
        "the first token of a decoder such as {} sees no other, so it cannot be pooled there; set "
        "contrastive.pooling: last",
        architecture.family);
  }
  const bool has_projection = stored && stored->projection && !modules.dense.empty();
  const bool adds_projection = config.contrastive.projection && !has_projection && !evaluating;
  if (adds_projection) add_projection(modules, architecture.hidden_size, /*is_new=*/true);
  const EmbedderOptions options{.projection = has_projection || adds_projection,
                                .pretraining_heads = one_text && !evaluating,
                                .pools_at_separator = is_at_separator(modules),
                                .has_plain_pairs = stored && stored->has_plain_pairs};
  return {std::move(modules), options};
}

FileSet module_files(EmbeddingModules modules, const OpenedModel& model) {
  if (is_at_separator(modules)) {
    const Encoding blank = model.tokenizer.wrap({});
    const bool is_last = !blank.ids.empty() && blank.ids.back() == model.tokenizer.sep_id();
    modules.pooling = {is_last ? TokenPooling::last : TokenPooling::cls};
  }
  // encode_query() and encode_document() there look only at these two names.
  const std::array roles{std::pair{"query", modules.query_prompt()},
                         std::pair{"document", modules.document_prompt()}};
  for (const auto& [name, prompt] : roles) modules.prompts[name] = prompt;
  modules.similarity = "cosine";
  return write_embedding_modules(modules, model.architecture.hidden_size);
}

std::string describe_modules(const EmbeddingModules& modules) {
  constexpr std::array names{"cls",           "max",        "mean",     "mean_sqrt_len",
                             "weighted mean", "last-token", "separator"};
  std::vector<std::string> modes;
  modes.reserve(modules.pooling.size());
  for (const TokenPooling mode : modules.pooling)
    modes.emplace_back(names.at(static_cast<std::size_t>(mode)));
  std::vector<std::string> parts{join(modes, " and ") + " pooling"};
  if (!modules.dense.empty()) parts.push_back(counted(std::ssize(modules.dense), "Dense module"));
  if (modules.normalises) parts.emplace_back("normalised");
  return join(parts);
}

}  // namespace lockstep
