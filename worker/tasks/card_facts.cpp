#include "worker/tasks/card_facts.hpp"

#include "common/text.hpp"
#include "worker/data/synthetic.hpp"
#include "worker/hub/names.hpp"
#include "worker/sources/sources.hpp"

namespace lockstep {
namespace {

/// Its last name, or from the run's name on if it is in a run folder: `pretraining/final`.
std::string public_name(const fs::path& folder) {
  const fs::path whole = (fs::absolute(folder) / "").lexically_normal().parent_path();
  const fs::path parent = whole.parent_path();
  const fs::path run = parent.filename() == "checkpoints" ? parent.parent_path() : parent;
  std::error_code absent;
  return fs::exists(RunFolder(run).metrics(), absent) ? whole.lexically_relative(run.parent_path())
                                                      : whole.filename();
}

/// Exact at a run's start. Later the run's record has it, unless that is of an earlier release.
std::string base_model_of(const TaskContext& context, bool is_on_hub) {
  const std::string& name = model_origin(context.config);
  if (context.inputs.model.has_fresh_weights || !context.config.model.use_pretrained || name.empty())
    return "";
  return is_on_hub ? hub::known_ids(hub::Kind::model, name).back() : public_name(name);
}

DataOrigin origin_of(const Config& config, const LoaderConfig& loader, const TokenStore& store) {
  const bool is_held_out = loader.fraction > 0;
  const LoaderConfig& reader = is_held_out ? config.train_loader : loader;
  const SourceConfig& source = reader.source;
  if (is_synthetic(reader)) return {.files = source.paths};
  DataOrigin origin{.subset = source.subset, .split = source.split, .is_held_out = is_held_out};
  for (const std::string& entry : source.paths) {
    if (auto id = hub_id_of(entry)) origin.hub_ids.push_back(std::move(*id));
  }
  if (origin.hub_ids.size() == source.paths.size()) return origin;
  std::ranges::transform(store.corpus().notes().files, std::back_inserter(origin.files),
                         [](const CorpusFile& file) { return fs::path(file.name).filename().string(); });
  return origin;
}

}  // namespace

ModelCard card_of(const TaskContext& context, bool is_on_hub) {
  const Config& config = context.config;
  const OpenedModel& model = context.inputs.model;
  ModelCard card;
  card.task = name_of(config.task);
  card.usage = task_of(config.task).usage(context);
  // No Python library has a class for these.
  if (is_one_of(model.architecture.family, {"MosaicBert", "FlexBert"}))
    card.usage = {.pipeline_tag = card.usage.pipeline_tag, .python = tensors_usage().python};
  card.base_model = base_model_of(context, is_on_hub);
  card.has_adapter = model.architecture.lora.enabled;
  card.has_nf4_base = config.model.quantization == Quantization::nf4;
  card.classes = context.inputs.labels.classes;
  const DataSets& sets = context.inputs.data;
  card.train.origin = origin_of(config, config.train_loader, *sets.train);
  if (sets.val) card.validation = ModelCard::Rows{.origin = origin_of(config, config.val_loader, *sets.val)};
  card.eval.resize(sets.eval.size());
  for (std::size_t set = 0; set < sets.eval.size(); ++set)
    card.eval[set].origin = origin_of(config, config.eval_loaders[set], sets.eval[set].store);
  if (sets.test) card.test = ModelCard::Rows{.origin = origin_of(config, config.test_loader, *sets.test)};
  return card;
}

}  // namespace lockstep
