#include "worker/prompts/prompter.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include <nlohmann/json.hpp>

#include "common/json_line.hpp"
#include "common/text.hpp"
#include "worker/prompts/chat_template.hpp"
#include "worker/prompts/layouts.hpp"
#include "worker/prompts/saved_template.hpp"
#include "worker/prompts/template_day.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/text_template.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep {
namespace {

using prompts::ChatTemplate;
using prompts::Conversation;
using prompts::Ids;
using table::BadRow;

bool is_chat(RowFormat format) { return format == RowFormat::sharegpt || format == RowFormat::messages; }
bool is_instruction(RowFormat format) { return format == RowFormat::alpaca || format == RowFormat::prompt; }

void check_count(RowFormat format, std::size_t cells, bool has_response) {
  const std::size_t least = has_response && is_instruction(format) ? 2 : 1;
  const std::size_t most = least + (format == RowFormat::alpaca ? 1 : 0);
  if (cells >= least && cells <= most) return;
  throw InputError("the format `{}` takes {}{} of text_columns here, not {}", name_of(format), least,
                   most > least ? fmt::format(" or {}", most) : "", cells);
}

}  // namespace

/// The key `causal_lm.template`.
class InstructionTemplate {
 public:
  explicit InstructionTemplate(const std::string& pattern) : pattern_(pattern, "causal_lm.template") {
    for (const std::string& name : pattern_.columns()) {
      if (name == "instruction" || name == "prompt" || name == "input") continue;
      throw InputError(
          "causal_lm.template has {{{}}}, but takes only {{instruction}} (or {{prompt}}) and {{input}}; the "
          "response comes after it",
          name);
    }
    const std::string mark = "\xFF";  // in no valid text
    const std::string text = fill(mark, "");
    if (std::ranges::count(text, mark[0]) != 1)
      throw InputError("causal_lm.template must have {{instruction}} (or {{prompt}}) exactly once");
    affixes_ = {text.substr(0, text.find(mark)), text.substr(text.find(mark) + 1)};
  }

  bool has_input() const { return std::ranges::count(pattern_.columns(), "input") > 0; }
  /// Around the instruction, when there is no input.
  const prompts::Affixes& affixes() const { return affixes_; }

  std::string fill(const std::string& instruction, const std::string& input) const {
    std::vector<std::string> values;
    for (const std::string& name : pattern_.columns())
      values.push_back(name == "input" ? input : instruction);
    return pattern_.fill(values);
  }

 private:
  table::TextTemplate pattern_;
  prompts::Affixes affixes_;
};

struct Prompter::Layouts {
  Layouts(CausalLmConfig settings, const Tokenizer& tokens)
      : config(std::move(settings)),
        tokenizer(tokens),
        leading(prompts::leading_ids(tokens)),
        bos(prompts::leading_text(tokens)) {
    if (!config.prompt_template.empty()) instructions.emplace(config.prompt_template);
  }

  /// The chat template that a saved model gets.
  std::string saved_source(RowFormat format) const {
    if (format == RowFormat::text) return tokenizer.chat_template();
    if (instructions && is_instruction(format))
      return to_jinja(make_layout(instructions->affixes(), tokenizer), tokenizer);
    std::string name(config.chat_roles.empty() ? name_of(config.chat_template) : "roles");
    if (name == "auto") {
      if (!tokenizer.chat_template().empty()) return tokenizer.chat_template();
      name = is_chat(format) ? "plain" : name_of(format);
    }
    return to_jinja(prompts::make_layout(name, config, tokenizer), tokenizer);
  }

  /// A row that has filled causal_lm.template needs nothing more around it.
  std::string source(RowFormat format) const {
    if (!instructions || !is_instruction(format)) return saved_source(format);
    prompts::Layout layout = make_layout(instructions->affixes(), tokenizer);
    layout.user = {};
    layout.assistant.prefix.clear();
    return to_jinja(layout, tokenizer);
  }

