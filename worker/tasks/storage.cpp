#include "worker/tasks/storage.hpp"

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/folder_setup.hpp"
#include "worker/checkpoint/pretrained.hpp"
#include "worker/checkpoint/safetensors.hpp"
#include "worker/checkpoint/stored_weights.hpp"

namespace lockstep {
namespace {

std::string safetensors_bytes(std::span<const NamedTensor> tensors) {
  std::string all;
  write_safetensors(tensors, [&](std::string_view bytes) { all += bytes; });
  return all;
}

class PretrainedStorage : public ModelStorage {
 public:
  PretrainedStorage(std::shared_ptr<const ModelOrigin> origin, std::shared_ptr<const Model> model,
                    bool evaluates, bool needs_all)
      : origin_(std::move(origin)), model_(std::move(model)), evaluates_(evaluates), needs_all_(needs_all) {}

  FileSet files() const final { return opened().files; }
  std::string commit() const final { return source().repository ? source().repository->commit() : ""; }
  void download() final { fetch_first_weights(origin_->config, source(), opened()); }

  bool choose_forms(const FormRequest& request) override {
    if (evaluates_) {
      choose_first_forms(config(), source(), opened(), model_->parameters(),
                         {.all_are_frozen = true, .product_type = request.product_type});
    }
    return true;
  }

  void load_first_weights(std::span<const NamedTensor> /*tensors*/) final {
    lockstep::load_first_weights(origin_->config, source(), opened(), model_->parameters(),
                                 {.keep_outputs = origin_->inputs->keeps_head,
                                  .needs_all = needs_all_,
                                  .output_order = origin_->inputs->head_order});
    for (const TrainedTokens& tokens : model_->trained_tokens()) tokens.read_from_table();
  }

  void prepare_final(Snapshot& snapshot) override {
    Tokenizer::protect_generic_class(snapshot.files);
    std::map<std::string, std::vector<NamedTensor>> modules;
    for (const Parameter& parameter : model_->parameters()) {
      if (parameter.module_folder.empty()) continue;
      const auto merged = snapshot.computed.find(parameter.names.front());
      modules[module_file(parameter)].push_back(
          {name_in_module(parameter), merged == snapshot.computed.end()
                                          ? parameter.value.detach()
                                          : merged->second(0, parameter.value.size(0))});
    }
    for (const auto& [file, tensors] : modules) snapshot.files[file] = safetensors_bytes(tensors);
  }

  void load_final(const fs::path& folder, std::span<const NamedTensor> /*tensors*/) override {
    load_weights(folder, model_->parameters());
  }

 protected:
  const Model& model() const { return *model_; }
  const Config& config() const { return origin_->config; }
  const ModelSource& source() const { return origin_->source; }
  const OpenedModel& opened() const { return origin_->inputs->model; }

 private:
  std::shared_ptr<const ModelOrigin> origin_;
  std::shared_ptr<const Model> model_;
  bool evaluates_;
  bool needs_all_;
};

class LoraStorage final : public PretrainedStorage {
 public:
  /// `named_base` is the model that the config names as the base.
  LoraStorage(std::shared_ptr<const ModelOrigin> origin, std::shared_ptr<const Model> model,
              std::string named_base)
      : PretrainedStorage(std::move(origin), std::move(model), /*evaluates=*/false, /*needs_all=*/false),
        named_base_(std::move(named_base)) {}

  bool choose_forms(const FormRequest& request) override {
    const std::vector<Parameter>& parameters = model().parameters();
    if (!request.final_model.empty()) {
      lockstep::choose_forms(*open_folder(request.final_model), parameters,
                             options_for_final(request.final_model), {});
    } else if (request.start.kind != ResumePoint::Kind::fresh) {
      const AdapterBase& base = find_base(request.start);
      lockstep::choose_forms(*base.repository, parameters, options_for_base(base.name), {});
    } else if (request.may_download || has_weights_here()) {
      choose_first_forms(config(), source(), opened(), parameters, {});
    } else {
      guess_forms();
      return false;
    }
    return true;
  }

  void choose_weights(Snapshot& snapshot) const override {
    snapshot.weights_file = file_names::adapter_weights;
    snapshot.weights = adapter_tensors();
  }

