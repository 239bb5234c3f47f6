#include "common/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "common/activity.hpp"
#include "common/errors.hpp"

namespace lockstep {
namespace {

/// Large transfers go in pieces, so that a slow disk shows progress.
constexpr std::size_t largest_transfer = 16 << 20;

Descriptor open_for_writing(const fs::path& path, int flags) {
  Descriptor descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666));
  if (descriptor.get() < 0) throw Failure("cannot write {}: {}", path.string(), errno_text());
  return descriptor;
}

constexpr fs::perms shared = fs::perms::group_all | fs::perms::others_all;

/// It can only be read by setting it, so it is the strictest for a moment.
mode_t current_umask() {
  const mode_t mask = ::umask(S_IRWXG | S_IRWXO);
  ::umask(mask);
  return mask;
}

/// Also to a file that is yet to be made.
fs::path follow_links(fs::path path) {
  constexpr int most_links = 40;
  std::error_code ignored;
  for (int links = 0; links < most_links && fs::is_symlink(path, ignored); ++links)
    path = path.parent_path() / fs::read_symlink(path, ignored);
  return path;
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

File File::open(const fs::path& path) {
  Descriptor descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (descriptor.get() < 0) throw InputError("cannot read {}: {}", path.string(), errno_text());
  return {path, std::move(descriptor)};
}

File File::create(const fs::path& path) { return {path, open_for_writing(path, O_TRUNC)}; }

File File::append(const fs::path& path) { return {path, open_for_writing(path, O_APPEND)}; }

File File::unnamed(const fs::path& folder) {
  std::string name = folder / ".lockstep-XXXXXX";
  Descriptor descriptor(::mkostemp(name.data(), O_CLOEXEC));
  if (descriptor.get() < 0) throw Failure("cannot write in {}: {}", folder.string(), errno_text());
  ::unlink(name.c_str());
  return {folder, std::move(descriptor)};
}

std::int64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_.get(), &status) != 0) {
    throw InputError("cannot read {}: {}", path_.string(), errno_text());
  }
  return status.st_size;
}

void File::read_at(std::int64_t offset, std::span<char> bytes) const {
  while (!bytes.empty()) {
    activity::tick();
    const std::size_t size = std::min(bytes.size(), largest_transfer);
    const ssize_t count = TEMP_FAILURE_RETRY(::pread(descriptor_.get(), bytes.data(), size, offset));
    if (count < 0) throw InputError("cannot read {}: {}", path_.string(), errno_text());
    if (count == 0) throw InputError("{} is truncated: it ends at byte {}", path_.string(), offset);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

std::size_t File::read(std::span<char> bytes) {
  activity::tick();
  const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_.get(), bytes.data(), bytes.size()));
  if (count < 0) throw InputError("cannot read {}: {}", path_.string(), errno_text());
  return count;
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    activity::tick();
    const std::size_t size = std::min(bytes.size(), largest_transfer);
    const ssize_t count = TEMP_FAILURE_RETRY(::write(descriptor_.get(), bytes.data(), size));
    if (count < 0) throw Failure("cannot write {}: {}", path_.string(), errno_text());
    bytes.remove_prefix(count);
  }
}

void File::sync() {
  // EINVAL: this file system cannot sync such a file, as some cannot for folders.
  if (::fsync(descriptor_.get()) != 0 && errno != EINVAL) {
    throw Failure("cannot write {}: {}", path_.string(), errno_text());
  }
}

bool File::try_lock() {
  // A file system without locks (Lustre, unless mounted with them) must not stop a job.
  return ::flock(descriptor_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

std::string read_file(const fs::path& path) {
  File file = File::open(path);
  std::string content;
  content.reserve(file.size());
  std::array<char, 1 << 16> buffer{};
  while (const std::size_t count = file.read(buffer)) content.append(buffer.data(), count);
  return content;
}

void write_file_atomically(const fs::path& path, std::string_view content) {
  write_file_atomically(path, [&](File& file) { file.write(content); });
}

void write_file_atomically(const fs::path& path, const std::function<void(File&)>& write) {
  std::error_code ignored;
  const fs::file_status before = fs::status(path, ignored);
  if (fs::is_other(before)) {
    File pipe = File::create(path);
    return write(pipe);
  }
  const fs::path target = follow_links(path);
  const fs::path temporary = target.parent_path() / ("." + target.filename().string() + ".partial");
  try {
    File file = File::create(temporary);
    if (fs::exists(before))
      fs::permissions(temporary, ~before.permissions() & shared, fs::perm_options::remove, ignored);
    write(file);
    file.sync();
    rename_durably(temporary, target);
  } catch (...) {
    fs::remove(temporary, ignored);
    throw;
  }
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return !path.empty() && fs::exists(path) &&
         (fs::canonical(path) / "").string().starts_with((fs::weakly_canonical(folder) / "").string());
}

// A group counts only if it is ours, which is the one that a new file gets.
void inherit_privacy(const fs::path& source) {
  std::error_code missing;
  mode_t closed = 0;
  bool is_source = true;
  for (fs::path path = fs::canonical(source, missing); path.has_relative_path(); path = path.parent_path()) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) break;
    const mode_t needed = std::exchange(is_source, false) ? S_IROTH : S_IXOTH;
    if ((status.st_mode & needed) != 0) continue;
    closed |=
        (status.st_mode & (needed << 3)) != 0 && status.st_gid == ::getegid() ? S_IRWXO : S_IRWXG | S_IRWXO;
  }
  withhold_permissions(static_cast<fs::perms>(closed));
}

fs::perms withheld_permissions() { return static_cast<fs::perms>(current_umask()); }

void withhold_permissions(fs::perms more) { ::umask(current_umask() | static_cast<mode_t>(more)); }

void make_as_private(const fs::path& path) {
  std::error_code not_ours;
  fs::permissions(path, withheld_permissions() & shared, fs::perm_options::remove, not_ours);
}

void rename_durably(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) {
    throw Failure("cannot rename {} to {}: {}", from.string(), to.string(), errno_text());
  }
  sync_folder(fs::absolute(to).parent_path());
}

void sync_folder(const fs::path& folder) {
  try {
    File::open(folder).sync();
  } catch (const InputError& error) {
    throw Failure("{}", error.what());  // this is part of a write, not a fault in the input
  }
}

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace lockstep
