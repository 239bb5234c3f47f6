#include "worker/tasks/dpo/rows.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/text.hpp"
#include "worker/prompts/conversation.hpp"
#include "worker/prompts/prompter.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/columns.hpp"
#include "worker/tasks/causal_lm/fields.hpp"

namespace lockstep::dpo {
namespace {

using Turns = nlohmann::ordered_json;

std::optional<std::string> column_called(std::initializer_list<std::string_view> keys,
                                         std::span<const std::string> columns) {
  for (const std::string_view key : keys) {
    if (const auto found = std::ranges::find(columns, key, table::column_key); found != columns.end())
      return *found;
  }
  return std::nullopt;
}

/// A row's prompt, as the cells of its format, and its two answers. Each is text, or a JSON list of turns.
struct Comparison {
  explicit Comparison(const Row& row) {
    for (const Cell& cell : std::span(row.fields).subspan(2)) prompt.push_back(cell.text);
    for (std::size_t side = 0; std::string& answer : answers) {
      const Cell& cell = row.fields[side++];
      // ShareGPT has an answer as one turn.
      answer =
          cell.kind == Cell::Kind::json && cell.text.starts_with('{') ? "[" + cell.text + "]" : cell.text;
      if (cell.text.empty())
        throw table::BadRow("this row has no {} answer", side == 1 ? "chosen" : "rejected");
    }
    has_turns = prompts::is_conversation(answers[0]);
    if (has_turns != prompts::is_conversation(answers[1]))
      throw table::BadRow("one answer is a list of turns, and the other is not");
    if (has_turns) take_shared_turns();
    if (prompt.empty()) take_shared_text();
  }

  std::vector<std::string> prompt;
  std::array<std::string, 2> answers;
  bool has_turns = false;

 private:
  /// Answers that begin with the same turns are whole chats, and those turns are the prompt.
  void take_shared_turns() {
    std::array chats{Turns::parse(answers[0]), Turns::parse(answers[1])};
    const auto shared =
        std::mismatch(chats[0].begin(), chats[0].end() - 1, chats[1].begin(), chats[1].end() - 1).first -
        chats[0].begin();
    if (shared == 0 && prompt.empty())
      throw table::BadRow("this row has no prompt, and its answers begin with other turns");
    const auto asks = [&] { return chats[0].front().value("role", chats[0].front().value("from", Turns())); };
    if (shared == 0 || (!prompt.empty() && (asks() == "assistant" || asks() == "gpt"))) return;
    prompt = {dump_json(Turns(chats[0].begin(), chats[0].begin() + shared))};
    for (const int side : {0, 1})
      answers[side] = dump_json(Turns(chats[side].begin() + shared, chats[side].end()));
  }

  /// As in TRL, a space at the end of what they share goes with the answers.
  void take_shared_text() {
    const std::string& first = answers[0];
    std::size_t shared = std::ranges::mismatch(first, answers[1]).in1 - first.begin();
    while (shared > 0 && (first[shared] & 0xC0) == 0x80) --shared;  // within a character
    if (shared > 0 && first[shared - 1] == ' ') --shared;
    prompt = {first.substr(0, shared)};
    for (std::string& answer : answers) answer.erase(0, shared);
  }
};

class PairEncoder final : public RowEncoder {
 public:
  PairEncoder(const CausalLmConfig& config, const Tokenizer& tokenizer, std::int64_t length)
      : prompter_(config, tokenizer), length_(length) {}

  std::string description() const override {
    return fmt::format("dpo {} {}", length_, prompter_.description());
  }

  void require_room(const RowShape& /*shape*/) const override { require_pieces_of(2, {length_, length_}); }

  TokenRow encode(const RowShape& shape, const Passage& passage) const override {
    const Comparison row(passage.row);
    RowExtras extras = causal_fields::extras_of(passage.row, shape.ignored_keys);
    extras.has_json_response = row.has_turns;
    const bool is_raw =
        shape.format == RowFormat::text && !row.has_turns && !prompts::is_conversation(row.prompt[0]);
    if (is_raw && std::ranges::any_of(passage.row.others, [](const OtherField& it) {
          return causal_fields::is_honoured(RowFormat::prompt, it.key);
        }))
      throw table::BadRow(
          "this row has more than a prompt and two answers; to lay it out as a chat, set format: prompt");
    std::array<std::vector<std::int32_t>, 2> ids;
    std::int64_t first_answered = length_;
    for (const int side : {0, 1}) {
      const auto [all, first] =
          is_raw ? join_texts(row.prompt[0], row.answers[side]) : lay_out(shape, row, side, extras);
      ids[side] = all;
      first_answered = std::min(first_answered, std::max<std::int64_t>(first, 1));
    }
    return pair_of(ids, first_answered);
  }

