#include "worker/tokenizer/aligned_text.hpp"

#include <utility>

#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

/// The origins of `after`, which `change` made of `before`. A group of characters grows until what it becomes
/// alone is what comes next in `after`.
std::vector<std::size_t> trace(const AlignedText& before, std::string_view after,
                               const std::function<void(std::string&)>& change) {
  std::vector<std::size_t> origins;
  origins.reserve(after.size());
  const std::string_view text = before.bytes;
  std::string image;
  for (std::size_t start = 0, end = 0; start < text.size();) {
    // A group takes a run of marks at once, and a long one grows by an eighth, so that the time is linear.
    const bool grows = end > start;
    const std::size_t least = end + (end - start) / 32 * 4;
    while (end <= least && end < text.size()) next_character(text, end);
    for (std::size_t next = end; grows && next < text.size() && is_mark(next_character(text, next));)
      end = next;
    change(image.assign(text, start, end - start));
    const bool last = end == text.size();
    if (!last && !after.substr(origins.size()).starts_with(image)) continue;
    origins.resize(last ? after.size() : origins.size() + image.size(), before.origins[start]);
    start = end;
  }
  return origins;
}

}  // namespace

void AlignedText::prepend(std::string_view prefix) {
  if (bytes.empty()) return;
  bytes.insert(0, prefix);
  if (!origins.empty()) origins.insert(origins.begin(), prefix.size(), std::size_t{origins.front()});
}

void AlignedText::keep(std::string_view part) {
  const std::ptrdiff_t start = part.data() - bytes.data();
  lost_start = lost_start || start > 0;
  if (!origins.empty()) origins = {origins.begin() + start, origins.begin() + start + std::ssize(part)};
  bytes = std::string(part);
}

void AlignedText::replace(const Pattern& pattern, std::string_view content) {
  AlignedText result;
  std::size_t done = 0;
  const auto keep_until = [&](std::size_t end) {
    result.bytes.append(bytes, done, end - done);
    if (!origins.empty())
      result.origins.insert(result.origins.end(), origins.data() + done, origins.data() + end);
  };
  while (const auto match = pattern(bytes, done)) {
    keep_until(match->start);
    result.bytes += content;
    if (!origins.empty()) result.origins.resize(result.bytes.size(), origins[match->end - 1]);
    done = match->end;
  }
  if (done == 0) return;
  keep_until(bytes.size());
  bytes = std::move(result.bytes);
  origins = std::move(result.origins);
}

Rewrite by_character(std::function<void(std::string&)> change) {
  return [change = std::move(change)](AlignedText& text) {
    if (text.origins.empty()) return change(text.bytes);
    std::string after = text.bytes;
    change(after);
    if (after == text.bytes) return;
    text.origins = trace(text, after, change);
    text.bytes = std::move(after);
  };
}

}  // namespace lockstep::tokenization
