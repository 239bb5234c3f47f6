#include <nlohmann/json.hpp>

#include "common/activity.hpp"
#include "common/checksum.hpp"
#include "common/errors.hpp"
#include "worker/checkpoint/pretrained.hpp"
#include "worker/checkpoint/safetensors.hpp"
#include "worker/models/lora.hpp"
#include "worker/train/language_subject.hpp"

namespace lockstep {
namespace {

/// A checkpoint is a PEFT adapter, and a resume reads the frozen weights from where the run first did. final/
/// has the two merged.
class LoraSubject final : public LanguageSubject {
 public:
  LoraSubject(Inputs given, ModelSource from, const SubjectRequest& request)
      : LanguageSubject(std::move(given), std::move(from), request) {
    saves_constants = false;
    title += " with LoRA";
  }

  void complete(Snapshot& snapshot, const Start& start) override {
    snapshot.weights_file = file_names::adapter_weights;
    if (start.kind != Start::Kind::fresh) {
      snapshot.state.base_checksum = start.state.base_checksum;
      return load_base_again(start);
    }
    snapshot.state.base_checksum = checksum_of_base();
    const std::string& base = model_origin(config());
    snapshot.files[file_names::adapter_config] = adapter_config_json(
        architecture(), model().adapters(),
        model_commit.empty() ? fs::absolute(base).lexically_normal().string() : base, model_commit);
  }

  void finish(Snapshot& snapshot) override {
    const fs::path folder = "adapter";
    std::string& adapter = snapshot.files[folder / file_names::adapter_weights];
    write_safetensors(snapshot.weights, [&](std::string_view bytes) { adapter += bytes; });
    // Beside the merged weights it would make `transformers` apply the adapter again.
    snapshot.files[folder / file_names::adapter_config] =
        snapshot.files.extract(file_names::adapter_config).mapped();
    merge(model().adapters());
    snapshot.weights = base();
    snapshot.weights_file = file_names::weights;
  }

  void load_final(const fs::path& folder, std::span<const NamedTensor> saved) override {
    load_weights(folder, base());
    for (const NamedTensor& adapter : saved) adapter.tensor.zero_();
  }

 private:
  std::vector<NamedTensor> base() const {
    std::vector<NamedTensor> all;
    for (const Parameter& parameter : model().parameters()) {
      if (parameter.frozen)
        std::ranges::move(split_by_name(parameter, parameter.value), std::back_inserter(all));
    }
    return all;
  }

  std::string checksum_of_base() const {
    Checksum checksum;
    for (const NamedTensor& named : base()) {
      const at::Tensor host = named.tensor.cpu().contiguous();
      checksum.add_array(std::span(host.const_data_ptr<float>(), host.numel()));
      activity::tick();
    }
    return checksum.hex();
  }

  void load_base_again(const Start& start) const {
    // The config's own name still holds where a project has moved as a whole.
    const std::string recorded =
        nlohmann::json::parse(files.at(file_names::adapter_config)).at("base_model_name_or_path");
    const std::string& commit = start.state.model_commit;
    const std::string name = !commit.empty() || fs::is_directory(recorded) || !config().load_weights_only
                                 ? recorded
                                 : model_origin(config());
    try {
      load_pretrained(*open_repository(name, commit.empty() ? "main" : commit), model().parameters(),
                      {.origin = name, .prefix = architecture().names.prefix, .only_frozen = true});
    } catch (const InputError& error) {
      throw InputError("{} holds only adapters, and needs the model {} that they belong to: {}",
                       start.folder.string(), recorded, error.what());
    }
    if (checksum_of_base() != start.state.base_checksum) {
      throw InputError(
          "{} holds adapters for other weights than {} has now; restore that model, or start over with "
          "save_overwrite=true",
          start.folder.string(), name);
    }
  }
};

}  // namespace

std::unique_ptr<Subject> make_lora_subject(Inputs inputs, ModelSource source, const SubjectRequest& request) {
  return std::make_unique<LoraSubject>(std::move(inputs), std::move(source), request);
}

}  // namespace lockstep
