#include "worker/prompts/jinja/render.hpp"

#include <algorithm>
#include <array>

#include "common/text.hpp"
#include "worker/prompts/jinja/filters.hpp"
#include "worker/prompts/jinja/methods.hpp"
#include "worker/prompts/jinja/operators.hpp"
#include "worker/prompts/jinja/printing.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::jinja {
namespace {

/// Of statements and expressions together, through all calls of macros.
constexpr int deepest_run = 600;
/// The sandbox's own limit.
constexpr std::int64_t longest_range = 100'000;

Value number_of(const std::string& written) {
  if (const auto whole = natural_in(written)) return Value::integer(*whole);
  const std::optional<double> real = parse_number(written);
  if (!real || written.find_first_of(".eE") == std::string::npos)
    throw Fault{"the number " + excerpt(written) + " is too large or too small"};
  return Value::number(*real);
}

Value range_of(Heap& heap, const Arguments& arguments) {
  Values given = arguments.bind("range", {{"", {}}, {"", {}}, {"", Value::integer(1)}});
  if (arguments.positional.size() == 1) given = {Value::integer(0), given[0], given[2]};
  const std::int64_t end = whole_in(given[1], "range");
  const std::int64_t step = whole_in(given[2], "range");
  if (step == 0) throw Fault{"a range has a step of 0"};
  Values numbers;
  for (Value at = Value::integer(whole_in(given[0], "range")); step > 0 ? at.whole < end : at.whole > end;
       at = calculate(heap, "+", at, given[2])) {
    if (std::ssize(numbers) == longest_range) throw Fault{"a range has too many numbers"};
    numbers.push_back(at);
  }
  return heap.make(Type::range, std::move(numbers));
}

/// Python's datetime.now() knows no time zone.
Value time_as(Heap& heap, std::string_view pattern, const std::tm& now) {
  heap.step(4 * pattern.size());
  std::string text;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '%') {
      text += pattern[at];
      continue;
    }
    const std::string field(pattern.substr(at, pattern.substr(at + 1).starts_with('-') ? 3 : 2));
    at += field.size() - 1;
    if (field == "%z" || field == "%Z") continue;
    if (field.size() < 2 ||
        std::string_view("aAbBCdDeFhHIjmMpRSTuwyY%").find(field.back()) == std::string_view::npos)
      unsupported(field);
    std::array<char, 64> buffer{};
    text.append(buffer.data(), std::strftime(buffer.data(), buffer.size(), field.c_str(), &now));
  }
  return heap.text(std::move(text));
}

class Renderer {
 public:
  Renderer(const nlohmann::ordered_json& variables, const std::tm& now, Limits limits)
      : heap_(limits), variables_(heap_.from_json(variables)), now_(now) {}

  /// A body's text, in a scope of its own.
  std::string text_of(const Node& body) {
    Scope scope(*this, scope_);
    std::string text;
    run(body, text);
    return text;
  }

 private:
  using Kind = Node::Kind;
  enum class Flow : std::uint8_t { onward, next_item, out_of_loop };

  /// It is the current one while it lives.
  struct Scope {
    Scope(Renderer& owner, Scope* enclosing)
        : renderer(owner), outer(enclosing), previous(owner.scope_), number(++owner.scopes_) {
      owner.scope_ = this;
    }
    Scope(const Scope&) = delete;
    ~Scope() { renderer.scope_ = previous; }

    Renderer& renderer;
    Scope* outer;     ///< in the template's text
    Scope* previous;  ///< in time
    std::int64_t number;
    std::vector<std::pair<std::string_view, Value>> names;
  };

  struct Descent {
    explicit Descent(int& counter) : depth(counter) {
      if (++depth > deepest_run) throw Fault{"its macros are nested too deeply"};
    }
    ~Descent() { --depth; }
    int& depth;
  };