  void prepare_checkpoints(Snapshot& snapshot, const ResumePoint& start) override {
    const bool is_fresh = start.kind == ResumePoint::Kind::fresh;
    const std::string commit = is_fresh ? this->commit() : start.state.model_commit;
    std::string base = is_fresh ? named_base_ : find_base(start).name;
    if (!is_fresh)
      load_pretrained(*find_base(start).repository, model().parameters(), options_for_base(base));
    has_base_ = true;
    if (quantizes() || has_nf4_blocks()) snapshot.files[file_names::base_quantization] = "nf4\n";
    if (is_fresh)
      snapshot.files[file_names::base_checksum] = StoredWeights(*source().repository, base, "").checksum();
    // Another run may replace its final/, or prune its checkpoint.
    if (commit.empty() && !read_record(base).empty()) {
      const fs::path kept = kept_base(snapshot.files.at(file_names::base_checksum));
      keep_copy(base, kept);
      base = kept;
    }
    snapshot.files[file_names::adapter_config] = model().lora().config_json(
        model().adapters(), model().trained_tokens(),
        commit.empty() ? fs::absolute(base).lexically_normal().string() : base, commit);
  }

  void prepare_final(Snapshot& snapshot) override {
    const fs::path folder = file_names::adapter_folder;
    snapshot.files[folder / file_names::adapter_weights] = safetensors_bytes(snapshot.weights);
    // Beside the merged weights these would make `transformers` apply the adapter again.
    for (const char* name :
         {file_names::adapter_config, file_names::base_checksum, file_names::base_quantization}) {
      if (const auto file = snapshot.files.extract(name)) snapshot.files[folder / name] = file.mapped();
    }
    // It gets the model's other files too, and config.json under another name, as it would otherwise pass for
    // a whole model.
    for (const auto& [name, content] : opened().files) {
      if (name != file_names::model_config) snapshot.files.try_emplace(folder / name, content);
    }
    snapshot.files[folder / file_names::adapter_model_config] = opened().files.at(file_names::model_config);
    for (const TrainedTokens& tokens : model().trained_tokens()) tokens.write_to_table();
    snapshot.weights = whole_model();
    snapshot.computed = merged_matrices();
    snapshot.weights_file = file_names::weights;
    PretrainedStorage::prepare_final(snapshot);
  }

  void load_final(const fs::path& folder, std::span<const NamedTensor> /*tensors*/) override {
    std::vector<Parameter> compact;
    std::vector<Parameter> plain;
    for (const Parameter& parameter : model().parameters()) {
      if (parameter.role != Role::adapter) (parameter.is_compact() ? compact : plain).push_back(parameter);
    }
    // The base and the adapters that it has now give the same, but for save_dtype's rounding.
    if (has_base_ && !can_hold(compact, folder)) return;
    load_pretrained(*open_folder(folder), compact, options_for_final(folder));
    load_weights(folder, plain);
    for (const Adapter& adapter : model().adapters()) adapter.b.parameter().detach().zero_();
    for (const TrainedTokens& tokens : model().trained_tokens()) tokens.read_from_table();
  }

 private:
  fs::path kept_base(const std::string& checksum) const {
    return fs::path(config().save_folder) / fmt::format("base-{}", trim(checksum));
  }

  bool quantizes() const { return config().model.quantization == Quantization::nf4; }

  /// As it has without the key, on a base that is stored so or is itself a QLoRA adapter.
  bool has_nf4_blocks() const {
    bool has_any = false;
    for (const Parameter& it : model().parameters()) {
      if (!it.frozen || !it.is_block_matrix()) continue;
      if (!it.compact->form.is_nf4) return false;
      has_any = true;
    }
    return has_any;
  }

  PretrainedOptions options_for_final(const fs::path& folder) const {
    return {.origin = folder, .prefix = model().architecture().names.prefix, .only_frozen = true};
  }

  PretrainedOptions options_for_base(const std::string& name) const {
    PretrainedOptions options = options_for_final(name);
    options.draws_new_rows = !model().architecture().trained_tokens;
    options.quantizes = quantizes();
    return options;
  }

  bool has_weights_here() const {
    Repository& base = *source().repository;
    return base.commit().empty() &&
           (base.contains(file_names::weights) || base.contains(file_names::weights_index));
  }

  void guess_forms() const {
    const MatrixForm described = described_form(opened());
    for (const Parameter& parameter : model().parameters()) {
      const MatrixForm stored{described.type, described.is_nf4 && parameter.is_block_matrix()};
      if (parameter.compact) parameter.compact->form = form_for(parameter, stored, quantizes(), {});
    }
  }

