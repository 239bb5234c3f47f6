#include "worker/card/model_card.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include <spdlog/fmt/fmt.h>

#include "common/text.hpp"
#include "worker/card/front_matter.hpp"
#include "worker/card/markdown.hpp"

namespace lockstep {
namespace {

using Cells = std::vector<std::string>;
using Rows = ModelCard::Rows;

constexpr std::size_t most_files_named = 8;
constexpr std::size_t most_classes_named = 200;

std::string card_section(std::string_view title, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n## {}\n\n{}", title, body);
}

/// An id has no character that means something in a link's address.
std::string hub_link(const std::string& id, std::string_view folder = "") {
  return fmt::format("[{}](https://huggingface.co/{}{})", markdown::text(id), folder, id);
}

std::string describe_base(const ModelCard& card) {
  if (!card.base_model) return "";
  if (card.base_model->empty()) return " from fresh weights";
  if (card.base_commit.empty()) return " from the local model " + markdown::text(*card.base_model);
  return fmt::format(" from {} at commit {}", hub_link(*card.base_model), markdown::text(card.base_commit));
}

std::string introduction(const ModelCard& card) {
  std::string text =
      fmt::format("\n# {}\n\nThis model ({}) was trained with Lockstep{}{}.", markdown::text(card.name),
                  markdown::text(card.architecture), describe_base(card),
                  card.task.empty() ? "" : fmt::format(", for the task `{}`", card.task));
  text += fmt::format(" Training took {}.", counted(card.steps, "step"));
  if (!card.best_by.empty())
    text += fmt::format(" These are the weights of step {}, which had the best {}.", card.model_step,
                        markdown::text(card.best_by));
  return text + "\n";
}

std::string score_in(const Metrics& metrics, const std::string& name) {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() || !std::isfinite(found->value) ? "" : fmt::format("{:.4f}", found->value);
}

std::string title_of(const Rows& rows, const std::string& role) {
  return rows.name.empty() ? role : role + " " + markdown::text(rows.name);
}

/// A column for each set and time that has scores.
std::string scores_table(const ModelCard& card) {
  std::vector<Cells> table{{"Metric"}};
  std::vector<const Metrics*> columns;
  const auto add = [&](const Metrics& scores, const std::string& title) {
    if (scores.empty()) return;
    table.front().push_back(title);
    columns.push_back(&scores);
  };
  for (const Rows& rows : card.eval) {
    if (!rows.scores.empty()) add(rows.start, title_of(rows, "Evaluation") + ", before training");
    add(rows.scores, title_of(rows, "Evaluation"));
  }
  if (card.test) add(card.test->scores, "Test");
  std::vector<std::string> names;
  for (const Metrics* column : columns) {
    for (const Metric& metric : *column) {
      if (is_card_result(metric.name) && std::ranges::count(names, metric.name) == 0)
        names.push_back(metric.name);
    }
  }
  for (const std::string& name : names) {
    Cells& row = table.emplace_back(columns.size() + 1, markdown::text(name));
    std::ranges::transform(columns, row.begin() + 1, [&](const Metrics* it) { return score_in(*it, name); });
  }
  return names.empty() ? "" : markdown::table(table);
}

std::string python_block(const std::string& lines) { return "```python\n" + lines + "```\n"; }

std::string adapter_usage(const ModelCard& card) {
  std::string text =
      "\nThese weights have the LoRA adapter merged in. `adapter/` holds the adapter alone, for PEFT, and "
      "needs "
      "the base model.";
  if (card.has_nf4_base) text += " It was trained on that model in 4 bits (NF4).";
  const std::string& loader = card.usage.peft_class;
  if (loader.empty()) return text + "\n";
  // PEFT does not record a head's classes.
  const bool has_head = loader.ends_with("Classification");
  return text + " From a local copy of this folder:\n\n" +
         python_block(fmt::format(
             "from peft import {0}\n{1}\nmodel = {0}.from_pretrained({2})\n", loader,
             has_head ? "from transformers import AutoConfig\n\nlabels = "
                        "AutoConfig.from_pretrained(model_id).id2label"
                      : "",
             has_head ? "\n    model_id + \"/adapter\", id2label=labels, ignore_mismatched_sizes=True\n"
                      : "model_id + \"/adapter\""));
}

std::string usage_text(const ModelCard& card) {
  if (card.usage.python.empty()) return "";
  return python_block("model_id = \"path/to/this/folder\"\n\n" + card.usage.python) +
         (card.usage.library.empty() ? "" : "\n`model_id` may also be this model's id on the hub.\n") +
         (card.text_template.empty() ? ""
                                     : "\nGive it texts in the form that it was trained on: " +
                                           markdown::text(card.text_template) + "\n") +
         (card.has_adapter ? adapter_usage(card) : "");
}

std::string describe_origin(const DataOrigin& origin) {
  Cells parts(origin.hub_ids.size());
  std::ranges::transform(origin.hub_ids, parts.begin(),
                         [](const auto& id) { return hub_link(id, "datasets/"); });
  const std::span named = std::span(origin.files).first(std::min(origin.files.size(), most_files_named));
  std::ranges::transform(named, std::back_inserter(parts), markdown::text);
  if (named.size() < origin.files.size())
    parts.push_back(fmt::format("and {} more", origin.files.size() - named.size()));
  if (!origin.subset.empty()) parts.push_back("subset " + markdown::text(origin.subset));
  if (!origin.split.empty()) parts.push_back("split " + markdown::text(origin.split));
  return (origin.is_held_out ? "held out of " : "") + join(parts);
}

std::string data_table(const ModelCard& card) {
  std::vector<Cells> table{{"Use", "Rows", "Source"}};
  const auto add = [&](const Rows& rows, const std::string& role) {
    table.push_back({title_of(rows, role), std::to_string(rows.count), describe_origin(rows.origin)});
  };
  add(card.train, "Training");
  if (card.validation) add(*card.validation, "Training, and choosing the sources' weights");
  for (const Rows& rows : card.eval) add(rows, "Evaluation");
  if (card.test) add(*card.test, "Test");
  return markdown::table(table);
}

std::string settings_table(const ModelCard& card) {
  std::vector<Cells> table{{"Key", "Value"}};
  table.reserve(card.settings.size() + 1);
  for (const auto& [key, value] : card.settings) table.push_back({"`" + key + "`", markdown::text(value)});
  return markdown::table(table);
}

std::string classes_table(const ModelCard& card) {
  if (card.classes.empty()) return "";
  std::vector<Cells> table{{"Id", "Class"}};
  const std::size_t named = std::min(card.classes.size(), most_classes_named);
  table.reserve(named + 1);
  for (std::size_t id = 0; id < named; ++id)
    table.push_back({std::to_string(id), markdown::text(card.classes[id])});
  return markdown::table(table) + (named < card.classes.size()
                                       ? fmt::format("\n`config.json` has all {}.\n", card.classes.size())
                                       : "");
}

}  // namespace

ModelUsage pipeline_usage(const std::string& pipeline_tag, const std::string& arguments,
                          const std::string& peft_class) {
  return {
      pipeline_tag, "transformers",
      fmt::format(
          "from transformers import pipeline\n\npipe = pipeline(\"{}\", model=model_id)\nprint(pipe({}))\n",
          pipeline_tag, arguments),
      peft_class};
}

ModelUsage tensors_usage() {
  return {.python =
              "from safetensors.torch import load_file\n\nweights = load_file(model_id + "
              "\"/model.safetensors\")\n"};
}

std::string format_model_card(const ModelCard& card) {
  return front_matter(card) + introduction(card) + card_section("Scores", scores_table(card)) +
         card_section("How to use it", usage_text(card)) + card_section("Data", data_table(card)) +
         card_section("Settings", settings_table(card)) + card_section("Classes", classes_table(card));
}

}  // namespace lockstep
