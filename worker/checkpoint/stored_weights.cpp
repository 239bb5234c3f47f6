#include "worker/checkpoint/stored_weights.hpp"

#include <set>

#include <boost/algorithm/string/erase.hpp>
#include <nlohmann/json.hpp>

#include "common/checksum.hpp"
#include "common/errors.hpp"
#include "worker/checkpoint/peft_config.hpp"
#include "worker/checkpoint/run_state.hpp"
#include "worker/ops/quantization.hpp"

namespace lockstep {
namespace {

constexpr const char* whole_file = file_names::weights;
constexpr const char* index_file = file_names::weights_index;
constexpr int most_adapters = 16;

class WeightsFile final : public Repository {
 public:
  explicit WeightsFile(fs::path path) : path_(std::move(path)) {}

  std::optional<fs::path> fetch(const std::string& file) override {
    return contains(file) ? std::optional(path_) : std::nullopt;
  }
  bool contains(const std::string& file) override { return file == whole_file; }
  std::vector<std::string> list() override { return {whole_file}; }
  std::string commit() const override { return ""; }

 private:
  fs::path path_;
};

class AdapterFolder final : public Repository {
 public:
  explicit AdapterFolder(Repository& model) : model_(model) {}

  std::optional<fs::path> fetch(const std::string& file) override { return model_.fetch(inside(file)); }
  bool contains(const std::string& file) override { return model_.contains(inside(file)); }
  std::vector<std::string> list() override {
    return {file_names::adapter_config, file_names::adapter_weights};
  }
  std::string commit() const override { return model_.commit(); }

 private:
  static std::string inside(const std::string& file) { return fs::path(file_names::adapter_folder) / file; }