  /// Whether the weights in final/ are in these parameters' forms.
  bool can_hold(std::span<const Parameter> compact, const fs::path& folder) const {
    const StoredWeights stored(*open_folder(folder), folder, model().architecture().names.prefix);
    return std::ranges::all_of(compact, [&](const Parameter& it) {
      return stored.shape_of(it.names.front()) != nullptr &&
             stored.form_of(it.names.front()) == it.compact->form;
    });
  }

  /// All but the adapters. Of a compact or sharded matrix, only the shape counts.
  std::vector<NamedTensor> whole_model() const {
    std::vector<NamedTensor> all;
    for (const Parameter& parameter : model().parameters()) {
      if (parameter.role != Role::adapter)
        std::ranges::move(split_by_name(parameter, parameter.value), std::back_inserter(all));
    }
    return all;
  }

  /// The frozen ones, with their adapters added.
  RowSources merged_matrices() const {
    RowSources sources;
    for (const Parameter& parameter : model().parameters()) {
      if (!parameter.frozen || parameter.value.dim() != 2) continue;
      const Weight whole(parameter.master(), parameter.transposed);
      const std::int64_t outputs = whole.outputs() / std::ssize(parameter.names);
      for (std::int64_t index = 0; const std::string& name : parameter.names) {
        sources[name] = [this, &parameter, part = whole.part(outputs * index++, outputs)](
                            std::int64_t first, std::int64_t count) {
          parameter.fetch();
          return parameter.transposed ? merged(part, model().adapters()).t().narrow(0, first, count)
                                      : merged(part.part(first, count), model().adapters());
        };
      }
    }
    return sources;
  }

  /// All that is trained, under PEFT's names.
  std::vector<NamedTensor> adapter_tensors() const {
    std::vector<NamedTensor> all;
    for (const Parameter& parameter : model().parameters()) {
      if (parameter.frozen) continue;
      for (const auto& [name, view] : split_by_name(parameter, parameter.value)) {
        const std::vector<std::string> saved_names =
            parameter.role == Role::adapter ? std::vector{name} : model().lora().saved_names(name, parameter);
        for (const std::string& saved : saved_names) all.push_back({saved, view});
      }
    }
    return all;
  }

  /// Where a resumed run's is now. The config's own name comes first, since a project may have moved as a
  /// whole.
  const AdapterBase& find_base(const ResumePoint& start) {
    if (found_base_) return *found_base_;
    const std::string recorded =
        nlohmann::json::parse(opened().files.at(file_names::adapter_config)).at("base_model_name_or_path");
    const std::string& commit = start.state.model_commit;
    const std::string& checksum = opened().files.at(file_names::base_checksum);
    std::vector<std::string> places{recorded};
    if (commit.empty()) places = {named_base_, kept_base(checksum), recorded};
    // Under a new name it must be the same model, and no other place stands in for that.
    const char* key = "model.pretrained_model_name";
    if (commit.empty() && config().load_path.empty() &&
        start.state.keys.at(key) != result_keys(config()).at(key))
      places.resize(1);
    std::string fault = "it is not there";
    for (const std::string& name : places) {
      if (std::error_code absent; name.empty() || (commit.empty() && !fs::exists(name, absent))) continue;
      auto repository = open_repository(name, commit.empty() ? "main" : commit);
      if (StoredWeights(*repository, name, "").checksum() == checksum)
        return found_base_.emplace(AdapterBase{name, std::move(repository)});
      fault = name == recorded || fs::weakly_canonical(name) == recorded ? "it has other weights now"
                                                                         : name + " has other weights";
    }
    throw InputError(
        "{} holds only adapters, and needs the model {}, but {}; restore it, name its new place in "
        "model.pretrained_model_name, or start over with "
        "save_overwrite=true",
        start.folder.string(), recorded, fault);
  }

  std::string named_base_;
  std::optional<AdapterBase> found_base_;
  bool has_base_ = false;  ///< in memory
};

}  // namespace

std::unique_ptr<ModelStorage> make_storage(std::shared_ptr<const ModelOrigin> origin,
                                           std::shared_ptr<const Model> model, const WorkloadRequest& request,
                                           bool needs_stored_head) {
  if (!model->architecture().lora.enabled)
    return std::make_unique<PretrainedStorage>(std::move(origin), std::move(model), request.evaluating,
                                               request.evaluating && needs_stored_head);
  // Unless load_path brings a whole state, it is the base.
  const Config& given = request.config;
  return std::make_unique<LoraStorage>(
      std::move(origin), std::move(model),
      given.load_weights_only ? model_origin(given) : given.model.pretrained_model_name);
}

}  // namespace lockstep
