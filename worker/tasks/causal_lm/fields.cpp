#include "worker/tasks/causal_lm/fields.hpp"

#include <algorithm>
#include <map>

#include "common/text.hpp"
#include "worker/data/label_stats.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/columns.hpp"

namespace lockstep::causal_fields {
namespace {

struct Refusal {
  std::string_view reason;
  bool for_texts_too = false;  ///< a `text` has mostly been made from its row's other columns
};

const std::map<std::string_view, Refusal>& refusals() {
  constexpr Refusal preference{
      "is one of two compared answers, but this task learns to repeat one; set task: dpo, or name a prompt "
      "and the better "
      "answer in text_columns, with `format: prompt`",
      true};
  constexpr Refusal media{"holds images, sound or video, but these models read only text"};
  constexpr Refusal reasoning{"holds reasoning, which would not be learned; put it into the response"};
  constexpr Refusal tokens{"holds tokens or a loss mask, but Lockstep makes both from the text", true};
  static const std::map<std::string_view, Refusal> table{
      {"chosen", preference},
      {"rejected", preference},
      {"preferredoutput", preference},
      {"nonpreferredoutput", preference},
      {"image", media},
      {"images", media},
      {"videos", media},
      {"audios", media},
      {"reasoning", reasoning},
      {"reasoningcontent", reasoning},
      {"thinking", reasoning},
      {"inputids", tokens},
      {"completionmask", tokens},
      {"assistantmasks", tokens},
      {"segments", tokens},
      {"completions", {"holds steps that are each marked as right or wrong, which is for a reward model"}},
      {"documents", {"holds documents for the chat template, which does not get them; put them into a turn"}},
      {"chattemplatekwargs", {"holds options for the chat template, which does not get them"}}};
  return table;
}

bool is_system(std::string_view key) { return key == "system" || key == "systemprompt"; }
bool is_tools(std::string_view key) { return key == "tools" || key == "functions"; }

/// A number may as well be the class that the response names.
std::optional<bool> boolean_of(const Cell& cell) {
  const std::string word = identity_of(cell.text);
  return word == "true" || word == "false" ? std::optional(word == "true") : std::nullopt;
}

}  // namespace

bool is_known(std::string_view key) {
  return refusals().contains(key) || is_system(key) || is_tools(key) ||
         is_one_of(key, {"history", "label", "ktotag", "input", "context"});
}

bool shapes_prompt(std::string_view key) {
  return is_one_of(key, {"tools", "functions", "image", "images", "videos", "audios", "documents",
                         "chattemplatekwargs", "input", "context"});
}

bool is_honoured(RowFormat format, std::string_view key) {
  if (key == "ktotag" || (key == "label" && format == RowFormat::prompt)) return true;
  return format != RowFormat::text && (is_system(key) || is_tools(key) || key == "history");
}

std::string objection(const FileSummary& file, RowFormat format, const OtherField& field) {
  const auto& [name, key, cell] = field;
  if (const auto found = refusals().find(key); found != refusals().end()) {
    const auto is_read = [&](const char* column) {
      return std::ranges::count(format == RowFormat::text ? file.text_columns : file.field_columns, column,
                                table::column_key) > 0;
    };
    if ((key == "rejected" && is_read("chosen")) ||
        (key == "nonpreferredoutput" && is_read("preferredoutput")))
      return {};
    return std::string(format != RowFormat::text || found->second.for_texts_too ? found->second.reason : "");
  }
  if (key == "ktotag") return parse_flag(cell.text) ? "" : "must be true or false";
  if (format == RowFormat::text) return {};
  if (key == "input" || key == "context") {
    const bool is_instruction = format == RowFormat::alpaca || format == RowFormat::prompt;
    return is_instruction ? "would be missing from the prompt; with `format: alpaca`, text_columns names an "
                            "instruction, one input and a response"
                          : "";
  }
  if (key != "label") return {};
  const bool may_mean_bad = (format != RowFormat::alpaca && is_one_of(identity_of(cell.text), {"0", "-1"})) ||
                            (format != RowFormat::prompt && boolean_of(cell) == false);
  return may_mean_bad ? "may mark this answer as bad; if so, call that column kto_tag and write true or false"
                      : "";
}

RowExtras extras_of(const Row& row, std::span<const std::string> ignored_keys) {
  RowExtras extras{.ignored_keys = ignored_keys,
                   .has_json_response = !row.fields.empty() && row.fields.back().kind == Cell::Kind::json};
  for (const auto& [name, key, cell] : row.others) {
    if (key == "history") extras.history = cell.text;
    if (is_tools(key)) {
      if (!extras.tools.empty() && extras.tools != cell.text)
        throw table::BadRow(
            "this row has both 'tools' and 'functions'; add one to the loader's ignore_fields");
      extras.tools = cell.text;
    }
    if (!is_system(key)) continue;
    if (!extras.system.empty() && extras.system != cell.text)
      throw table::BadRow("this row has two system prompts");
    extras.system = cell.text;
  }
  return extras;
}

void refuse_bad_answer(RowFormat format, const Row& row) {
  for (const auto& [name, key, cell] : row.others) {
    // Where the answer itself is `false`, the label only repeats it.
    const bool is_false = key == "label" && format == RowFormat::prompt && boolean_of(cell) == false &&
                          !boolean_of(row.fields.back());
    if (is_false || (key == "ktotag" && parse_flag(cell.text) == 0))
      throw table::UnwantedRow(
          "'{}' marks this answer as bad; if it means something else, add it to the loader's ignore_fields",
          name);
  }
}

}  // namespace lockstep::causal_fields
