#include "worker/prompts/chat_template.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "worker/prompts/layouts.hpp"
#include "worker/prompts/template_day.hpp"
#include "worker/table/bad_row.hpp"

namespace lockstep::prompts {
namespace {

/// Stands for a response, to see what a template puts around it.
constexpr std::string_view placeholder = "ThisIsTheResponse";
/// Stands for what comes before a response: the turn before, or reasoning.
constexpr std::string_view earlier_text = "ThisComesEarlier";
/// Of all the rows of one chat.
constexpr std::size_t most_text = std::size_t{1} << 26;
constexpr const char* depends_on_later_turns = "the text of a turn depends on the turns after it";

/// Within a text, an anchor keeps the tokenizer from putting a space in front, as it may at the start.
Piece encode_from(const Tokenizer& tokenizer, std::string_view text, std::size_t from) {
  Piece piece;
  for (const std::string anchor : {"\n", ".", "0", ""}) {
    if (from == 0 && !anchor.empty()) continue;
    const Ids anchor_ids = tokenizer.encode_plain(anchor);
    piece.ids = tokenizer.encode_plain(anchor + std::string(text.substr(from)), piece.begins);
    if (!starts_with(piece.ids, anchor_ids)) continue;
    piece.ids.erase(piece.ids.begin(), piece.ids.begin() + std::ssize(anchor_ids));
    piece.begins.erase(piece.begins.begin(), piece.begins.begin() + std::ssize(anchor_ids));
    for (std::size_t& begin : piece.begins) begin = from + std::max(begin, anchor.size()) - anchor.size();
    break;
  }
  return piece;
}

void append(Piece& piece, const Piece& more) {
  piece.ids.insert(piece.ids.end(), more.ids.begin(), more.ids.end());
  piece.begins.insert(piece.begins.end(), more.begins.begin(), more.begins.end());
}

std::size_t common_length(std::string_view first, std::string_view second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

std::string_view after(std::string_view mark, std::string_view text) {
  const std::size_t at = text.rfind(mark);
  if (at == std::string_view::npos) throw jinja::Fault{depends_on_later_turns};
  return text.substr(at + mark.size());
}

bool is_plain(const Chat& chat) {
  return chat.tools.is_null() && std::ranges::none_of(chat.turns, [](const Json& it) {
           return it["role"] == "tool" || it.contains("tool_calls") ||
                  std::ranges::any_of(reasoning_keys, [&](const char* key) { return it.contains(key); }) ||
                  it["content"].get_ref<const std::string&>().find("</think>") != std::string::npos;
         });
}

/// Blames the row for the template's faults.
template <typename Action>
auto for_row(const Action& action) {
  try {
    return action();
  } catch (const jinja::Fault& fault) {
    throw table::BadRow("the chat template fails on this conversation: {}", fault.problem);
  }
}

}  // namespace

ChatTemplate::ChatTemplate(std::string source, const Tokenizer& tokenizer)
    : source_(std::move(source)),
      tokenizer_(tokenizer),
      is_own_(!layout_name(source_).empty()),
      moves_spaces_(is_own_ && joins_spaces(tokenizer)) {
  if (writes_date(source_)) day_ = start_of_day(day_of(source_));
  try {
    renderer_.emplace(source_, tokenizer);
    find_end_tokens();
    render({{turn("user", "a"), turn("assistant", "b"), turn("user", "c"), turn("assistant", "d")}, {}, day_},
           false);
  } catch (const jinja::Fault& fault) {
    throw InputError(
        "the tokenizer's chat template cannot be used: {}. Set causal_lm.chat_template to chatml, llama3, "
        "plain, or a prefix and a suffix for each role",
        fault.problem);
  }
}

void ChatTemplate::find_end_tokens() {
  const auto opening_token = [&](std::string_view rest) {
    const auto token = first_special_token(tokenizer_, rest);
    return token && rest.starts_with(tokenizer_.token(*token)) ? token : std::nullopt;
  };
  const Chat chat{{turn("user", "a"), turn("assistant", placeholder), turn("user", "b")}, {}, day_};
  const std::string text = text_of(chat, 2, false);
  const std::size_t at = text.find(placeholder);
  if (at == std::string::npos) throw jinja::Fault{"it leaves out the assistant's turn"};
  if (const auto end =
          first_special_token(tokenizer_, std::string_view(text).substr(at + placeholder.size()))) {
    end_token_ = *end;
    // A token that ends the reasoning too ends only a part of the turn, if another follows it.
    const std::string end_text = tokenizer_.token(*end);
    const std::size_t rest = text.find(end_text, at);
    const auto further = rest == std::string::npos
                             ? std::nullopt
                             : opening_token(std::string_view(text).substr(rest + end_text.size()));
    if (!further) return;
    Chat reasoned = chat;
    reasoned.turns[1][reasoning_keys[0]] = earlier_text;
    if (text_of(renderer_->adapted(reasoned), 2, false).find(std::string(earlier_text) + end_text) !=
        std::string::npos)
      end_token_ = *further;
    return;
  }
  const std::string followed = text_of(chat, 3, false);
  const std::string_view rest = after(placeholder, followed);
  const auto next = opening_token(rest.substr(common_length(rest, after(placeholder, text))));
  if (!next) throw jinja::Fault{"no special token ends the assistant's turn"};
  end_token_ = *next;
  is_ended_by_next_ = true;
  try {
    const Chat call = renderer_->adapted(sample_call());
    const std::string answered = text_of(call, 3, false);
    result_token_ =
        opening_token(std::string_view(answered).substr(common_length(answered, text_of(call, 2, false))));
  } catch (const jinja::Fault&) {
    result_token_.reset();  // it takes no calls
  }
}

/// Of the first `count` turns.
std::string ChatTemplate::text_of(const Chat& chat, std::size_t count, bool asks) const {
  std::string text = renderer_->text_of(chat, count, asks);
  if (asks && moves_spaces_) text.resize(without_last_spaces(text).size());
  return text;
}

/// For a text `through` the response `at` that does not start with its prompt, `before`. The turns before are
/// the prompt's, and the response starts where its turn parts from the generation prompt.
ChatTemplate::Rendering ChatTemplate::join_to_prompt(const Chat& chat, std::size_t at,
                                                     const std::string& before,
                                                     const std::string& through) const {
  if (at == 0 || is_own_) throw jinja::Fault{depends_on_later_turns};
  Chat marked = chat;
  marked.turns[at - 1]["content"] = earlier_text;
  const std::string header(after(earlier_text, text_of(marked, at, true)));
  const std::string answer(after(earlier_text, text_of(marked, at + 1, false)));
  if (!before.ends_with(header) || !through.ends_with(answer)) throw jinja::Fault{depends_on_later_turns};
  const std::size_t context = before.size() - header.size();
  return {before.substr(0, context) + answer, {{context + common_length(header, answer), 0, at}}};
}

/// Makes the text end with the token that ends its one response. A turn that `calls` may have another.
void ChatTemplate::end_response(Rendering& rendering, bool calls) const {
  auto& [text, responses] = rendering;
  if (is_ended_by_next_) text += tokenizer_.token(calls ? result_token_.value_or(end_token_) : end_token_);
  const std::string_view response = std::string_view(text).substr(responses[0].begin);
  std::string end_text = tokenizer_.token(end_token_);
  if (calls && (is_ended_by_next_ || response.find(end_text) == std::string_view::npos)) {
    const Ids ids = tokenizer_.encode_plain(response);
    const auto last =
        std::find_if(ids.rbegin(), ids.rend(), [&](std::int32_t id) { return tokenizer_.is_special(id); });
    if (last != ids.rend()) end_text = tokenizer_.token(*last);
  }
  const std::size_t end = response.rfind(end_text);
  if (end == std::string_view::npos)
    throw jinja::Fault{fmt::format("no special token ends turn {}", responses[0].turn + 1)};
  responses[0].end = responses[0].begin + end + end_text.size();
  text.resize(responses[0].end);
}

/// The text up to the end token of the response `at`, which is its only one.
ChatTemplate::Rendering ChatTemplate::render_through(const Chat& chat, std::size_t at) const {
  std::string before;
  if (at > 0 || is_own_) {
    before = text_of(chat, at, true);
  } else {  // most templates need a turn
    before = text_of({Conversation::array({turn("assistant", placeholder)}), chat.tools, chat.now}, 1, false);
    before.resize(std::min(before.size(), before.find(placeholder)));
  }
  Rendering through{text_of(chat, at + 1, false), {{before.size(), 0, at}}};
  if (!through.text.starts_with(before)) through = join_to_prompt(chat, at, before, through.text);
  end_response(through, chat.turns[at].contains("tool_calls"));
  return through;
}

/// Finds a response by rendering only its own exchange and the one before, so that a long chat takes linear
/// time. Nothing if the template lays them out otherwise within the whole, as one that numbers the turns
/// does.
std::optional<ChatTemplate::Response> ChatTemplate::find_nearby(const Chat& chat, std::size_t at,
                                                                const Rendering& whole) const {
  if (whole.responses.size() < 2) return std::nullopt;
  const Response& previous = whole.responses.back();
  Chat window{Conversation::array(), {}, chat.now};
  for (std::size_t next = whole.responses.rbegin()[1].turn + 1; next <= at; ++next)
    window.turns.push_back(chat.turns[next]);
  try {
    const std::size_t last = window.turns.size() - 1;
    const std::size_t known = render_through(window, last - (at - previous.turn)).text.size();
    const auto [text, found] = render_through(window, last);
    if (found[0].begin < known ||
        !std::string_view(whole.text).substr(previous.end).starts_with(text.substr(known)))
      return std::nullopt;
    return Response{previous.end + found[0].begin - known, previous.end + found[0].end - known, at};
  } catch (const jinja::Fault&) {
    return std::nullopt;
  }
}

/// Each response is in one of the texts. The last is that of the whole chat.
std::vector<ChatTemplate::Rendering> ChatTemplate::render(const Chat& chat, bool asks) const {
  const Conversation& turns = chat.turns;
  Rendering whole{text_of(chat, turns.size(), asks), {}};
  if (asks && !is_own_) return {whole};
  const bool looks_nearby = is_plain(chat);
  std::vector<Rendering> texts;
  std::size_t size = 0;
  for (std::size_t at = 0; at < turns.size(); ++at) {
    if (turns[at]["role"] != "assistant") continue;
    if (const auto response = looks_nearby && texts.empty() ? find_nearby(chat, at, whole) : std::nullopt) {
      whole.responses.push_back(*response);
      continue;
    }
    Rendering start = render_through(chat, at);
    if (is_ended_by_next_ && at + 1 == turns.size() && start.text.starts_with(whole.text))
      whole.text = start.text;
    if (whole.text.starts_with(start.text)) {
      whole.responses.push_back(start.responses[0]);
      continue;
    }
    for (; !texts.empty() && start.text.starts_with(texts.back().text); texts.pop_back()) {
      start.responses.insert(start.responses.begin(), texts.back().responses.begin(),
                             texts.back().responses.end());
      size -= texts.back().text.size();
    }
    size += start.text.size();
    if (size > most_text)
      throw jinja::Fault{"it rewrites earlier turns, and a row for each would take too much text"};
    texts.push_back(std::move(start));
  }
  texts.push_back(std::move(whole));
  return texts;
}

Piece ChatTemplate::tokenize(const Rendering& whole) const {
  const std::string_view text = whole.text;
  if (!is_own_) return encode_from(tokenizer_, text, 0);
  // No token spans the special one that ends a response, so each exchange is read from that one on.
  const std::size_t end_size = tokenizer_.token(end_token_).size();
  std::size_t done = 0;
  const auto encode_until = [&](std::size_t end) {
    if (done == 0) return encode_from(tokenizer_, text.substr(0, end), 0);
    const std::size_t from = done - end_size;
    Piece piece = encode_from(tokenizer_, text.substr(from, end - from), 0);
    piece.ids.erase(piece.ids.begin());
    piece.begins.erase(piece.begins.begin());
    for (std::size_t& begin : piece.begins) begin += from;
    return piece;
  };
  Piece tokens;
  for (const Response& response : whole.responses) {
    const Piece exchange = encode_until(response.end);
    if (const Piece prompt = encode_until(response.begin); starts_with(exchange.ids, prompt.ids)) {
      append(tokens, exchange);
    } else {
      append(tokens, prompt);
      append(tokens, encode_from(tokenizer_, text.substr(0, response.end), response.begin));
    }
    done = response.end;
  }
  append(tokens, encode_until(text.size()));
  return tokens;
}

SupervisedTokens ChatTemplate::supervise(const Rendering& rendering, const std::vector<bool>& wanted,
                                         bool whole) const {
  auto [ids, begins] = tokenize(rendering);

  SupervisedTokens encoding{std::move(ids), {}};
  begins.push_back(rendering.text.size());
  auto response = rendering.responses.begin();
  for (std::size_t at = 0; at < encoding.ids.size(); ++at) {
    while (response != rendering.responses.end() && response->end <= begins[at]) ++response;
    const bool inside = response != rendering.responses.end() &&
                        (begins[at] >= response->begin || begins[at + 1] > response->begin);
    encoding.loss_mask.push_back((inside ? wanted[response->turn] : whole) ? 1 : 0);
  }
  return encoding;
}

std::vector<SupervisedTokens> ChatTemplate::encode(Conversation turns, Json tools, bool whole) const {
  std::vector<bool> wanted;
  for (const Json& it : turns)
    wanted.push_back((whole && it["role"] != "assistant") || is_wanted(it, wanted.size() + 1));
  const std::vector<Rendering> texts = for_row([&] {
    const Chat chat = renderer_->adapted({std::move(turns), std::move(tools), day_});
    renderer_->require_places(chat, true);
    return render(chat, false);
  });
  const auto is_learned = [&](const Response& response) -> bool { return wanted[response.turn]; };
  std::vector<SupervisedTokens> rows;
  for (const Rendering& text : std::span(texts).first(texts.size() - 1)) {
    if (whole && !std::ranges::all_of(text.responses, is_learned)) {
      throw table::BadRow(
          "the chat template rewrites a turn that is not to be learned, so it cannot be told from the rest; "
          "set causal_lm.response_loss_only: true");
    }
    if (std::ranges::any_of(text.responses, is_learned)) rows.push_back(supervise(text, wanted, false));
  }
  if (whole || rows.empty() || std::ranges::any_of(texts.back().responses, is_learned))
    rows.push_back(supervise(texts.back(), wanted, whole));
  return rows;
}

Prompt ChatTemplate::prompt(Conversation turns, Json tools) const {
  return for_row([&] {
    Chat chat = renderer_->adapted({std::move(turns), std::move(tools), local_time()});
    renderer_->require_places(chat, false);
    const Rendering asked = render(chat, true).back();
    chat.turns.push_back(turn("assistant", placeholder));
    const auto [text, responses] = render_through(chat, chat.turns.size() - 1);
    const std::string response = text.substr(responses[0].begin);
    return Prompt{tokenize(asked).ids, response.substr(0, response.find(placeholder))};
  });
}

}  // namespace lockstep::prompts
