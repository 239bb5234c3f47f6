#include "worker/data/token_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "common/activity.hpp"
#include "common/addresses.hpp"
#include "common/build_info.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/data/build_turn.hpp"

namespace lockstep {
namespace {

/// Raise it when the same files and settings come to give other arrays.
constexpr int cache_format = 8;
constexpr std::chrono::days kept_unused{30};
/// For an unfinished entry whose lock says nothing, as one of another host may not.
constexpr std::chrono::days kept_unfinished{1};
constexpr std::size_t digest_size = 16;

std::string digest(const std::vector<std::string>& parts) {
  Checksum checksum;
  for (const std::string& part : parts) checksum.add(fmt::format("{}:", part.size())).add(part);
  return checksum.hex();
}

/// SUBJECT-STATE. That is followed by .lock for its lock, and by .TOKEN.HOST.partial while it is written.
std::string name_of(CacheKey key) {
  key.state.push_back(fmt::format("{} {}", version(), cache_format));
  return digest(key.subject) + "-" + digest(key.state);
}

std::string own_partial_suffix() { return "." + digest({host_name()}) + ".partial"; }

/// The folder may hold other people's files too.
bool is_ours(std::string_view name) {
  constexpr std::string_view digits = "0123456789abcdef";
  const std::string_view stem = name.substr(0, name.find('.'));
  return stem.size() == 2 * digest_size + 1 && stem.find_first_not_of(digits) == digest_size &&
         stem.find_last_not_of(digits) == digest_size && stem[digest_size] == '-' &&
         (stem == name || name.ends_with(".lock") || name.ends_with(".partial"));
}

bool is_dispensable(const fs::path& path, const std::string& wanted) {
  const std::string name = path.filename();
  const auto is_older = [&](std::chrono::days age) {
    return last_use_of_entry(path) < fs::file_time_type::clock::now() - age;
  };
  if (name.ends_with(".lock")) return !name.starts_with(wanted) && is_older(kept_unfinished);
  const EntryUse use = use_of_entry(path);
  if (use == EntryUse::in_use) return false;
  if (name.ends_with(".partial"))
    return (use == EntryUse::free && name.ends_with(own_partial_suffix())) || is_older(kept_unfinished);
  const bool outdated = name != wanted && name.starts_with(wanted.substr(0, digest_size));
  return (outdated && use == EntryUse::free) || is_older(kept_unused);
}

void sweep(const fs::path& folder, const std::string& wanted) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    activity::tick();
    if (!is_ours(entry.path().filename().string()) || !is_dispensable(entry.path(), wanted)) continue;
    log::debug("removing {} from the token cache", entry.path().string());
    fs::remove_all(entry.path(), ignored);
  }
}

fs::path temporary_folder() {
  return fs::path(environment_variable("TMPDIR").value_or("/tmp")) /
         fmt::format("lockstep-tokens-{}", ::geteuid());
}

/// Anybody can make a folder under that name in /tmp.
bool is_someone_elses(const fs::path& folder) {
  struct stat status{};
  return folder == temporary_folder() && ::lstat(folder.c_str(), &status) == 0 &&
         (status.st_uid != ::geteuid() || !S_ISDIR(status.st_mode));
}

/// `damage` gets what is wrong with an entry that is there but cannot be used.
std::optional<CacheEntry> find(const std::vector<fs::path>& folders, const std::string& name,
                               std::string& damage) {
  for (const fs::path& folder : folders) {
    if (std::error_code ignored; !fs::exists(folder / name, ignored) || is_someone_elses(folder)) continue;
    try {
      return CacheEntry(folder / name);
    } catch (const InputError& error) {
      damage = error.what();
    }
  }
  return std::nullopt;
}

/// Tokens give the texts away, so a folder that the user did not choose is theirs alone.
void make_folder(const fs::path& folder, bool is_private) {
  std::error_code error;
  if (fs::create_directories(folder, error) && is_private)
    fs::permissions(folder, fs::perms::owner_all, error);
  if (error) throw Failure("cannot create {}: {}", folder.string(), error.message());
  if (is_someone_elses(folder)) throw Failure("{} belongs to another user", folder.string());
}

}  // namespace

TokenCache::TokenCache(const Config& config) : is_chosen_(!config.token_cache.empty()) {
  if (fs::path folder = token_cache_folder(config); !folder.empty()) folders_.push_back(std::move(folder));
  if (!is_chosen_) folders_.push_back(temporary_folder());
}

CacheEntry TokenCache::open(const CacheKey& key, const Build& build) const {
  const std::string name = name_of(key);
  std::string damage;
  if (auto entry = find(folders_, name, damage)) return *entry;
  for (auto folder = folders_.begin();; ++folder) {
    bool writable = false;
    try {
      make_folder(*folder, !is_chosen_);
      const BuildTurn turn(*folder / (name + ".lock"));
      writable = true;
      if (auto entry = find(folders_, name, damage)) return *entry;
      if (!damage.empty()) log::warning("the token cache is damaged, as {}; making that part again", damage);
      sweep(*folder, name);
      EntryWriter writer(*folder / (name + "." + unique_token() + own_partial_suffix()));
      build(writer);
      return writer.commit(*folder / name);
    } catch (const Failure& failure) {
      // A failed write names its path. Another folder is no cure for any other failure of `build`.
      if (std::string_view(failure.what()).find(folder->string()) == std::string_view::npos) throw;
      constexpr const char* advice =
          "set token_cache to a folder that you can write to, with room for the tokens";
      if (folder + 1 != folders_.end()) {
        log::warning("{}; using {} instead, unless you {}", failure.what(), folder[1].string(), advice);
      } else if (writable) {
        throw Failure("{}; {}", failure.what(), advice);
      } else {
        throw InputError("{}; {}", failure.what(), advice);
      }
    }
  }
}

}  // namespace lockstep