  Repository& model_;
};

/// The command takes a state dict, its shards, or a Composer checkpoint, which only an unchecked load reads.
/// It clones tied weights, to which safetensors would object.
[[noreturn]] void refuse_pickle(const std::string& subject, const std::string& arguments, bool composer) {
  throw InputError(
      "{} a pickle, which Lockstep never opens. Convert it once{}:\n"
      "       python -c \"import sys, torch, safetensors.torch as s; s.save_file({{k: v.contiguous().clone() "
      "for f in sys.argv[1:-1] for w in [torch.load(f, 'cpu', weights_only={})] for k, v in "
      "(w['state']['model'] "
      "if 'state' in w else w).items()}}, sys.argv[-1], {{'format': 'pt'}})\" {}",
      subject, composer ? ", if you trust it" : "", composer ? "False" : "True", arguments);
}

/// `stem` is that of the pickle, and `converted` the file that is needed instead.
[[noreturn]] void refuse_pickled(const Repository& repository, const std::string& origin,
                                 const std::string& stem, const std::string& converted) {
  refuse_pickle(fmt::format("{} has only {}.bin,", origin, stem),
                fmt::format("FOLDER/{}*.bin FOLDER/{}{}", stem, converted,
                            repository.commit().empty()
                                ? ""
                                : "\n       `hf download ID --local-dir FOLDER` fetches the folder first."),
                /*composer=*/false);
}

[[noreturn]] void refuse_without_weights(Repository& repository, const std::string& origin) {
  if (repository.contains("pytorch_model.bin") || repository.contains("pytorch_model.bin.index.json"))
    refuse_pickled(repository, origin, "pytorch_model", whole_file);
  throw InputError("{} has no model.safetensors; for fresh weights, set model.use_pretrained: false", origin);
}

fs::path fetch_beside_adapter(Repository& repository, const std::string& origin, const char* name) {
  if (const auto path = repository.fetch(name)) return *path;
  if (repository.contains("adapter_model.bin")) refuse_pickled(repository, origin, "adapter_model", name);
  throw InputError("{} is a PEFT adapter, but has no {}", origin, name);
}

bool is_buffer(const std::string& name) {
  return name.ends_with("_ids") || name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("inv_freq");
}

std::vector<std::int64_t> trained_ids(const PeftConfig& config, const std::string& table,
                                      const fs::path& file) {
  if (const auto& lists = config.trained_tokens) {
    for (const auto& [ending, ids] : *lists) {
      // A decoder that is tied to the word embeddings has their ids.
      if (table.ends_with(ending) || lists->size() == 1) return ids;
    }
  }
  throw InputError("{} has trained rows of '{}', but trainable_token_indices does not say which",
                   file.string(), table);
}

}  // namespace

std::optional<AdapterBase> open_adapter_base(Repository& repository, const std::string& origin) {
  if (repository.contains(whole_file) || repository.contains(index_file) ||
      !repository.contains(file_names::adapter_config)) {
    return std::nullopt;
  }
  const PeftConfig config =
      read_peft_config(fetch_beside_adapter(repository, origin, file_names::adapter_config));
  try {
    return AdapterBase{config.base, fs::is_regular_file(config.base)
                                        ? open_weights_file(config.base)
                                        : open_repository(config.base, config.revision)};
  } catch (const InputError& error) {
    throw InputError("{} is an adapter, and needs the model that its {} names: {}", origin,
                     file_names::adapter_config, error.what());
  }
}

std::unique_ptr<Repository> open_weights_file(const fs::path& file) {
  const fs::path extension = file.extension();
  if (extension == ".pt" || extension == ".pth" || extension == ".bin" || extension == ".ckpt")
    refuse_pickle(file.string() + " is", "FILE NEW.safetensors", /*composer=*/extension != ".bin");
  return std::make_unique<WeightsFile>(file);
}

std::string module_file(const Parameter& parameter) { return parameter.module_folder + "/" + whole_file; }

std::string name_in_module(const Parameter& parameter) {
  const std::string& name = parameter.names.front();
  return "linear" + name.substr(name.rfind('.'));
}

StoredWeights::StoredWeights(Repository& repository, const std::string& origin, std::string prefix,
                             bool quantizes)
    : prefix_(std::move(prefix)), quantizes_(quantizes) {
  open(repository, origin, 0);
  gather_nf4();
}

void StoredWeights::open(Repository& repository, const std::string& origin, int depth) {
  const bool has_weights = repository.contains(whole_file) || repository.contains(index_file);
  if (has_weights && repository.commit().empty() && repository.contains(file_names::adapter_config)) {
    throw InputError(
        "{} has both whole weights and an adapter, which `transformers` would add to them; move {} away if "
        "the "
        "weights have it already, and otherwise give the adapter a folder of its own",
        origin, file_names::adapter_config);
  }
  if (AdapterFolder own(repository);
      has_weights && (quantizes_ || expects_nf4_) && own.contains(file_names::base_quantization)) {
    passes_over_merged_ = true;
    return open(own, origin + "/" + file_names::adapter_folder, depth);
  }
  if (const auto whole = repository.fetch(whole_file)) return add_file(*whole);
  if (const auto index = repository.fetch(index_file)) {
    for (const std::string& name : shard_names(*index)) {
      const auto shard = repository.fetch(name);
      if (!shard) throw InputError("{} lacks {}, which its index lists", origin, name);
      add_file(*shard);
    }
    return;
  }
  const auto base = open_adapter_base(repository, origin);
  if (!base) refuse_without_weights(repository, origin);
  if (depth == most_adapters)
    throw InputError("{} is an adapter whose base_model_name_or_path leads only to more adapters", origin);
  expects_nf4_ = expects_nf4_ || repository.contains(file_names::base_quantization);
  open(*base->repository, base->name, depth + 1);
  // A hub's base is named with its commit, but a folder may have been trained on since.
  if (base->repository->commit().empty() && repository.contains(file_names::base_checksum) &&
      read_file(*repository.fetch(file_names::base_checksum)) !=
          (passes_over_merged_ ? StoredWeights(*base->repository, base->name, "").checksum() : checksum())) {
    throw InputError("{} holds adapters for other weights than {} has now; restore that model", origin,
                     base->name);
  }
  add_adapter(repository, origin);
}

std::string StoredWeights::checksum() const {
  Checksum sum;
  for (const SafetensorsFile& file : files_) sum.add_file(file.path());
  return sum.hex() + "\n";
}

void StoredWeights::add_file(const fs::path& path) {
  const SafetensorsFile& file = files_.emplace_back(path);
  for (const auto& [name, entry] : file.entries()) {
    const auto [stored, is_new] = unread_.try_emplace(plain_name(name), &file, name);
    if (is_new || is_buffer(name)) continue;
    throw InputError("{} has '{}' and {} has '{}', which are the same weight; keep one",
                     stored->second.file->path().string(), stored->second.name, path.string(), name);
  }
}

void StoredWeights::gather_nf4() {
  for (auto& [plain, stored] : unread_) {
    if (stored.is_from_adapter || !unread_.contains(plain + std::string(StoredNf4::state_suffix))) continue;
    const auto take = [&](std::string_view suffix) -> std::optional<StoredTensor> {
      const auto other = unread_.extract(plain + std::string(suffix));
      if (!other) return std::nullopt;
      return StoredTensor{other.mapped().file, other.mapped().name};
    };
    stored.nf4.emplace(StoredTensor{stored.file, stored.name}, take);
  }
}

void StoredWeights::add_module(Repository& repository, const std::string& origin,
                               const Parameter& parameter) {
  const auto path = repository.fetch(module_file(parameter));
  if (!path) {
    const std::string stem = parameter.module_folder + "/pytorch_model";
    if (repository.contains(stem + ".bin")) refuse_pickled(repository, origin, stem, module_file(parameter));
    return;
  }
  const SafetensorsFile& file = files_.emplace_back(*path);
  const std::string name = name_in_module(parameter);
  if (!file.entries().contains(name)) throw InputError("{} has no weight '{}'", path->string(), name);
  unread_[plain_name(parameter.names.front())] = {&file, name};
  if (passes_over_merged_) adapters_.erase(plain_name(parameter.names.front()));
}

void StoredWeights::add_adapter(Repository& repository, const std::string& origin) {
  constexpr std::string_view peft_prefix = "base_model.model.";
  const PeftConfig config =
      read_peft_config(fetch_beside_adapter(repository, origin, file_names::adapter_config));
  const SafetensorsFile& file =
      files_.emplace_back(fetch_beside_adapter(repository, origin, file_names::adapter_weights));
  expects_drawn_rows_ =
      expects_drawn_rows_ || (!config.trained_tokens && repository.contains(file_names::base_checksum));
  std::set<std::string> modules;
  for (const auto& [name, entry] : file.entries()) {
    const bool is_low_rank = name.ends_with(".lora_A.weight") || name.ends_with(".lora_B.weight");
    if (!name.starts_with(peft_prefix) || (!is_low_rank && name.find(".lora_") != std::string::npos)) {
      throw InputError(
          "{} has '{}', but Lockstep merges only the adapters of linear layers; save the model after PEFT's "
          "merge_and_unload()",
          file.path().string(), name);
    }
    if (is_low_rank) {
      modules.insert(name.substr(0, name.rfind(".lora_")));
      continue;
    }
    std::string bare = name.substr(peft_prefix.size());
    for (const char* wrapper : {".token_adapter", ".base_layer"}) boost::erase_first(bare, wrapper);
    if (bare.ends_with(".trainable_tokens_delta")) {
      const std::string table = bare.substr(0, bare.rfind('.'));
      tokens_.insert({plain_name(table + ".weight"), {&file, name, trained_ids(config, table, file.path())}});
      continue;
    }
    const std::string replaced = plain_name(bare);
    unread_[replaced] = {&file, name, /*is_from_adapter=*/true};
    adapters_.erase(replaced);
  }
  for (const std::string& module : modules) {
    const std::string weight = module.substr(peft_prefix.size()) + ".weight";
    if (shape_of(weight) == nullptr)
      throw InputError("{} adapts '{}', which {} does not have", file.path().string(), weight, config.base);
    adapters_.insert({plain_name(weight), {&file, module, config.rank, config.scale}});
  }
}

// Composer puts `model.` before every name, and old files have other names for a LayerNorm's parameters.
std::string StoredWeights::plain_name(std::string name) const {
  for (const std::string& prefix : {std::string("model."), prefix_}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  if (name.ends_with("LayerNorm.gamma")) name.replace(name.rfind('.'), std::string::npos, ".weight");
  if (name.ends_with("LayerNorm.beta")) name.replace(name.rfind('.'), std::string::npos, ".bias");
  return name;
}

const std::vector<std::int64_t>* StoredWeights::shape_of(const std::string& name) const {
  const auto found = unread_.find(plain_name(name));
  if (found == unread_.end()) return nullptr;
  const Stored& stored = found->second;
  return stored.nf4 ? &stored.nf4->shape() : &stored.file->entries().at(stored.name).shape;
}

MatrixForm StoredWeights::form_of(const std::string& name) const {
  const Stored& stored = unread_.at(plain_name(name));
  const auto type = stored.nf4 ? stored.nf4->type() : stored.file->type_of(stored.name);
  MatrixForm form{type == at::kBFloat16 || type == at::kHalf ? *type : at::kFloat, stored.nf4.has_value()};
  for (auto [it, end] = adapters_.equal_range(plain_name(name)); it != end; ++it)
    form.low_rank += it->second.rank;
  return form;
}

bool StoredWeights::is_replaced(const std::string& name) const {
  const auto found = unread_.find(plain_name(name));
  return found != unread_.end() && found->second.is_from_adapter;
}

void StoredWeights::read_base(const std::string& name, const at::Tensor& weight, bool transposed) const {
  const Stored& stored = unread_.at(plain_name(name));
  stored.file->read_into(stored.name, transposed ? weight.t() : weight);
}

Nf4Blocks StoredWeights::read_nf4(const std::string& name, at::IntArrayRef shape, bool transposed) const {
  const Stored& stored = unread_.at(plain_name(name));
  if (!stored.nf4) {
    const at::Tensor weight = host_tensor(shape, at::kFloat);
    read_base(name, weight, transposed);
    return encode_nf4(weight);
  }
  if (shape != stored.nf4->shape()) {
    throw InputError("{}: '{}' has the shape {}, but the model's config asks for {}",
                     stored.file->path().string(), stored.name,
                     c10::str(at::IntArrayRef(stored.nf4->shape())), c10::str(shape));
  }
  return stored.nf4->read();
}

void StoredWeights::for_each_adapter(
    const std::string& name, at::IntArrayRef shape,
    const std::function<void(const at::Tensor&, const at::Tensor&, double)>& take) const {
  for (auto [it, end] = adapters_.equal_range(plain_name(name)); it != end; ++it) {
    const LowRank& adapter = it->second;
    if (shape.size() != 2)
      throw InputError("{} adapts '{}', which is no linear layer's", adapter.file->path().string(), name);
    const at::Tensor a = host_tensor({adapter.rank, shape[1]}, at::kFloat);
    const at::Tensor b = host_tensor({shape[0], adapter.rank}, at::kFloat);
    adapter.file->read_into(adapter.module + ".lora_A.weight", a);
    adapter.file->read_into(adapter.module + ".lora_B.weight", b);
    take(a, b, adapter.scale);
  }
}

void StoredWeights::read_into(const std::string& name, const at::Tensor& target, bool transposed,
                              bool as_nf4) {
  const at::Tensor weight = transposed ? target.t() : target;
  if (const MatrixForm form = form_of(name); form.is_nf4 || as_nf4) {
    const Nf4Blocks blocks = read_nf4(name, weight.sizes(), transposed);
    weight.copy_(
        decode_nf4(blocks, 0, weight.numel(), form.type, at::kFloat, cpu_kernels()).view(weight.sizes()));
  } else {
    read_base(name, weight, transposed);
  }
  for_each_adapter(name, weight.sizes(), [&](const at::Tensor& a, const at::Tensor& b, double scale) {
    weight.add_(b.to(weight.device()).mm(a.to(weight.device())), scale);
  });
  skip(name);
}

void StoredWeights::read_into(const std::string& name, const CompactMatrix& matrix, std::int64_t part,
                              bool transposed) {
  const CompactMatrix::Part target = matrix.part(part);
  const std::array shape{matrix.part_outputs(), matrix.inputs()};
  if (matrix.form.low_rank < form_of(name).low_rank) {
    const at::Tensor weight = host_tensor(shape, at::kFloat);
    read_into(name, transposed ? weight.t() : weight, transposed);
    target.values.copy_(weight);
    return;
  }
  if (matrix.form.is_nf4) {
    const Nf4Blocks blocks = read_nf4(name, shape, transposed);
    target.nf4.codes.copy_(blocks.codes);
    target.nf4.scales.copy_(blocks.scales);
  } else {
    read_base(name, target.values, transposed);
  }
  if (target.b.defined()) {  // another part may have adapters of a higher rank
    target.a.zero_();
    target.b.zero_();
  }
  std::int64_t taken = 0;
  for_each_adapter(name, shape, [&](const at::Tensor& a, const at::Tensor& b, double scale) {
    target.a.narrow(0, taken, a.size(0)).copy_(a);
    target.b.narrow(1, taken, a.size(0)).copy_(b.mul_(scale));
    taken += a.size(0);
  });
  skip(name);
}

void StoredWeights::read_trained_tokens(const std::string& name, const at::Tensor& table) const {
  for (auto [it, end] = tokens_.equal_range(plain_name(name)); it != end; ++it) {
    const auto& [file, stored_name, ids] = it->second;
    const at::Tensor rows = table.new_empty({std::ssize(ids), table.size(1)});
    file->read_into(stored_name, rows);
    for (std::int64_t row = 0; const std::int64_t id : ids) {
      if (id < 0 || id >= table.size(0)) {
        throw InputError(
            "{} has trained the token {}, but the model has only {}; give the adapter's folder its tokenizer "
            "and config.json",
            file->path().string(), id, table.size(0));
      }
      table[id].copy_(rows[row++]);
    }
  }
}

std::vector<std::string> StoredWeights::unread() const {
  std::vector<std::string> names;
  for (const auto& [plain, stored] : unread_) {
    if (!is_buffer(plain)) names.push_back(stored.name);
  }
  return names;
}

}  // namespace lockstep