  Flow run(const Node& node, std::string& output) {
    const Descent descent(depth_);
    heap_.step();
    switch (node.kind) {
      case Kind::sequence:
        for (const Node& part : node.parts) {
          if (const Flow flow = run(part, output); flow != Flow::onward) return flow;
        }
        break;
      case Kind::choice:
        return run(chosen(node), output);
      case Kind::loop:
        return repeat(node, output);
      case Kind::jump:
        return node.text == "break" ? Flow::out_of_loop : Flow::next_item;
      case Kind::set:
        assign(node.parts[0], evaluate(node.parts[1]));
        break;
      case Kind::macro: {
        Value macro = heap_.make(Type::macro);
        macro.object->macro = &node;
        macro.whole = scope_->number;
        define(node.text, macro);
        break;
      }
      default:
        heap_.append(output, printed(heap_, evaluate(node)));
    }
    return Flow::onward;
  }

  const Node& chosen(const Node& choice) {
    for (std::size_t at = 0; at + 1 < choice.parts.size(); at += 2) {
      if (is_true(evaluate(choice.parts[at]))) return choice.parts[at + 1];
    }
    return choice.parts.back();
  }

  /// What a pass sets ends with it. A loop's condition is tried on all items before the first pass.
  Flow repeat(const Node& node, std::string& output) {
    const Node& target = node.parts[0];
    const Node& condition = node.parts[2];
    const bool filters = condition.kind != Kind::undefined;
    const Value source = evaluate(node.parts[1]);
    const std::span<const Value> all = items_of(heap_, source);
    const auto is_kept = [&](const Value& item) {
      Scope scope(*this, scope_);
      assign(target, item);
      return is_true(evaluate(condition));
    };
    Value loop{.type = Type::loop, .object = source.object};
    if (filters || source.object == nullptr) loop = heap_.make(Type::loop);
    const Values& items = loop.object->items;
    std::vector<bool> kept;
    if (loop.object != source.object) {
      for (const Value& item : all) {
        kept.push_back(!filters || is_kept(item));
        if (kept.back()) heap_.append(loop.object->items, item);
      }
    }
    // Jinja tries each item only when it needs it, which tells once the body changes a namespace.
    const std::size_t changes = space_changes_;
    std::size_t tried = 0;
    const auto confirm_until = [&](std::size_t end) {
      for (; filters && tried < end; ++tried) {
        if (space_changes_ != changes && is_kept(all[tried]) != kept[tried])
          throw Fault{"a loop whose body changes its own condition is not supported"};
      }
    };
    bool completed = false;
    Flow flow = Flow::onward;
    for (; loop.whole < std::ssize(items) && flow != Flow::out_of_loop; ++loop.whole) {
      if (filters)
        confirm_until(std::find(kept.begin() + static_cast<std::ptrdiff_t>(tried), kept.end(), true) -
                      kept.begin() + 1);
      Scope scope(*this, scope_);
      assign(target, items[loop.whole]);
      define("loop", loop);
      flow = run(node.parts[3], output);
      completed = completed || flow == Flow::onward;
    }
    if (flow != Flow::out_of_loop) confirm_until(all.size());
    if (completed) return Flow::onward;
    Scope scope(*this, scope_);
    return run(node.parts[4], output);
  }

  Value* find_in(Scope& scope, std::string_view name) {
    heap_.step(1 + scope.names.size() * (1 + name.size() / 64) / 4);
    const auto found = std::ranges::find(scope.names, name, &std::pair<std::string_view, Value>::first);
    return found == scope.names.end() ? nullptr : &found->second;
  }

  void define(std::string_view name, const Value& value) {
    if (Value* found = find_in(*scope_, name)) {
      *found = value;
    } else {
      scope_->names.emplace_back(name, value);
    }
  }

  void assign(const Node& target, const Value& value) {
    if (target.kind == Kind::name) return define(target.text, value);
    if (target.kind == Kind::attribute) {
      const Value space = evaluate(target.parts[0]);
      if (!space.is(Type::space)) misapplied("set ." + target.text, space);
      ++space_changes_;
      return set_key(heap_, space, Value::view_of(target.text), value);
    }
    const std::span<const Value> items = items_of(heap_, value);
    if (items.size() != target.parts.size()) throw Fault{"a value has too few or too many items to unpack"};
    for (std::size_t at = 0; at < items.size(); ++at) assign(target.parts[at], items[at]);
  }

