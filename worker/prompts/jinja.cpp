#include "worker/prompts/jinja.hpp"

#include <algorithm>
#include <memory>
#include <ranges>
#include <span>

#include <nlohmann/json.hpp>

#include "common/text.hpp"

namespace lockstep::jinja {
namespace {

using Json = nlohmann::json;
using Kind = Node::Kind;
/// Null for what is undefined.
using Value = std::shared_ptr<const Json>;

/// In bytes of text made; a step counts as some.
constexpr std::size_t most_work = std::size_t{1} << 28;
constexpr std::size_t step_work = 128;
constexpr std::int64_t largest_number = std::int64_t{1} << 31;

Value make(Json json) { return std::make_shared<const Json>(std::move(json)); }

[[noreturn]] void unsupported(const std::string& what) { throw Fault{"`" + what + "` is not supported"}; }

bool is_text(const Value& value) { return value && value->is_string(); }
bool is_list(const Value& value) { return value && value->is_array(); }
bool is_map(const Value& value) { return value && value->is_object(); }
bool is_whole(const Value& value) {
  return value && value->is_number_integer() && std::abs(value->get<double>()) < largest_number;
}
const std::string& text_of(const Value& value) { return value->get_ref<const std::string&>(); }

bool is_true(const Value& value) {
  if (!value) return false;
  if (value->is_boolean()) return value->get<bool>();
  if (value->is_number()) return value->get<double>() != 0;
  return is_text(value) ? !text_of(value).empty() : !value->empty();
}

/// Python's `==`, where True is 1.
bool are_equal(const Json& left, const Json& right) {
  const auto number = [](const Json& json) { return json.is_boolean() ? Json(json.get<int>()) : json; };
  return left.is_boolean() || right.is_boolean() ? number(left) == number(right) : left == right;
}

std::string printed(const Value& value) {
  if (!value) return "";
  if (is_text(value)) return text_of(value);
  if (value->is_null()) return "None";
  if (value->is_boolean()) return value->get<bool>() ? "True" : "False";
  if (!value->is_number_integer()) throw Fault{"printing a list, a map or a fraction is not supported"};
  return value->dump();
}

Value item_of(const Value& owner, const Value& key) {
  if (is_list(owner) && is_whole(key)) {
    const auto size = static_cast<std::int64_t>(owner->size());
    const auto at = key->get<std::int64_t>();
    return at < -size || at >= size ? nullptr : Value(owner, &(*owner)[(at + size) % size]);
  }
  if (!is_map(owner) || !is_text(key)) throw Fault{"the item `" + printed(key) + "` cannot be looked up"};
  if (const auto found = owner->find(text_of(key)); found != owner->end()) return {owner, &*found};
  // Jinja has these on a map or a loop, so they must not pass for undefined.
  if (is_one_of(text_of(key), {"get", "items", "keys", "values", "previtem", "nextitem", "depth", "depth0"}))
    unsupported(text_of(key));
  return nullptr;
}

Value slice_of(const Value& list, const Value& start, const Value& end) {
  if (!is_list(list)) throw Fault{"only lists can be sliced"};
  const auto size = static_cast<std::int64_t>(list->size());
  const auto place = [&](const Value& bound, std::int64_t fallback) {
    if (bound && bound->is_null()) return fallback;
    if (!is_whole(bound)) throw Fault{"a slice needs whole numbers"};
    const auto at = bound->get<std::int64_t>();
    return std::clamp<std::int64_t>(at < 0 ? at + size : at, 0, size);
  };
  const std::int64_t first = place(start, 0);
  return make(Json::array_t(list->begin() + first, list->begin() + std::max(first, place(end, size))));
}

Json compute(const std::string& name, const Value& value) {
  if (name == "not") return !is_true(value);
  if (name == "is defined" || name == "is undefined") return (value != nullptr) == (name == "is defined");
  if (name == "is none") return value && value->is_null();
  if (name == "is true" || name == "is false") return value && *value == (name == "is true");
  if (name == "is string") return is_text(value);
  if (name == "is mapping") return is_map(value);
  if (name == "is iterable") return !value || value->is_structured() || is_text(value);
  if (name == "raise_exception()") throw Fault{printed(value)};
  if (name == "|string") return printed(value);
  if (name == "|trim") return strip(printed(value));
  if (name == "|length" && (is_list(value) || is_map(value))) return value->size();
  if (is_text(value) && is_one_of(name, {".strip", ".lstrip", ".rstrip"}))
    return strip(text_of(value), name != ".rstrip", name != ".lstrip");
  unsupported(name);
}

Json calculate(const std::string& name, std::int64_t left, std::int64_t right) {
  if (name == "+") return left + right;
  if (name == "-") return left - right;
  if (name == "*") return left * right;
  if (name == "%" && right != 0) return (left % right + right) % right;
  if (name == "<" || name == ">=") return (left < right) == (name == "<");
  if (name == ">" || name == "<=") return (left > right) == (name == ">");
  unsupported(name);
}

Json compute(const std::string& name, const Value& left, const Value& right) {
  if (name == "==" || name == "!=")
    return (left && right ? are_equal(*left, *right) : left == right) == (name == "==");
  if (name == "~") return printed(left) + printed(right);
  if (is_whole(left) && is_whole(right))
    return calculate(name, left->get<std::int64_t>(), right->get<std::int64_t>());
  if (name == "in" && is_list(right))
    return left && std::ranges::any_of(*right, [&](const Json& item) { return are_equal(*left, item); });
  if (name == "in" && is_text(left) && is_map(right)) return right->contains(text_of(left));
  if (!is_text(left) || !is_text(right)) throw Fault{"`" + name + "` is not supported for such values"};
  if (name == "+") return text_of(left) + text_of(right);
  if (name == "in") return text_of(right).find(text_of(left)) != std::string::npos;
  if (name == ".startswith") return text_of(left).starts_with(text_of(right));
  if (name == ".endswith") return text_of(left).ends_with(text_of(right));
  unsupported(name);
}

class Renderer {
 public:
  explicit Renderer(const Json& variables) : variables_(variables) {}