  const ChatTemplate& chat(RowFormat format) const {
    const std::scoped_lock lock(mutex);
    auto& made = chats[format];
    if (!made) made = std::make_unique<ChatTemplate>(source(format), tokenizer);
    return *made;
  }

  /// Without the EOS, unless the text has it.
  Ids start_of(const std::string& text) const {
    Ids ids = tokenizer.encode_plain(text);
    if (!prompts::starts_with(ids, leading)) ids.insert(ids.begin(), leading.begin(), leading.end());
    return ids;
  }

  /// The text of the user's turn.
  std::string request(RowFormat format, std::string text, const std::string& input) const {
    if (is_blank(text) && input.empty())
      throw BadRow("the {} is empty", format == RowFormat::alpaca ? "instruction" : "prompt");
    const std::string_view layout = prompts::layout_name(chat(format).source());
    if (layout == "prompt" && text.starts_with(bos)) text.erase(0, bos.size());
    if (!input.empty() && !(instructions && instructions->has_input()))
      text += (layout == "alpaca" ? "\n\n### Input:\n" : "\n\n") + input;
    return instructions ? instructions->fill(text, input) : text;
  }

  /// A chat, or what comes before an instruction's response.
  Conversation opening(RowFormat format, std::span<const std::string> cells, const RowExtras& extras) const {
    const std::string input = cells.size() > 1 && !is_blank(cells[1]) ? cells[1] : "";
    Conversation turns = Conversation::array();
    if (is_chat(format) || prompts::is_conversation(cells[0])) {
      if (!input.empty() || !extras.history.empty())
        throw BadRow("this row has both a list of turns and {}", input.empty() ? "a 'history'" : "an input");
      turns = prompts::read_conversation(cells[0], extras.ignored_keys);
      for (Conversation& it : turns) {
        if (!is_chat(format) && config.response_loss_only && it["role"] == "assistant") it["weight"] = 0;
      }
    } else {
      if (!extras.history.empty()) turns = prompts::read_history(extras.history);
      turns.push_back(prompts::turn("user", cells[0]));
      for (Conversation& it : turns) {
        if (it["role"] == "user")
          it["content"] = request(format, it["content"], &it == &turns.back() ? input : "");
      }
    }
    if (extras.system.empty()) return turns;
    if (turns[0]["role"] != "system") turns.insert(turns.begin(), prompts::turn("system", extras.system));
    if (turns[0]["content"] != extras.system)
      throw BadRow("'system' differs from the first turn, which is the system's too; {}",
                   prompts::how_to_ignore);
    return turns;
  }

  Conversation exchange(RowFormat format, std::span<const std::string> cells, const RowExtras& extras) const {
    Conversation turns = opening(format, cells.first(cells.size() - 1), extras);
    if ((extras.has_json_response || prompts::is_conversation(cells[0])) &&
        prompts::is_conversation(cells.back())) {
      const Conversation rest = prompts::read_conversation(cells.back(), extras.ignored_keys);
      // Preference data often repeats the prompt in each answer.
      const bool repeats = rest.size() > 1 && rest.rbegin()[1]["content"] == turns.back()["content"];
      turns.insert(turns.end(), repeats && rest.size() == turns.size() + 1 ? rest.end() - 1 : rest.begin(),
                   rest.end());
      return turns;
    }
    std::string_view response = cells.back();
    const std::string end = tokenizer.token(chat(format).end_token());
    if (response.ends_with(end)) response.remove_suffix(end.size());
    turns.push_back(prompts::turn("assistant", response));
    return turns;
  }

  CausalLmConfig config;
  const Tokenizer& tokenizer;
  Ids leading;
  std::string bos;
  std::optional<InstructionTemplate> instructions;
  mutable std::mutex mutex;
  mutable std::map<RowFormat, std::unique_ptr<ChatTemplate>> chats;  ///< made at first use
};

Prompter::Prompter(const CausalLmConfig& config, const Tokenizer& tokenizer)
    : layouts_(std::make_unique<Layouts>(config, tokenizer)) {}
Prompter::Prompter(Prompter&&) noexcept = default;
Prompter& Prompter::operator=(Prompter&&) noexcept = default;
Prompter::~Prompter() = default;

