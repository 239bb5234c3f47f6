#include "worker/prompts/jinja/operators.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/text.hpp"
#include "worker/prompts/jinja/methods.hpp"
#include "worker/prompts/jinja/printing.hpp"

namespace lockstep::jinja {
namespace {

[[noreturn]] void out_of_range() { throw Fault{"a number is too large, or is divided by zero"}; }

std::int64_t calculate_whole(std::string_view sign, std::int64_t left, std::int64_t right) {
  std::int64_t result = 1;
  bool overflows = false;
  if (sign == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (sign == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (sign == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (sign == "**") {
    if (right > 64) out_of_range();
    for (; right > 0; --right) result = calculate_whole("*", result, left);
  } else {
    if (right == 0 || left == std::numeric_limits<std::int64_t>::min()) out_of_range();
    const bool rounds_down = left % right != 0 && (left < 0) != (right < 0);
    result = sign == "%" ? left % right + (rounds_down ? right : 0) : left / right - (rounds_down ? 1 : 0);
  }
  if (overflows) out_of_range();
  return result;
}

double calculate_real(std::string_view sign, double left, double right) {
  if (sign == "+") return left + right;
  if (sign == "-") return left - right;
  if (sign == "*") return left * right;
  if (sign == "**") return std::pow(left, right);
  if (right == 0) out_of_range();
  if (sign == "/") return left / right;
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  return sign == "%" ? std::copysign(rest, right)
                     : std::copysign(std::round((left - rest) / right), left / right);
}

Value joined_texts(Heap& heap, std::string_view left, std::string_view right) {
  if (left.empty() || right.empty()) return Value::view_of(left.empty() ? right : left);
  std::string text;
  text.reserve(left.size() + right.size());
  return heap.text(std::move(text.append(left).append(right)));
}

Value sum_of(Heap& heap, const Value& left, const Value& right) {
  if (left.type != right.type)
    misapplied("+", left.is(Type::undefined) || left.is(Type::none) ? left : right);
  if (left.is_markup || right.is_markup) {
    Value markup = joined_texts(heap, escaped(heap, left).text, escaped(heap, right).text);
    markup.is_markup = true;
    return markup;
  }
  if (left.is(Type::text)) return joined_texts(heap, left.text, right.text);
  if (!left.is(Type::list) && !left.is(Type::tuple)) misapplied("+", left);
  const Value both = heap.make(left.type, left.object->items);
  for (const Value& item : right.object->items) heap.append(both.object->items, item);
  return both;
}

Value repetition_of(Heap& heap, const Value& unit, std::int64_t count) {
  if (unit.is_markup || !(unit.is(Type::text) || unit.is(Type::list) || unit.is(Type::tuple)))
    misapplied("*", unit);
  count = std::max<std::int64_t>(count, 0);
  heap.step(count);
  if (unit.is(Type::text)) {
    std::string text;
    while (count-- > 0) heap.append(text, unit.text);
    return heap.text(std::move(text));
  }
  const Value all = heap.make(unit.type);
  while (count-- > 0) {
    for (const Value& item : unit.object->items) heap.append(all.object->items, item);
  }
  return all;
}

bool contains(Heap& heap, const Value& whole, const Value& part) {
  if (whole.is(Type::text)) return find_text(heap, whole.text, text_in(part, "in")) != std::string_view::npos;
  if (whole.is(Type::map) && (part.is(Type::list) || part.is(Type::map))) misapplied("in", part);
  return std::ranges::any_of(items_of(heap, whole),
                             [&](const Value& item) { return are_equal(heap, item, part); });
}

Value loop_attribute(const Value& loop, std::string_view name) {
  const Values& items = loop.object->items;
  const std::int64_t at = loop.whole;
  const std::int64_t size = std::ssize(items);
  if (name == "index0" || name == "index") return Value::integer(name == "index" ? at + 1 : at);
  if (name == "revindex0" || name == "revindex")
    return Value::integer(size - at - (name == "revindex" ? 0 : 1));
  if (name == "first" || name == "last") return Value::flag(at == (name == "first" ? 0 : size - 1));
  if (name == "length") return Value::integer(size);
  if (name == "depth0" || name == "depth") return Value::integer(name == "depth" ? 1 : 0);
  if (name == "previtem" && at > 0) return items[at - 1];
  if (name == "nextitem" && at + 1 < size) return items[at + 1];
  return {.text = name};
}

}  // namespace

Value calculate(Heap& heap, std::string_view sign, const Value& left, const Value& right) {
  if (sign == "~") return joined_texts(heap, printed(heap, left), printed(heap, right));
  if (left.is_whole() && right.is_whole() && sign != "/" && (sign != "**" || right.whole >= 0))
    return Value::integer(calculate_whole(sign, left.whole, right.whole));
  if (left.is_number() && right.is_number()) {
    // Python divides whole numbers without first rounding them to fractions.
    if (sign == "/" && left.is_whole() && right.is_whole() &&
        std::max(std::abs(left.as_real()), std::abs(right.as_real())) >= 0x1p53)
      out_of_range();
    const double result = calculate_real(sign, left.as_real(), right.as_real());
    if (!std::isfinite(result)) out_of_range();
    return Value::number(result);
  }
  if (left.is(Type::big_integer)) misapplied(sign, left);
  if (sign == "+") return sum_of(heap, left, right);
  if (sign == "*" && left.is_whole()) return repetition_of(heap, right, left.whole);
  if (sign == "*") return repetition_of(heap, left, whole_in(right, sign));
  if (sign != "%" || !left.is(Type::text) || left.is_markup)
    misapplied(sign, left.is_number() ? right : left);
  return percent_format(heap, left.text,
                        right.is(Type::tuple) ? items_of(heap, right) : std::span(&right, 1));
}

bool compare(Heap& heap, std::string_view sign, const Value& left, const Value& right) {
  if (sign == "==" || sign == "!=") return are_equal(heap, left, right) == (sign == "==");
  if (sign == "<" || sign == ">=") return is_less(heap, left, right) == (sign == "<");
  if (sign == ">" || sign == "<=") return is_less(heap, right, left) == (sign == ">");
  return contains(heap, right, left) == (sign == "in");
}

Value attribute_of(Heap& heap, const Value& owner, std::string_view name) {
  if (owner.is(Type::undefined) || owner.is(Type::macro)) misapplied("." + std::string(name), owner);
  if (has_method(owner, name)) {
    Value method = heap.make(Type::method, {owner});
    method.text = name;
    return method;
  }
  if (owner.is(Type::loop)) return loop_attribute(owner, name);
  if (owner.is(Type::range) || ((owner.is_number() || owner.is(Type::big_integer)) &&
                                is_one_of(name, {"real", "imag", "numerator", "denominator"})))
    unsupported(name);
  // The sandbox hides what would change a map, and a namespace's private names.
  const bool is_open = owner.is(Type::map)
                           ? !is_one_of(name, {"clear", "pop", "popitem", "setdefault", "update"})
                           : owner.is(Type::space) && !name.starts_with('_');
  const Value* found = is_open ? find_key(heap, owner, Value::view_of(name)) : nullptr;
  return found != nullptr ? *found : Value{.text = name};
}

Value item_of(Heap& heap, const Value& owner, const Value& key) {
  if (const Value* found = owner.is(Type::map) ? find_key(heap, owner, key) : nullptr) return *found;
  if (key.is(Type::text)) return attribute_of(heap, owner, key.text);
  if (owner.is(Type::undefined) || owner.is_markup) misapplied("[]", owner);
  if (!key.is_whole() || !(owner.is_indexed() || owner.is(Type::text))) return {};
  const std::int64_t size = length_of(heap, owner);
  if (key.whole < -size || key.whole >= size) return {};
  const std::int64_t at = key.whole < 0 ? key.whole + size : key.whole;
  return owner.is_indexed() ? owner.object->items[at] : Value::view_of(characters(owner.text, at, 1));
}

Value slice_of(Heap& heap, const Value& owner, const Value& start, const Value& end, const Value& step) {
  if (owner.is_markup || !(owner.is_indexed() || owner.is(Type::text))) misapplied("[:]", owner);
  const std::int64_t size = length_of(heap, owner);
  const std::int64_t stride =
      step.is(Type::none) ? 1 : std::clamp(whole_in(step, "[:]"), -size - 1, size + 1);
  if (stride == 0) throw Fault{"a slice has a step of 0"};
  const std::int64_t lowest = stride < 0 ? -1 : 0;
  const auto place = [&](const Value& bound, bool is_high) {
    if (bound.is(Type::none)) return is_high ? lowest + size : lowest;
    const std::int64_t at = whole_in(bound, "[:]");
    return std::clamp(at < 0 ? at + size : at, lowest, lowest + size);
  };
  const std::int64_t first = place(start, stride < 0);
  const std::int64_t last = place(end, stride > 0);
  if (owner.is(Type::text) && stride == 1) return Value::view_of(characters(owner.text, first, last - first));
  const std::span<const Value> items = items_of(heap, owner);
  Values taken;
  for (std::int64_t at = first; stride > 0 ? at < last : at > last; at += stride) taken.push_back(items[at]);
  return owner.is(Type::text) ? join_values(heap, taken, "") : heap.make(owner.type, std::move(taken));
}

}  // namespace lockstep::jinja
