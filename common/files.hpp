#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace lockstep {

namespace fs = std::filesystem;

/// Small files held in memory, by name: a model's config.json and tokenizer files.
using FileSet = std::map<std::string, std::string>;

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

/// An open file whose errors name its path and the system's reason: InputError for reading, Failure
/// for writing.
class File {
 public:
  static File open(const fs::path& path);
  /// Creates the file, or empties it.
  static File create(const fs::path& path);
  /// Creates the file, or writes on at its end.
  static File append(const fs::path& path);

  /// A file in `folder` to write and read back. It has no name there, so nothing is left of it after a kill.
  static File unnamed(const fs::path& folder);

  const fs::path& path() const { return path_; }
  std::int64_t size() const;
  /// Fills `bytes` from `offset`; a file that ends sooner is an error.
  void read_at(std::int64_t offset, std::span<char> bytes) const;
  /// Reads on from the last read, also from a pipe. Returns the count, 0 at the end.
  std::size_t read(std::span<char> bytes);
  void write(std::string_view bytes);
  /// Returns once what was written is on the disk.
  void sync();
  /// Takes an exclusive flock(), held until the file closes. False if another holds it.
  bool try_lock();

 private:
  File(fs::path path, Descriptor descriptor) : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

  fs::path path_;
  Descriptor descriptor_;
};

std::string read_file(const fs::path& path);

/// Replaces `path` through a synced temporary file: after any crash it holds the old or the new content.
/// It becomes no more readable than it was. A link is followed, and a pipe or a device is simply written to.
void write_file_atomically(const fs::path& path, std::string_view content);
void write_file_atomically(const fs::path& path, const std::function<void(File&)>& write);

/// Whether `path` exists, and is `folder` or something in it.
bool lies_in(const fs::path& path, const fs::path& folder);

/// From now on, this process creates no file or folder that is open to users who cannot read `source`.
void inherit_privacy(const fs::path& source);
/// The permissions that this process gives no new file, and a way to add to them.
fs::perms withheld_permissions();
void withhold_permissions(fs::perms more);

/// Takes away the permissions that this process would not give a new file, if `path` is there and is ours.
void make_as_private(const fs::path& path);

/// Renames a file or folder, and returns once the new name is on the disk.
void rename_durably(const fs::path& from, const fs::path& to);

/// Returns once a folder's entries are on the disk.
void sync_folder(const fs::path& folder);

/// The system's words for the current errno.
std::string errno_text();

}  // namespace lockstep
