#include "worker/tasks/dpo/references.hpp"

#include <algorithm>

#include <boost/algorithm/hex.hpp>
#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

// The file maps each set's fingerprint to its values, as the bytes of little-endian doubles in hexadecimal.
namespace lockstep::dpo {

References::References(const FileSet& files) : is_trained_(files.contains(file)) {
  if (!is_trained_) return;
  try {
    for (const auto& [fingerprint, digits] :
         nlohmann::json::parse(files.at(file)).get<std::map<std::string, std::string>>()) {
      const std::string bytes = boost::algorithm::unhex(digits);
      std::vector<double>& values = by_fingerprint_[fingerprint];
      values.resize(bytes.size() / sizeof(double));
      std::copy_n(bytes.data(), values.size() * sizeof(double), reinterpret_cast<char*>(values.data()));
    }
  } catch (const std::exception&) {
    throw InputError("the model's {} is damaged", file);
  }
}

void References::require(const std::shared_ptr<const Dataset>& data, const std::string& origin) {
  if (!is_trained_) missing_.emplace_back(data);
  if (!is_trained_ || std::ssize(of(*data)) == 2 * data->size()) return;
  throw InputError(
      "{} has rows that this run's reference model did not score at the start, and that model is no longer "
      "at "
      "hand; restore the run's own data and max_seq_len",
      origin);
}

FileSet References::complete(const ScoreRows& score,
                             const std::function<at::Tensor(const at::Tensor&)>& log_probabilities) {
  for (const std::weak_ptr<const Dataset>& missing : std::exchange(missing_, {})) {
    const std::shared_ptr<const Dataset> data = missing.lock();
    if (!of(*data).empty()) continue;
    log::info("Scoring {} with the reference model", counted(data->size(), "pair"));
    const at::Tensor values = log_probabilities(score(*data)).contiguous();
    if (!values.isfinite().all().is_nonzero())
      throw Failure("the reference model gives values that are not finite");
    by_fingerprint_[data->fingerprint()].assign(values.const_data_ptr<double>(),
                                                values.const_data_ptr<double>() + values.numel());
  }
  nlohmann::json saved;
  for (const auto& [fingerprint, values] : by_fingerprint_) {
    saved[fingerprint] = boost::algorithm::hex(
        std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)));
  }
  return {{file, saved.dump() + "\n"}};
}

std::span<const double> References::of(const Dataset& data) const {
  const auto found = by_fingerprint_.find(data.fingerprint());
  return found == by_fingerprint_.end() ? std::span<const double>() : found->second;
}

}  // namespace lockstep::dpo