std::vector<SupervisedTokens> Prompter::encode_all(RowFormat format, std::span<const std::string> cells,
                                                   const RowExtras& extras) const {
  check_count(format, cells.size(), true);
  std::vector<SupervisedTokens> rows;
  if (format == RowFormat::text) {
    auto& [ids, loss_mask] = rows.emplace_back();
    ids = layouts_->start_of(cells[0]);
    if (ids.size() == layouts_->leading.size() || ids.back() != end_token(format))
      ids.push_back(end_token(format));
    loss_mask.assign(ids.size(), 1);
  } else {
    const ChatTemplate& chat = layouts_->chat(format);
    Conversation turns = is_chat(format) ? layouts_->opening(format, cells, extras)
                                         : layouts_->exchange(format, cells, extras);
    rows = chat.encode(std::move(turns), prompts::read_tools(extras.tools),
                       !layouts_->config.response_loss_only);
  }
  for (SupervisedTokens& row : rows) {
    if (row.ids.empty()) throw BadRow("this row has no tokens");
    row.loss_mask[0] = 0;
  }
  return rows;
}

SupervisedTokens Prompter::encode(RowFormat format, std::span<const std::string> cells,
                                  const RowExtras& extras) const {
  std::vector<SupervisedTokens> rows = encode_all(format, cells, extras);
  if (rows.size() > 1) {
    throw BadRow(
        "the chat template rewrites some of the turns to be learned, so no one text has them all as "
        "generation does; move all but the last into the prompt");
  }
  return std::move(rows[0]);
}

Prompt Prompter::prompt(RowFormat format, std::span<const std::string> cells, const RowExtras& extras) const {
  check_count(format, cells.size(), false);
  if (format == RowFormat::text) return {layouts_->start_of(cells[0])};
  const ChatTemplate& chat = layouts_->chat(format);
  Conversation turns = layouts_->opening(format, cells, extras);
  if (turns.back()["role"] == "assistant") turns.erase(turns.size() - 1);
  if (turns.empty()) throw BadRow("the conversation has no turn to answer");
  return chat.prompt(std::move(turns), prompts::read_tools(extras.tools));
}

std::int32_t Prompter::end_token(RowFormat format) const {
  return format == RowFormat::text ? prompts::end_of_text(layouts_->tokenizer)
                                   : layouts_->chat(format).end_token();
}

std::vector<std::int32_t> Prompter::template_tokens(RowFormat format) const {
  if (format == RowFormat::text) return {};
  const ChatTemplate& chat = layouts_->chat(format);
  const Tokenizer& tokenizer = layouts_->tokenizer;
  const bool is_plain = !is_one_of(prompts::layout_name(chat.source()), {"", "chatml", "llama3"});
  Ids ids = chat.encode(Conversation::array({prompts::turn("user", "a"), prompts::turn("assistant", "b")}))
                .back()
                .ids;
  std::erase_if(ids, [&](std::int32_t id) {
    return !tokenizer.is_special(id) || (is_plain && (id == tokenizer.bos_id() || id == tokenizer.eos_id()));
  });
  return ids;
}

std::string Prompter::description() const {
  constexpr int version = 7;  // of the way in which rows become tokens
  const CausalLmConfig& config = layouts_->config;
  nlohmann::json parts =
      nlohmann::json::array({version, config.prompt_template, name_of(config.chat_template),
                             config.chat_roles, config.response_loss_only});
  if (const std::string& source = layouts_->tokenizer.chat_template(); prompts::writes_date(source))
    parts.push_back(prompts::day_of(source));
  return dump_json(parts);
}

void Prompter::write_chat_template(FileSet& files, RowFormat format, const std::string& first_day) const {
  const std::int32_t end = end_token(format);
  std::string source = layouts_->saved_source(format);
  if (!first_day.empty()) source = prompts::with_day(std::move(source), first_day);
  prompts::write_chat_template(files, layouts_->tokenizer, std::move(source), end);
}

}  // namespace lockstep
