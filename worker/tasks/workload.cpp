#include "worker/tasks/workload.hpp"

#include <set>

#include "common/activity.hpp"
#include "common/addresses.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/data/selection.hpp"
#include "worker/models/language_model.hpp"
#include "worker/prompts/row_format.hpp"
#include "worker/tasks/card_facts.hpp"
#include "worker/tasks/storage.hpp"
#include "worker/tasks/task.hpp"

namespace lockstep {
namespace {

/// A collective. Each node's first rank calls `read` with the processors of all the node's ranks, and then
/// the others do, who find the tokens cached. `single_thread` is for a debugger.
void read_in_turns(Group& group, bool single_thread, const std::function<void(const ThreadBudget&)>& read) {
  const std::string host = host_name();
  std::string own = host;
  for (const int cpu : ThreadBudget::of_this_process().cpus) own += " " + std::to_string(cpu);
  std::set<int> cpus;
  bool is_first = true;
  for (int rank = 0; const std::string& record : group.gather_texts(own)) {
    const bool is_earlier = rank++ < group.rank();
    const std::vector<std::string> words = split(record, ' ');
    if (words.front() != host) continue;
    is_first = is_first && !is_earlier;
    for (const std::string& word : std::span(words).subspan(1)) cpus.insert(std::stoi(word));
  }
  if (!is_first) group.barrier();
  read(single_thread ? ThreadBudget{} : ThreadBudget::on({cpus.begin(), cpus.end()}));
  if (is_first) group.barrier();
}

InputSchema schema_of(const Config& config, const Inputs& inputs) {
  const CorpusNotes& notes = inputs.data.train->corpus().notes();
  const ReadConfig& read = config.train_loader.read;
  InputSchema schema{notes.text_columns, read.text_template, notes.label_column,
                     inputs.labels.is_sorted_here};
  if (read.format != RowFormat::automatic && read.format != RowFormat::text && !read.text_columns.empty()) {
    schema.format = name_of(read.format);
    schema.prompt_columns = without_response(read.format, read.text_columns);
  }
  return schema;
}

std::vector<std::string> show_rows(const Task& task, const Inputs& inputs,
                                   std::span<const std::int64_t> rows) {
  const TokenStore& store = *inputs.data.train;
  const std::string meaning = task.marks_meaning();
  std::vector<std::string> lines{meaning.empty() ? "Examples:"
                                                 : "Examples, with " + meaning + " between >> and <<:"};
  for (const std::int64_t row : rows) {
    lines.push_back("  " + store.place(row) +
                    (task.has_labels() ? ": " + show_targets(store, row, inputs.labels) : ""));
    lines.push_back("    " + show_tokens(store.ids(row), inputs.model.tokenizer,
                                         task.marks(store, row, inputs.model.architecture)));
  }
  return lines;
}

RowText describe_row(const Task& task, const Inputs& inputs, std::int64_t row) {
  const TokenStore& store = *inputs.data.train;
  const Tokenizer& tokenizer = inputs.model.tokenizer;
  const std::span<const std::int32_t> ids = store.ids(row);
  const TokenMarks marks = task.marks(store, row, inputs.model.architecture);
  RowText described{store.place(row), "", task.has_labels() ? show_targets(store, row, inputs.labels) : ""};
  try {
    std::size_t start = 0;
    for (const std::size_t end : marks.text_starts) {
      if (end > start) described.text += tokenizer.decode(ids.subspan(start, end - start), false) + " || ";
      start = end;
    }
    described.text += tokenizer.decode(ids.subspan(start), /*skip_special=*/false);
  } catch (const InputError&) {  // a decoder that is not supported
    described.text = show_tokens(ids, tokenizer, marks);
  }
  return described;
}

WorkloadData make_data(const TaskContext& context, const TaskParts& parts) {
  const Config& config = context.config;
  const Inputs& inputs = context.inputs;
  const DataSets& sets = inputs.data;
  const auto named = [&](const LoaderConfig& loader, const TokenStore& store, bool trains) {
    return NamedData{loader.name, loader.key("path"), parts.make_dataset(store, trains, loader.key("path"))};
  };
  WorkloadData data;
  for (std::size_t set = 0; set < sets.eval.size(); ++set)
    data.eval.push_back(named(config.eval_loaders[set], sets.eval[set].store, false));
  if (sets.test) data.test.push_back(named(config.test_loader, *sets.test, false));
  if (context.evaluating) return data;
  if (sets.val) data.validation = named(config.val_loader, *sets.val, true);
  data.train = named(config.train_loader, *sets.train, true);
  data.mix = sets.mix;
  data.fingerprint = sets.fingerprint();
  data.schema = schema_of(config, inputs);
  if (parts.has_stored_lengths)
    data.steps_for_tokens = std::bind_front(steps_for_tokens, std::cref(*sets.train));
  data.show = std::bind_front(show_rows, std::cref(task_of(config.task)), std::cref(inputs));
  data.describe = std::bind_front(describe_row, std::cref(task_of(config.task)), std::cref(inputs));
  return data;
}

ModelTensors tensors_of(const Model& model) {
  ModelTensors tensors;
  for (const Parameter& parameter : model.parameters())
    (parameter.frozen ? tensors.frozen : tensors.trained).push_back(parameter);
  tensors.saves_frozen = false;  // they are the pretrained model's
  return tensors;
}

CostModel cost_of(const TaskParts& parts, const Config& config, const OpenedModel& opened) {
  const Architecture& architecture = parts.model->architecture();
  double scored_share = 0;  // of the tokens, that get logits
  if (dynamic_cast<const LanguageModel*>(parts.model.get()) != nullptr)
    scored_share = architecture.is_decoder ? 1 : config.mlm.probability;
  const auto activation_bytes = [architecture, scored_share](std::int64_t tokens, const Execution& execution,
                                                             bool on_gpu) {
    const bool recomputes = execution.recomputes_blocks;
    const std::int64_t blocks = 4 * tokens * architecture.activation_floats_per_token(recomputes);
    const std::int64_t logits = kept_logit_bytes(std::llround(scored_share * static_cast<double>(tokens)),
                                                 architecture.vocab_size, execution, on_gpu);
    // The logits are gone by the time that a block is computed again.
    const std::int64_t inputs = 4 * tokens * architecture.layers * architecture.hidden_size;
    return recomputes ? std::max(blocks, inputs + logits) : blocks + logits;
  };
  // Frozen weights get no gradients, which are a third of the products.
  return {architecture.attention_parity(),
          architecture.flops_per_token() * (architecture.lora.enabled ? 2.0 / 3 : 1), activation_bytes,
          opened.has_fresh_weights ? std::nullopt : std::optional(described_form(opened).type),
          parts.global_batch_bytes};
}

}  // namespace

Workload make_task_workload(const WorkloadRequest& request) {
  auto origin = std::make_shared<ModelOrigin>(with_load_path(request.config));
  const Config& config = origin->config;
  ModelSource& source = origin->source;
  Group& group = *request.process.group;
  if (request.model_files != nullptr) {
    source.files = *request.model_files;
  } else if (group.is_rank_zero()) {
    source = open_model_source(config, request.start);
  }
  group.broadcast_files(source.files);
  // The ranks read in turns, maybe on both sides of midnight.
  FileSet calendar{{"today", prompts::today()}};
  group.broadcast_files(calendar);

  activity::enter("reading the data");
  read_in_turns(group, request.debug, [&](const ThreadBudget& thread_budget) {
    origin->inputs.emplace(
        request.evaluating
            ? read_evaluation_inputs(config, source.files, request.trained, thread_budget)
            : read_inputs(config, source.files, request.resuming, thread_budget, calendar.at("today")));
  });

  const Task& task = task_of(config.task);
  const TaskContext context{config, *origin->inputs, request.process.device, request.evaluating};
  const TaskParts parts = task.build(context);
  parts.model->check_lora_names();
  const Architecture& architecture = parts.model->architecture();
  origin->inputs->model.files[file_names::model_config] = parts.config_json;
  for (const auto& [name, content] : parts.files) origin->inputs->model.files[name] = content;
  Workload workload{.title = parts.title + (architecture.lora.enabled ? " with LoRA" : ""),
                    .tensors = tensors_of(*parts.model),
                    .storage = make_storage(origin, parts.model, request, parts.needs_stored_head),
                    .data = make_data(context, parts),
                    .objective = parts.objective,
                    .outcomes = parts.outcomes,
                    .rate_factor = {},
                    .cost = cost_of(parts, config, origin->inputs->model),
                    .callbacks = {},
                    .sample_losses = parts.sample_losses,
                    .prepare_objective = parts.prepare_objective};
  // A resumed run has its classes from the checkpoint, and only the record says who chose their order.
  workload.data.schema.sorted_classes |= request.start.state.reading.sorted_classes;
  if (request.evaluating) return workload;
  const bool is_on_hub = !workload.storage->commit().empty() || !request.start.state.model_commit.empty();
  workload.card = card_of(context, is_on_hub);
  task.extend(workload, context, parts);
  return workload;
}

}  // namespace lockstep