  Value look_up(std::string_view name) {
    for (Scope* scope = scope_; scope != nullptr; scope = scope->outer) {
      if (const Value* found = find_in(*scope, name)) return *found;
    }
    if (const Value* found = find_key(heap_, variables_, Value::view_of(name))) return *found;
    if (is_one_of(name, {"raise_exception", "strftime_now", "range", "namespace", "dict"}))
      return {.type = Type::function, .text = name};
    if (is_one_of(name, {"varargs", "kwargs", "caller", "cycler", "joiner", "lipsum", "self"}))
      unsupported(name);
    return {.text = name};
  }

  Value call_macro(const Value& macro, const Arguments& arguments) {
    const Node& node = *macro.object->macro;
    const std::span parameters = std::span(node.parts).first(node.parts.size() - 1);
    Scope* home = scope_;
    for (; home != nullptr && home->number != macro.whole; home = home->previous) heap_.step();
    if (home == nullptr) throw Fault{"calling a macro outside the block that defines it is not supported"};
    Scope scope(*this, home);
    std::size_t used = 0;
    std::vector<const Node*> missing;
    for (std::size_t at = 0; at < parameters.size(); ++at) {
      const Node& parameter = parameters[at];
      heap_.step(arguments.named.size());
      const auto named =
          std::ranges::find(arguments.named, parameter.text, &std::pair<std::string_view, Value>::first);
      const bool is_positional = at < arguments.positional.size();
      if (is_positional || named != arguments.named.end()) {
        define(parameter.text, is_positional ? arguments.positional[at] : named->second);
        ++used;
      } else {
        define(parameter.text, {.text = parameter.text});
        if (parameter.kind == Kind::keyword) missing.push_back(&parameter);
      }
    }
    if (used < arguments.positional.size() + arguments.named.size())
      throw Fault{"the macro `" + excerpt(node.text) + "` does not take such arguments"};
    for (const Node* parameter : missing) define(parameter->text, evaluate(parameter->parts[0]));
    std::string text;
    run(node.parts.back(), text);
    return heap_.text(std::move(text));
  }

  Value call_function(std::string_view name, const Arguments& arguments) {
    if (name == "range") return range_of(heap_, arguments);
    if (name == "raise_exception")
      throw Fault{
          std::string(characters(printed(heap_, arguments.bind(name, {{"message", {}}})[0]), 0, 1000))};
    if (name == "strftime_now")
      return time_as(heap_, text_in(arguments.bind(name, {{"format", {}}})[0], name), now_);
    const Value made = heap_.make(name == "dict" ? Type::map : Type::space);
    if (arguments.positional.size() > 1) throw Fault{"`" + std::string(name) + "` takes at most one map"};
    for (const Value& source : arguments.positional) {
      const Value pairs = source.is(Type::map) ? heap_.make(Type::list, pairs_of(heap_, source)) : source;
      for (const Value& pair : items_of(heap_, pairs)) {
        const std::span<const Value> both = items_of(heap_, pair);
        if (both.size() != 2) misapplied(name, pair);
        set_key(heap_, made, both[0], both[1]);
      }
    }
    for (const auto& [key, value] : arguments.named) set_key(heap_, made, Value::view_of(key), value);
    return made;
  }

  void unpack(const Node& node, Arguments& arguments) {
    const Value all = evaluate(node.parts[0]);
    if (node.text == "**" && !all.is(Type::map)) misapplied(node.text, all);
    const std::span<const Value> items = items_of(heap_, all);
    heap_.reserve(items.size(), sizeof(Value));
    for (std::size_t at = 0; at < items.size(); ++at) {
      if (node.text == "*") {
        arguments.positional.push_back(items[at]);
      } else {
        arguments.named.emplace_back(text_in(items[at], node.text), all.object->values[at]);
      }
    }
  }

