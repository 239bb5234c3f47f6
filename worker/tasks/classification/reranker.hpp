#pragma once

#include "worker/data/labels.hpp"
#include "worker/table/rows.hpp"
#include "worker/tasks/model_source.hpp"

// What a classifier with one output has in common with a CrossEncoder of sentence-transformers.
namespace lockstep {

/// Moves the activation that newer versions of that library keep in a file of their own into config.json.
/// Refuses the model if those files change more than that.
void adopt_reranker_files(Repository& model, const std::string& origin, FileSet& files);

/// Whether that library has saved the model.
bool is_cross_encoder(const ModelDescription& description);

/// Whether the description says that a score is the logit's sigmoid. Refuses any other activation.
bool declares_sigmoid(const ModelDescription& description);

/// Whether these labels train one logit with binary cross-entropy. `stored` are those of the model's head.
bool trains_one_logit(const ModelConfig& keys, const ModelDescription& description,
                      const std::optional<LabelScheme>& stored, const LabelStats& labels);

/// Changes the config.json of a model with these labels, so that a CrossEncoder gives what `predict` does,
/// and returns the tokenizer's files that change with it.
FileSet declare_scores(std::string& config_json, const OpenedModel& model, const LabelScheme& labels);

/// Whether a file's first rows are a query, a passage and whether that is relevant.
bool are_reranking_rows(const FileSummary& file, std::span<const Row> rows);

}  // namespace lockstep
