#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/config/loader.hpp"
#include "common/files.hpp"

namespace lockstep {

/// What a loader's rows are for. It picks the split where the config names none.
enum class Purpose { training, evaluation, test };

struct DataFile {
  fs::path path;     ///< local: as the config has it, or in the hub cache
  std::string name;  ///< unique in its loader: the file name, with as many folders as that takes
  /// By column, the class names that a dataset_info.json or a data set's card gives. A Parquet or Arrow
  /// file's own come first.
  std::map<std::string, std::vector<std::string>> class_names;
};

/// A loader's files, at least one, downloaded if need be. They are sorted by path, but the shards of a
/// `save_to_disk` folder keep their order. `loader`, such as "train_loader", is for messages. Several
/// processes may call this at once.
std::vector<DataFile> find_data_files(const SourceConfig& source, const std::string& loader, Purpose purpose);

/// For an entry of `path` that find_data_files() has accepted: the id of its hub data set, unless it is
/// local.
std::optional<std::string> hub_id_of(const std::string& entry);

}  // namespace lockstep
