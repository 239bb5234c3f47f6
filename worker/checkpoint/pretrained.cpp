#include "worker/checkpoint/pretrained.hpp"

#include <set>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/stored_weights.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

std::string list_modules(const std::vector<std::string>& names) {
  constexpr std::size_t most = 8;
  std::set<std::string> distinct;
  for (const std::string& name : names) distinct.insert(name.substr(0, name.rfind('.')));
  std::vector<std::string> modules(distinct.begin(), distinct.end());
  if (modules.size() > most) {
    modules.resize(most);
    modules.push_back(fmt::format("and {} more", distinct.size() - most));
  }
  return join(modules);
}

/// The name that the files have for this part of the parameter, if any.
std::optional<std::string> stored_name(const StoredWeights& stored, const Parameter& parameter,
                                       const std::string& name) {
  for (const std::string& alias : parameter.aliases) {
    if (!stored.is_replaced(name) && stored.is_replaced(alias) && parameter.role == Role::vocabulary_head)
      return alias;
  }
  if (stored.shape_of(name) != nullptr) return name;
  for (const std::string& alias : parameter.aliases) {
    if (stored.shape_of(alias) != nullptr) return alias;
  }
  return std::nullopt;
}

/// A file may have tied weights under both names, and then `transformers` 4 takes one and 5 both. PEFT may
/// have trained one of them alone.
void require_still_tied(StoredWeights& stored, const Parameter& parameter, const std::string& name,
                        const at::Tensor& loaded, bool is_replaced, const std::string& origin) {
  for (const std::string& alias : parameter.aliases) {
    const std::vector<std::int64_t>* shape = stored.shape_of(alias);
    if (alias == name || (shape == nullptr && !is_replaced)) continue;
    if (shape != nullptr && loaded.sizes() == at::IntArrayRef(*shape)) {
      const at::Tensor other = host_tensor(loaded.sizes(), loaded.scalar_type());
      stored.read_into(alias, other, /*transposed=*/false);
      if (other.equal(loaded.cpu())) continue;
    }
    throw InputError("{} has other values for '{}' than for '{}', but its config ties them; {}", origin,
                     alias, name,
                     stored.has_adapters()
                         ? "save the model after PEFT's merge_and_unload(), with tie_word_embeddings false"
                         : "to use both, set model.model_config.tie_word_embeddings: false");
  }
}

/// Fills the rows of `table` after the stored ones with their mean. A new token's logit is then the mean
/// logit, so the other tokens keep their probabilities.
void grow(const at::Tensor& table, std::int64_t stored_rows) {
  table.slice(0, stored_rows).copy_(table.slice(0, 0, stored_rows).mean(0));
}

void refuse_unused_in(std::span<const std::string> modules, const StoredWeights& stored,
                      const std::string& origin) {
  for (const std::string& name : stored.unread()) {
    const auto has_it = [&](const std::string& start) { return stored.plain_name(name).starts_with(start); };
    if (std::ranges::none_of(modules, has_it)) continue;
    throw InputError(
        "{} has the weight '{}', for which its config has no place; the weights are of another architecture "
        "than the config says",
        origin, name);
  }
}

bool is_quantized(const StoredWeights& stored, const std::string& name, const PretrainedOptions& options) {
  return (options.quantizes || stored.expects_nf4()) && !stored.is_replaced(name);
}

/// One that must grow, or start fresh, or be refused, takes the way of a trained one.
MatrixForm choose_form(const StoredWeights& stored, const Parameter& parameter,
                       const PretrainedOptions& options, const FormOptions& use) {
  std::optional<MatrixForm> all;
  for (const auto& [name, part] : split_by_name(parameter, parameter.value)) {
    const auto found = stored_name(stored, parameter, name);
    if (!found || stored.has_trained_tokens(name)) return {};
    const MatrixForm as_stored = stored.form_of(*found);
    const at::Tensor expected = as_stored.is_nf4 && parameter.transposed ? part.t() : part;
    if (expected.sizes() != *stored.shape_of(*found)) return {};
    MatrixForm form = form_for(parameter, as_stored, is_quantized(stored, *found, options), use);
    if (all) form.low_rank = all->low_rank = std::max(form.low_rank, all->low_rank);
    if (all && all != form) return {};
    all = form;
  }
  return all.value();
}

void load_compact(StoredWeights& stored, const Parameter& parameter, const std::string& origin) {
  const CompactMatrix& matrix = *parameter.compact;
  for (std::int64_t part = 0; const std::string& own_name : parameter.names) {
    const std::optional<std::string> name = stored_name(stored, parameter, own_name);
    if (!name) throw InputError("{} has no weight '{}'", origin, own_name);
    const bool is_replaced = stored.is_replaced(*name);
    stored.read_into(*name, matrix, part, parameter.transposed);
    if (parameter.is_tied)
      require_still_tied(stored, parameter, *name, matrix.part(part).values, is_replaced, origin);
    ++part;
  }
  for (const std::string& alias : parameter.aliases) stored.skip(alias);
}