  /// A call, a filter or a test.
  Value apply(const Node& node) {
    const Value first = evaluate(node.parts[0]);
    Arguments arguments;
    for (const Node& part : std::span(node.parts).subspan(1)) {
      if (part.kind == Kind::keyword) {
        arguments.named.emplace_back(part.text, evaluate(part.parts[0]));
      } else if (part.kind == Kind::unpacking) {
        unpack(part, arguments);
      } else {
        arguments.positional.push_back(evaluate(part));
      }
    }
    if (node.kind == Kind::filter) return apply_filter(heap_, node.text, first, arguments);
    if (node.kind == Kind::test) return Value::flag(passes_test(heap_, node.text, first, arguments));
    if (first.is(Type::method)) return call_method(heap_, first.object->items[0], first.text, arguments);
    if (first.is(Type::macro)) return call_macro(first, arguments);
    if (!first.is(Type::function)) misapplied("()", first);
    return call_function(first.text, arguments);
  }

  Value operate(const Node& node) {
    Value left = evaluate(node.parts[0]);
    if (node.kind == Kind::comparison) {
      for (const Node& part : std::span(node.parts).subspan(1)) {
        const Value right = evaluate(part.parts[0]);
        if (!compare(heap_, part.text, left, right)) return Value::flag(false);
        left = right;
      }
      return Value::flag(true);
    }
    if (node.text == "not") return Value::flag(!is_true(left));
    if (node.kind == Kind::unary) {
      if (!left.is_number()) misapplied(node.text, left);
      return calculate(heap_, "*", left, Value::integer(node.text == "-" ? -1 : 1));
    }
    if (node.text == "and" || node.text == "or")
      return is_true(left) == (node.text == "or") ? left : evaluate(node.parts[1]);
    return calculate(heap_, node.text, left, evaluate(node.parts[1]));
  }

  /// What needs all its parts, in their order.
  Value compose(const Node& node) {
    Values parts;
    for (const Node& part : node.parts) parts.push_back(evaluate(part));
    if (node.kind == Kind::item) return item_of(heap_, parts[0], parts[1]);
    if (node.kind == Kind::slice) return slice_of(heap_, parts[0], parts[1], parts[2], parts[3]);
    if (node.kind != Kind::map)
      return heap_.make(node.kind == Kind::list ? Type::list : Type::tuple, std::move(parts));
    const Value map = heap_.make(Type::map);
    for (std::size_t at = 0; at < parts.size(); at += 2) set_key(heap_, map, parts[at], parts[at + 1]);
    return map;
  }

  Value evaluate(const Node& node) {
    const Descent descent(depth_);
    heap_.step(1 + node.text.size() / 64);
    switch (node.kind) {
      case Kind::undefined:
        return {.text = node.text};
      case Kind::constant:
        return node.text == "none" ? Value::none() : Value::flag(node.text == "true");
      case Kind::string:
        return Value::view_of(node.text);
      case Kind::number:
        return number_of(node.text);
      case Kind::name:
        return look_up(node.text);
      case Kind::attribute:
        return attribute_of(heap_, evaluate(node.parts[0]), node.text);
      case Kind::choice:
        return evaluate(chosen(node));
      case Kind::capture:
        return heap_.text(text_of(node.parts[0]));
      case Kind::call:
      case Kind::filter:
      case Kind::test:
        return apply(node);
      case Kind::unary:
      case Kind::binary:
      case Kind::comparison:
        return operate(node);
      default:
        return compose(node);
    }
  }

  Heap heap_;
  Value variables_;
  const std::tm& now_;
  Scope* scope_ = nullptr;
  std::int64_t scopes_ = 0;
  std::size_t space_changes_ = 0;
  int depth_ = 0;
};

}  // namespace

std::string render(const Node& tree, const nlohmann::ordered_json& variables, const std::tm& now,
                   Limits limits) {
  return Renderer(variables, now, limits).text_of(tree);
}

}  // namespace lockstep::jinja