  TokenRow blank_row(std::int64_t length) const override {
    return pair_of({std::vector(length / 2, any_token), std::vector(length - length / 2, any_token)}, 1);
  }
  std::int64_t shortest_blank_row() const override { return 4; }

 private:
  /// The ids of a prompt with one answer, and where that begins.
  using Answered = std::pair<std::vector<std::int32_t>, std::int64_t>;

  Answered join_texts(const std::string& prompt, const std::string& answer) const {
    const std::vector<std::int32_t> alone = prompter_.prompt(RowFormat::text, std::array{prompt}).ids;
    const std::vector<std::int32_t> ids = prompter_.encode(RowFormat::text, std::array{prompt + answer}).ids;
    return {ids, std::ranges::mismatch(ids, alone).in1 - ids.begin()};
  }

  Answered lay_out(const RowShape& shape, const Comparison& row, int side, const RowExtras& extras) const {
    std::vector<std::string> cells = row.prompt;
    cells.push_back(row.answers[side]);
    const auto [ids, loss_mask] =
        prompter_.encode(shape.format == RowFormat::alpaca ? shape.format : RowFormat::prompt, cells, extras);
    const auto first = std::ranges::find(loss_mask, 1);
    if (first == loss_mask.end()) throw table::BadRow("an answer has no turn of the assistant's");
    return {ids, first - loss_mask.begin()};
  }

  /// As in TRL, an answer is all that follows the prompt, with whatever the template puts after its end.
  TokenRow pair_of(const std::array<std::vector<std::int32_t>, 2>& sides, std::int64_t first_answered) const {
    TokenRow row;
    std::vector<std::uint8_t> loss_mask;
    std::vector<std::uint8_t> rejected;
    for (const int side : {0, 1}) {
      const std::int64_t kept = std::min(std::ssize(sides[side]), length_);
      row.truncated = row.truncated || kept < std::ssize(sides[side]);
      row.ids.insert(row.ids.end(), sides[side].begin(), sides[side].begin() + kept);
      loss_mask.resize(loss_mask.size() + std::min(first_answered, kept), 0);
      loss_mask.resize(row.ids.size(), 1);
      rejected.resize(row.ids.size(), static_cast<std::uint8_t>(side));
    }
    return std::move(row).with(token_columns::loss_mask, loss_mask).with(is_rejected, rejected);
  }

  Prompter prompter_;
  std::int64_t length_;
};

}  // namespace

std::vector<std::string> choose_fields(const ReadConfig& read, std::span<const std::string> columns) {
  std::vector<std::string> fields = read.text_columns;
  if (fields.size() == 3) std::ranges::rotate(fields, fields.begin() + 1);
  if (fields.size() > 1) return fields;
  const auto chosen = column_called({"chosen"}, columns);
  const auto rejected = column_called({"rejected"}, columns);
  if (!chosen || !rejected || !fields.empty() || !read.text_template.empty()) {
    throw InputError(
        "task: dpo needs the columns 'chosen' and 'rejected', and there are '{}'; or name the prompt's, the "
        "chosen and the rejected one in text_columns",
        join(columns, "', '"));
  }
  fields = {*chosen, *rejected};
  const auto prompt =
      column_called({"conversations", "prompt", "instruction", "question", "messages"}, columns);
  if (prompt) fields.push_back(*prompt);
  const auto input = column_called({"input", "context"}, columns);
  if (input && (!prompt || table::column_key(*prompt) == "instruction")) fields.push_back(*input);
  return fields;
}

RowFormat prompt_format(const ReadConfig& read, const FileSummary& file) {
  if (read.format != RowFormat::automatic) return read.format;
  const std::string key = file.field_columns.size() > 2 ? table::column_key(file.field_columns[2]) : "";
  if (key == "instruction") return RowFormat::alpaca;
  if (is_one_of(key, {"conversations", "messages"})) return RowFormat::sharegpt;
  const bool has_more = column_called({"system", "systemprompt", "history"}, file.columns).has_value();
  return !key.empty() && (has_more || is_one_of(key, {"question", "input", "context"})) ? RowFormat::prompt
                                                                                        : RowFormat::text;
}

std::unique_ptr<RowEncoder> make_pair_encoder(const CausalLmConfig& config, const Tokenizer& tokenizer,
                                              std::int64_t length) {
  CausalLmConfig layout = config;
  layout.response_loss_only = true;  // the mask tells where an answer begins
  return std::make_unique<PairEncoder>(layout, tokenizer, length);
}

}  // namespace lockstep::dpo
