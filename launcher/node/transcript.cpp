#include "launcher/node/transcript.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "common/errors.hpp"
#include "common/log.hpp"

namespace lockstep {
namespace {

constexpr std::size_t longest_held_line = 16 << 20;

void write_all(int console, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(console, bytes.data(), bytes.size()));
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (pollfd ready{console, POLLOUT, 0}; errno == EAGAIN) {  // another program made it non-blocking
      ::poll(&ready, 1, -1);
    } else {
      return;
    }
  }
}

/// A line ends with a line feed, or with a progress bar's carriage return once it is clear that none follows.
bool ends_line(std::string_view text, std::size_t at) {
  return text[at] == '\n' || (text[at] == '\r' && at + 1 < text.size() && text[at + 1] != '\n');
}

}  // namespace

Transcript::Transcript(Route route)
    : route_(std::move(route)), shows_unfinished_(route_.exclusive || ::isatty(route_.console) == 1) {
  if (!route_.file.empty()) file_ = File::append(route_.file);
}

void Transcript::write(std::string_view bytes) {
  bytes_ += std::ssize(bytes);
  try {
    if (file_) file_->write(bytes);
  } catch (const Failure& failure) {
    if (!std::exchange(file_failed_, true)) log::warning("{}", failure.what());
  }
  if (route_.console < 0) return;
  const std::size_t searched = pending_.empty() ? 0 : pending_.size() - 1;
  pending_ += bytes;
  for (std::size_t end = pending_.size(); end > searched; --end) {
    if (ends_line(pending_, end - 1)) return show(end);
  }
  if (pending_.size() > longest_held_line) show(pending_.size());
}

void Transcript::show_unfinished_line() {
  if (std::exchange(idle_, true) && shows_unfinished_ && !pending_.empty()) show(pending_.size());
}

void Transcript::close() {
  if (!pending_.empty() || !at_line_start_) pending_ += '\n';
  show(pending_.size());
}

void Transcript::show(std::size_t count) {
  if (count == 0) return;
  std::string text;
  for (std::size_t at = 0; at < count && !route_.prefix.empty(); ++at) {
    if (at == 0 ? at_line_start_ : ends_line(pending_, at - 1)) text += route_.prefix;
    text += pending_[at];
  }
  write_all(route_.console, route_.prefix.empty() ? std::string_view(pending_).substr(0, count) : text);
  at_line_start_ = ends_line(pending_, count - 1);
  idle_ = false;
  pending_.erase(0, count);
}

}  // namespace lockstep