/// Returns false if it is to start fresh instead.
bool load_part(StoredWeights& stored, const Parameter& parameter, const NamedTensor& part,
               const PretrainedOptions& options) {
  const Role role = parameter.role;
  const auto name = stored_name(stored, parameter, part.name);
  if (!name && (options.needs_all || role == Role::body || role == Role::vocabulary)) {
    const bool in_body = role == Role::body || role == Role::vocabulary;
    throw InputError(
        "{} has no weight '{}', which its config asks for; {}", options.origin, part.name,
        in_body ? "the weights may be of another architecture than model.name or model.model_config says"
                : "it has no trained head for this task");
  }
  if (!name && parameter.frozen) {
    throw InputError(
        "{} has no weight '{}', and model.lora would never train it; add {} to model.lora.modules_to_save",
        options.origin, part.name, part.name.substr(0, part.name.rfind('.')));
  }
  if (!name || (role == Role::output && !options.keep_outputs)) return false;

  at::Tensor target = part.tensor;
  const std::vector<std::int64_t>& shape = *stored.shape_of(*name);
  const bool is_table = (role == Role::vocabulary || role == Role::vocabulary_head) && !shape.empty();
  // A folder with adapters has the config of the grown table, and the weights of its base.
  const bool asks_file = options.vocabulary_rows == 0 || stored.has_adapters();
  const std::int64_t rows = !is_table ? 0 : asks_file ? shape.front() : options.vocabulary_rows;
  const bool grows = is_table && rows < target.size(0);
  const bool draws = options.draws_new_rows || stored.expects_drawn_rows();
  if (grows && draws) initialise(part, parameter.init, /*seed=*/0);
  if (grows) target = target.narrow(0, 0, rows);

  const bool is_replaced = stored.is_replaced(*name) && part.tensor.dim() > 1;
  const bool as_nf4 = parameter.is_block_matrix() && (parameter.frozen || stored.expects_nf4()) &&
                      is_quantized(stored, *name, options);
  stored.read_into(*name, target, parameter.transposed, as_nf4);
  if (parameter.is_tied) require_still_tied(stored, parameter, *name, target, is_replaced, options.origin);
  if (grows && !draws) grow(part.tensor, rows);
  stored.read_trained_tokens(part.name, part.tensor);
  if (role == Role::output && !options.output_order.empty())
    target.copy_(target.index_select(0, upload(options.output_order, target.device())));
  for (const std::string& alias : parameter.aliases) stored.skip(alias);
  return true;
}

}  // namespace

void fetch_pretrained(Repository& repository, const std::string& origin) {
  const StoredWeights stored(repository, origin, "");
}

MatrixForm form_for(const Parameter& parameter, MatrixForm stored, bool quantizes, const FormOptions& use) {
  const bool is_frozen = parameter.frozen || use.all_are_frozen;
  if (!is_frozen || parameter.role == Role::output || !parameter.module_folder.empty()) return {};
  if (parameter.is_table) return stored.is_nf4 || stored.low_rank > 0 ? MatrixForm{} : stored;
  stored.is_nf4 = stored.is_nf4 || (quantizes && parameter.is_block_matrix());
  // Only products read it then, and they would round it to their type anyway.
  if (use.all_are_frozen && !stored.is_nf4 && use.product_type != at::kFloat) return {use.product_type};
  return stored.is_compact() ? stored : MatrixForm{};
}

void choose_forms(Repository& repository, std::span<const Parameter> parameters,
                  const PretrainedOptions& options, const FormOptions& use) {
  const StoredWeights stored(repository, options.origin, options.prefix, options.quantizes);
  for (const Parameter& parameter : parameters) {
    if (parameter.compact) parameter.compact->form = choose_form(stored, parameter, options, use);
  }
}

void load_pretrained(Repository& repository, std::span<const Parameter> parameters,
                     const PretrainedOptions& options) {
  StoredWeights stored(repository, options.origin, options.prefix, options.quantizes);
  std::vector<std::string> fresh;
  for (const Parameter& parameter : parameters) {
    if (options.only_frozen && !parameter.frozen) continue;
    if (!parameter.module_folder.empty()) stored.add_module(repository, options.origin, parameter);
    parameter.fill([&] {
      if (parameter.is_compact()) return load_compact(stored, parameter, options.origin);
      const bool is_adapter = parameter.role == Role::adapter;
      for (const NamedTensor& part : split_by_name(parameter, parameter.value)) {
        if (!is_adapter && load_part(stored, parameter, part, options)) continue;
        initialise(part, parameter.init, options.seed);
        if (!is_adapter) fresh.push_back(part.name);
      }
    });
  }
  for (const char* head : {"classifier.weight", "classifier.out_proj.weight", "score.weight"}) {
    if (!options.needs_all || !stored.is_replaced(head)) continue;
    throw InputError(
        "{} is an adapter with the trained head '{}', but has no config.json that names its classes; save "
        "the model after PEFT's merge_and_unload()",
        options.origin, head);
  }
  if (options.only_frozen) return;
  // The run that made a QLoRA adapter has checked its base, and may have left out the later blocks.
  if (!stored.expects_nf4()) refuse_unused_in(options.whole_modules, stored, options.origin);
  const std::vector<std::string> unused = stored.unread();
  if (!fresh.empty()) log::info("Starting fresh: {}", list_modules(fresh));
  if (!unused.empty()) log::info("Not used from {}: {}", options.origin, list_modules(unused));
}

}  // namespace lockstep
