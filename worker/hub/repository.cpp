#include "worker/hub/repository.hpp"

#include "common/errors.hpp"
#include "worker/hub/hub_repository.hpp"
#include "worker/hub/names.hpp"

namespace lockstep {
namespace {

class Folder : public Repository {
 public:
  explicit Folder(fs::path path) : path_(std::move(path)) {}

  std::optional<fs::path> fetch(const std::string& file) override {
    return contains(file) ? std::optional(path_ / file) : std::nullopt;
  }

  bool contains(const std::string& file) override {
    if (!hub::is_inner_path(file))
      throw InputError("'{}' is not the name of a file inside {}", file, path_.string());
    // A broken link or a file out of reach counts as there, so that reading it reports the reason.
    std::error_code ignored;
    return fs::symlink_status(path_ / file, ignored).type() != fs::file_type::not_found;
  }

  std::string commit() const override { return ""; }

 private:
  fs::path path_;
};

}  // namespace

std::unique_ptr<Repository> open_repository(const std::string& name, const std::string& revision) {
  std::error_code error;
  if (fs::is_directory(name, error)) return std::make_unique<Folder>(name);
  if (fs::exists(name, error)) {
    throw InputError("{} is a file; give the folder that holds the model's config.json, or a hub id", name);
  }
  if (!hub::is_repository_id(name)) {
    throw InputError(
        "no such folder: '{}'; give a model's folder, or a hub id such as FacebookAI/roberta-base", name);
  }
  if (const fs::path parent = fs::path(name).parent_path(); fs::is_directory(parent, error)) {
    throw InputError("no such folder: '{}'; it is not taken as a hub id, since '{}' is a folder here", name,
                     parent.string());
  }
  return hub::open_hub_repository(name, revision.empty() ? "main" : revision,
                                  hub::Settings::from_environment());
}

}  // namespace lockstep