  void run(const Node& node, std::string& output) {
    spend(step_work);
    if (node.kind == Kind::sequence) {
      for (const Node& part : node.parts) run(part, output);
    } else if (node.kind == Kind::choice) {
      run(chosen(node), output);
    } else if (node.kind == Kind::loop) {
      repeat(node, output);
    } else if (node.kind == Kind::set) {
      locals_.emplace_back(node.text, evaluate(node.parts[0]));
    } else {
      const std::string text = printed(evaluate(node));
      spend(text.size());
      output += text;
    }
  }

 private:
  void spend(std::size_t work) {
    work_ += work;
    if (work_ > most_work) throw Fault{"it makes too much text, or takes too long"};
  }

  const Node& chosen(const Node& choice) { return choice.parts[is_true(evaluate(choice.parts[0])) ? 1 : 2]; }

  /// What a pass sets ends with it.
  void repeat(const Node& loop, std::string& output) {
    const Value list = evaluate(loop.parts[0]);
    if (list && !is_list(list)) throw Fault{"only lists can be looped over"};
    const std::size_t outer = locals_.size();
    for (std::size_t at = 0, size = list ? list->size() : 0; at < size; ++at) {
      spend(8 * step_work);
      locals_.emplace_back(loop.text, Value(list, &(*list)[at]));
      locals_.emplace_back("loop", make(Json::object_t{{"index0", at},
                                                       {"index", at + 1},
                                                       {"revindex0", size - at - 1},
                                                       {"revindex", size - at},
                                                       {"first", at == 0},
                                                       {"last", at + 1 == size},
                                                       {"length", size}}));
      run(loop.parts[1], output);
      locals_.resize(outer);
    }
  }

  Value look_up(const std::string& name) {
    if (is_one_of(name, {"true", "True", "false", "False"})) return make(name == "true" || name == "True");
    if (is_one_of(name, {"none", "None"})) return make(nullptr);
    spend(locals_.size());
    for (const auto& [local, value] : std::views::reverse(locals_)) {
      if (local == name) return value;
    }
    if (const auto found = variables_.find(name); found != variables_.end()) return {Value(), &*found};
    if (name == "strftime_now") throw Fault{"it writes today's date, which a resumed run could not repeat"};
    if (is_one_of(name, {"raise_exception", "range", "namespace", "dict"})) unsupported(name);
    return nullptr;
  }

  /// Counts the copying of a value.
  Value paid(Value value) {
    spend(step_work);
    if (is_text(value)) spend(text_of(value).size());
    if (is_list(value) || is_map(value)) {
      for (const Json& item : *value) paid({value, &item});
    }
    return value;
  }

  Value list_of(const Node& node) {
    Json::array_t items;
    for (const Node& part : node.parts) {
      const Value item = paid(evaluate(part));
      if (!item || item->is_structured()) throw Fault{"only lists of plain values are supported"};
      items.push_back(*item);
    }
    return make(std::move(items));
  }

  Value operate(const Node& node) {
    if (node.parts.empty() || node.parts.size() > 2) unsupported(node.text);
    Value left = evaluate(node.parts[0]);
    if (node.text == "and" || node.text == "or")
      return is_true(left) == (node.text == "or") ? left : evaluate(node.parts[1]);
    if (node.parts.size() == 1) return paid(make(compute(node.text, left)));
    Value right = evaluate(node.parts[1]);
    if (node.text == "|default") return left ? left : right;
    return make(compute(node.text, paid(left), paid(right)));
  }

  Value evaluate(const Node& node) {
    spend(step_work + node.text.size());
    const auto part = [&](std::size_t at) { return evaluate(node.parts[at]); };
    switch (node.kind) {
      case Kind::string:
        return make(node.text);
      case Kind::number:
        if (const auto number = parse_integer(node.text)) return make(*number);
        unsupported(node.text);
      case Kind::name:
        return look_up(node.text);
      case Kind::list:
        return list_of(node);
      case Kind::item:
        return item_of(part(0), part(1));
      case Kind::slice:
        return paid(slice_of(part(0), part(1), part(2)));
      case Kind::choice:
        return evaluate(chosen(node));
      default:
        return operate(node);
    }
  }

  const Json& variables_;
  std::vector<std::pair<std::string, Value>> locals_;
  std::size_t work_ = 0;
};

}  // namespace

std::string render(const Node& tree, const Json& variables) {
  std::string output;
  Renderer(variables).run(tree, output);
  return output;
}

}  // namespace lockstep::jinja
