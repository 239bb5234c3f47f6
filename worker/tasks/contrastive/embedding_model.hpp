#pragma once

#include "worker/models/embedder.hpp"
#include "worker/tasks/model_source.hpp"

// From a model's files and the config's keys to the way that it embeds a text.
namespace lockstep {

/// Whether modules.json makes it an embedding model.
bool declares_embeddings(Repository& model);

/// Adds modules.json and the files that go with it, if there are any, and downloads the modules' weights.
void add_module_files(Repository& model, const std::string& origin, FileSet& files);

/// Gives the model the length that it declares, unless the config sets one, and a pad token for
/// sentence-transformers to batch with.
void prepare_embedding_model(const Config& config, OpenedModel& model, Opening opening);

/// As the model's files and the config say. Its pooling is empty if both leave that open.
EmbeddingModules declared_modules(const Config& config, const OpenedModel& model);

/// What is built for a run or for an evaluation.
struct EmbedderPlan {
  EmbeddingModules modules;
  EmbedderOptions options;
};

/// Settles what is left open, by whether the rows have `one_text`. An evaluation adds no weights.
EmbedderPlan plan_embedder(const Config& config, const OpenedModel& model, bool one_text, bool evaluating);

/// The files that have sentence-transformers embed as this model does.
FileSet module_files(EmbeddingModules modules, const OpenedModel& model);

/// Such as "mean pooling, 1 Dense module, normalised".
std::string describe_modules(const EmbeddingModules& modules);

}  // namespace lockstep
