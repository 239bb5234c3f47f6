#include "worker/prompts/tools.hpp"

#include <nlohmann/json.hpp>

#include "common/json_nesting.hpp"
#include "common/text.hpp"
#include "worker/prompts/jinja/printing.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::prompts {
namespace {

/// Builds what Json::parse() would, but keeps the digits of a whole number that this rounds to a fraction.
class JsonBuilder final : public Json::json_sax_t {
 public:
  explicit JsonBuilder(Json& tree) : next_(&tree) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& written) override {
    if (written.find_first_not_of("-0123456789") != std::string::npos) return add(value);
    return add(Json::binary(std::vector<std::uint8_t>(written.begin(), written.end())));
  }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return add(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return add(Json::array()); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }
  bool key(std::string& name) override {
    next_ = &(*open_.back())[name];
    return true;
  }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    if (next_->is_structured()) open_.push_back(next_);
    return true;
  }

  Json* next_;               ///< where a value goes, unless it is a list's
  std::vector<Json*> open_;  ///< the objects and lists that have not ended
};

/// Wraps a bare function, which leaves a call's id outside. Null if it has no name.
Json as_function(Json item) {
  if (!item.is_object()) return nullptr;
  if (item.value("function", Json()).is_null()) {
    Json wrapped{{"type", "function"}};
    if (item.contains("id")) wrapped["id"] = item["id"];
    for (const char* key : {"function", "type", "id"}) item.erase(key);
    wrapped["function"] = std::move(item);
    item = std::move(wrapped);
  }
  if (item.value("type", Json()).is_null()) item["type"] = "function";
  if (item.contains("id") && item["id"].is_null()) item.erase("id");
  const Json& function = item["function"];
  return function.contains("name") && function["name"].is_string() ? item : Json();
}

/// Moves a call's arguments to `arguments`, from where Llama 3, LangChain, Gemini or Anthropic has them.
void find_arguments(Json& function, std::size_t number) {
  const auto has_data = [](const Json& it) { return !it.empty() && !is_empty_text(it); };
  for (const char* key : {"parameters", "args", "input"}) {
    if (has_data(function.value("arguments", Json())) || !function.contains(key)) continue;
    if (has_data(function[key])) function["arguments"] = Json(function[key]);
    function.erase(key);
  }
  if (!function.value("arguments", Json()).is_null()) return;
  for (const auto& [key, value] : function.items()) {
    if (!is_one_of(key, {"name", "id", "type", "index"}) && has_data(value))
      throw table::BadRow("turn {} has a tool call with '{}' but no 'arguments'", number, excerpt(key));
  }
}

}  // namespace

bool is_empty_text(const Json& json) {
  return json.is_string() && json.get_ref<const std::string&>().empty();
}

Json parse_json(const std::string& text) {
  try {
    refuse_deep_json(text, "");
  } catch (const InputError&) {
    return Json::value_t::discarded;
  }
  Json tree;
  JsonBuilder builder(tree);
  if (!Json::sax_parse(text, &builder)) return Json::value_t::discarded;
  return tree;
}

Json read_tools(const std::string& cell) {
  if (is_blank(cell)) return nullptr;
  Json tools = parse_json(cell);
  if (tools.is_object()) tools = Json::array({tools});
  if (!tools.is_array() && !tools.is_null())
    throw table::BadRow("'tools' must be a JSON list of functions, not '{}'", excerpt(cell));
  for (Json& tool : tools) {
    Json function = as_function(tool.is_string() ? parse_json(tool.get<std::string>()) : tool);
    if (function.is_null())
      throw table::BadRow("each of the 'tools' must be a function with a name, not {}", excerpt(tool.dump()));
    tool = std::move(function);
  }
  return tools.empty() ? Json() : tools;
}

Json read_calls(Json calls, std::size_t number) {
  if (calls.is_string()) {
    if (Json parsed = parse_json(calls.get<std::string>()); parsed.is_structured()) calls = std::move(parsed);
  }
  if (!calls.is_array() || calls.empty()) calls = Json::array({calls});
  for (Json& call : calls) {
    Json read = as_function(call);
    if (read.is_null()) {
      throw table::BadRow("turn {} has a tool call that is not a JSON object with a name and arguments: {}",
                          number, excerpt(call.dump()));
    }
    Json& function = read["function"];
    find_arguments(function, number);
    const Json given = function["arguments"];
    Json arguments = given.is_null() || is_empty_text(given) ? Json::object()
                     : given.is_string()                     ? parse_json(given.get<std::string>())
                                                             : given;
    if (!arguments.is_object()) {
      throw table::BadRow("turn {} has a tool call whose arguments are not a JSON object: {}", number,
                          excerpt(given.dump()));
    }
    function["arguments"] = std::move(arguments);
    call = std::move(read);
  }
  return calls;
}

std::string python_json(const Json& json) {
  try {
    jinja::Heap heap;
    return jinja::json_of(heap, heap.from_json(json));
  } catch (const jinja::Fault& fault) {
    throw table::BadRow("a tool's call or result cannot be written as JSON: {}", fault.problem);
  }
}

}  // namespace lockstep::prompts
