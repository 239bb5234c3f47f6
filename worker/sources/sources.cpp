#include "worker/sources/sources.hpp"

#include <algorithm>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/hub/names.hpp"
#include "worker/sources/data_set.hpp"
#include "worker/sources/file_names.hpp"
#include "worker/sources/glob.hpp"

namespace lockstep {
namespace {

using sources::Paths;
using sources::Request;

constexpr std::string_view hub_prefix = "hf://datasets/";

struct Place {
  enum class Kind { file, folder, hub };

  Kind kind;
  fs::path path;           ///< or the id
  bool has_split = false;  ///< its own name has answered the loader's `split`
};

bool may_exist(const fs::path& path) {
  // What is out of reach counts as there, so that reading it reports the reason.
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() != fs::file_type::not_found;
}

Place local_place(const fs::path& path, bool has_split) {
  std::error_code ignored;
  return {fs::is_directory(path, ignored) ? Place::Kind::folder : Place::Kind::file, path, has_split};
}

Paths names_in(const fs::path& folder) {
  Paths names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder / ".", ignored))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

/// " (did you mean ...?)" for the first name in `path` that is not there.
std::string suggestion_for(fs::path path) {
  while (path.has_parent_path() && !may_exist(path.parent_path())) path = path.parent_path();
  return did_you_mean(path.filename().string(), names_in(path.parent_path()));
}

std::vector<Place> places_of_glob(const Request& request) {
  auto [base, found] = sources::expand(request.title);
  std::erase_if(found, sources::is_side_file);
  if (found.empty()) throw InputError("no file matches {}; check {}.path", request.title, request.loader);
  // Folders that name no split have their splits inside.
  const bool has_split = !sources::splits_by_name(found).named.empty() ||
                         std::ranges::any_of(found, [&](const std::string& path) {
                           return local_place(base / path, false).kind == Place::Kind::file;
                         });
  if (has_split) found = sources::narrow_to_split(found, base, request);
  std::vector<Place> places;
  places.reserve(found.size());
  for (const std::string& path : found) {
    places.push_back(local_place(base / path, sources::splits_named_in(path).splits.size() == 1));
  }
  return places;
}

/// A mistyped path is likelier than a data set whose id looks like one, and the hub may take long to say so.
bool looks_local(const fs::path& path, const Request& request) {
  const std::string ending = lowercase(path.extension().string());
  if (!sources::format_of(path).empty() || ending.starts_with(".xls") || may_exist(path.parent_path()))
    return true;
  if (!path.has_parent_path())
    return !ending.empty() || (request.source.subset.empty() && !suggestion_for(path).empty());
  Paths folders = names_in("");
  std::erase_if(folders, [&](const std::string& folder) { return !may_exist(folder / path.filename()); });
  return !did_you_mean(path.parent_path().string(), folders).empty();
}

std::vector<Place> places_of(const Request& request) {
  const std::string& entry = request.title;
  if (may_exist(entry)) {
    const Place place = local_place(entry, false);
    if (place.kind == Place::Kind::file) {
      sources::narrow_to_split({place.path.filename()}, place.path.parent_path(), request);
    }
    return {place};
  }
  if (entry.starts_with(hub_prefix)) return {{Place::Kind::hub, entry.substr(hub_prefix.size())}};
  if (entry.find("://") != std::string::npos) {
    throw InputError("{}.path is a URL; download the file, or give a hub data set's id such as nyu-mll/glue",
                     request.loader);
  }
  if (sources::has_wildcard(entry)) return places_of_glob(request);
  const bool is_id = hub::is_repository_id(entry);
  if (is_id && !looks_local(entry, request)) return {{Place::Kind::hub, entry}};
  throw InputError("{}: no such file{}; check {}.path{}", entry, suggestion_for(entry), request.loader,
                   is_id && sources::format_of(entry).empty()
                       ? fmt::format(", or write a hub data set as {}{}", hub_prefix, entry)
                       : "");
}

/// A key that no place uses would promise other rows than those that are read.
void check_keys(const std::vector<Place>& places, const SourceConfig& source, const std::string& loader) {
  const auto count = [&](Place::Kind kind) { return std::ranges::count(places, kind, &Place::kind); };
  if (count(Place::Kind::hub) > 0) return;
  if (!source.revision.empty() && source.revision != "main") {
    throw InputError("{0}.revision is for a hub data set, but {0}.path is local; remove it", loader);
  }
  if (count(Place::Kind::folder) == 0 && (!source.subset.empty() || !source.data_files.empty())) {
    throw InputError("{0}.{1} is for a folder or a hub data set, but {0}.path gives files; remove it", loader,
                     source.subset.empty() ? "data_files" : "subset");
  }
}

/// Each file's `name` is a path that no other file has.
std::vector<DataFile> files_at(const Place& place, const SourceConfig& source, const std::string& loader,
                               Purpose purpose) {
  if (place.kind == Place::Kind::file) return {{place.path, fs::absolute(place.path).lexically_normal(), {}}};
  SourceConfig inner = source;
  if (place.has_split) inner.split.clear();
  const Request request{inner, loader, purpose, place.path};
  const bool on_hub = place.kind == Place::Kind::hub;
  std::vector<DataFile> files =
      on_hub ? sources::files_on_hub(place.path, request) : sources::files_in_folder(place.path, request);
  for (DataFile& file : files)
    file.name = on_hub ? place.path / file.name : fs::absolute(file.path).lexically_normal();
  return files;
}

void check_each_once(const std::vector<DataFile>& files, const std::string& loader) {
  std::map<fs::path, fs::path> seen;
  for (const DataFile& file : files) {
    // On the hub, two files with the same content are links to one blob.
    std::error_code error;
    const fs::path real = fs::path(file.name).is_absolute() ? fs::canonical(file.path, error) : file.path;
    const auto [first, is_new] = seen.emplace(error ? fs::path(file.name) : real, file.path);
    if (is_new) continue;
    throw InputError("{} reads {} twice{}; list it once, and give it more draws with {}.weights", loader,
                     file.path.string(),
                     first->second == file.path ? "" : ", also as " + first->second.string(), loader);
  }
}

/// Cuts each name down to its last parts: one, and one more for as long as it clashes.
void shorten_names(std::vector<DataFile>& files) {
  std::vector<std::pair<DataFile*, Paths>> open;
  open.reserve(files.size());
  for (DataFile& file : files) open.emplace_back(&file, split(file.name, '/'));
  for (std::size_t length = 1; !open.empty(); ++length) {
    std::map<std::string, int> uses;
    for (const auto& [file, parts] : open) {
      file->name = join(std::span(parts).last(length), "/");
      ++uses[file->name];
    }
    std::erase_if(open, [&](const auto& entry) {
      return uses[entry.first->name] == 1 || entry.second.size() == length;
    });
  }
}

}  // namespace

std::optional<std::string> hub_id_of(const std::string& entry) {
  const std::string id = entry.substr(entry.starts_with(hub_prefix) ? hub_prefix.size() : 0);
  return !may_exist(entry) && hub::is_repository_id(id) ? std::optional(id) : std::nullopt;
}

std::vector<DataFile> find_data_files(const SourceConfig& source, const std::string& loader,
                                      Purpose purpose) {
  if (source.paths.empty()) throw InputError("{}.path is not set", loader);
  std::vector<Place> places;
  for (const std::string& entry : source.paths) {
    std::ranges::move(places_of({source, loader, purpose, entry}), std::back_inserter(places));
  }
  check_keys(places, source, loader);
  std::ranges::stable_sort(places, {},
                           [](const Place& place) { return place.path.lexically_normal().string(); });
  std::vector<DataFile> files;
  for (const Place& place : places)
    std::ranges::move(files_at(place, source, loader, purpose), std::back_inserter(files));
  check_each_once(files, loader);
  shorten_names(files);
  return files;
}

}  // namespace lockstep
