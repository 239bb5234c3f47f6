#include "common/run_folder.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/checksum.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view config_signature = "# Resolved by Lockstep";
constexpr const char* in_use = "another job is using it; wait for it, or choose another folder";

[[noreturn]] void refuse(const fs::path& root, const std::string& reason) {
  throw InputError("cannot write to save_folder '{}': {}", root.string(), reason);
}

}  // namespace

fs::path RunFolder::checkpoint(std::int64_t step) const {
  return checkpoints() / fmt::format("step-{:08}", step);
}

std::vector<std::int64_t> RunFolder::checkpoint_steps() const {
  std::vector<std::int64_t> steps;
  if (!fs::is_directory(checkpoints())) return steps;
  for (const fs::directory_entry& entry : fs::directory_iterator(checkpoints())) {
    const std::string name = entry.path().filename();
    const auto step = parse_integer(name.substr(name.find('-') + 1));
    if (step && checkpoint(*step).filename() == name) steps.push_back(*step);
  }
  std::ranges::sort(steps);
  return steps;
}

File RunFolder::claim(const std::string& launch) const {
  try {
    File file = File::append(claim_file());
    if (!file.try_lock()) refuse(root_, in_use);
    fs::resize_file(claim_file(), 0);
    file.write(launch);
    file.sync();
    return file;
  } catch (const Failure& failure) {
    refuse(root_, failure.what());
  }
}

File RunFolder::lock(const std::string& launch) const {
  std::error_code error;
  fs::create_directories(root_, error);
  if (error) refuse(root_, error.message());
  for (const fs::path& path : {root_, checkpoints(), metrics()}) {
    if (::access(path.c_str(), W_OK) != 0 && errno != ENOENT)
      refuse(root_, path.string() + ": " + errno_text());
  }
  try {
    File file = File::append(lock_file());
    const bool claimed = fs::exists(claim_file()) && read_file(claim_file()) != launch &&
                         !File::append(claim_file()).try_lock();
    if (claimed || !file.try_lock()) refuse(root_, in_use);
    return file;
  } catch (const Failure& failure) {
    refuse(root_, failure.what());
  }
}

int RunFolder::create_attempt() const { return create_numbered(root_ / "logs", "attempt-"); }

fs::path RunFolder::open_attempt(int number) const {
  fs::path folder = root_ / "logs" / fmt::format("attempt-{}", number);
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) refuse(root_, error.message());
  return folder;
}

fs::path RunFolder::create_set_aside() const {
  return root_ / fmt::format("set-aside-{}", create_numbered(root_, "set-aside-"));
}

int RunFolder::create_numbered(const fs::path& parent, const std::string& prefix) const {
  std::error_code error;
  fs::create_directories(parent, error);
  for (int number = 0; !error; ++number) {
    if (fs::create_directory(parent / (prefix + std::to_string(number)), error)) return number;
  }
  refuse(root_, error.message());
}

std::string signed_config(const std::string& yaml) {
  return fmt::format("{}. It can be trained from. Checksum: {}\n{}", config_signature,
                     Checksum().add(yaml).hex(), yaml);
}

bool is_signed_config(const std::string& text) { return text.starts_with(config_signature); }

bool is_edited_config(const std::string& text) {
  return text != signed_config(text.substr(text.find('\n') + 1));
}

}  // namespace lockstep
