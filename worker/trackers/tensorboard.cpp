#include "worker/trackers/tensorboard.hpp"

#include <set>

#include <spdlog/fmt/fmt.h>
#include <boost/crc.hpp>

#include "common/addresses.hpp"
#include "common/checksum.hpp"
#include "common/text.hpp"
#include "worker/trackers/protobuf.hpp"
#include "worker/trackers/record_file.hpp"

namespace lockstep::trackers {
namespace {

using protobuf::Message;

// Field numbers, from TensorBoard's event.proto and summary.proto.
enum EventField { event_time = 1, event_step = 2, event_version = 3, event_summary = 5, event_session = 7 };
enum ValueField { value_tag = 1, value_scalar = 2, value_histogram = 5 };
enum HistogramField { minimum = 1, maximum, total_count, total, total_squares, bucket_limits, bucket_counts };
constexpr int summary_value = 1;
constexpr int session_status = 1;
constexpr int session_started = 1;

constexpr std::string_view file_prefix = "events.out.tfevents.";
constexpr std::int64_t length_bytes = 8;
constexpr std::int64_t crc_bytes = 4;

std::string masked_crc(std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> castagnoli;
  castagnoli.process_bytes(bytes.data(), bytes.size());
  const auto crc = static_cast<std::uint32_t>(castagnoli.checksum());
  return protobuf::to_bytes(std::rotr(crc, 15) + 0xa282ead8U);
}

Message event(double time, std::int64_t step) {
  return Message().float64(event_time, time).integer(event_step, step);
}

/// The two sums are those of the bins' middles.
Message encode(const Histogram& histogram) {
  std::vector<double> limits;
  std::vector<double> counts;
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (std::size_t bin = 0; bin < histogram.counts.size(); ++bin) {
    limits.push_back(bin_edge(histogram, bin + 1));
    counts.push_back(static_cast<double>(histogram.counts[bin]));
    const double middle = (bin_edge(histogram, bin) + limits.back()) / 2;
    count += counts.back();
    sum += counts.back() * middle;
    squares += counts.back() * middle * middle;
  }
  return Message()
      .float64(minimum, histogram.min)
      .float64(maximum, histogram.max)
      .float64(total_count, count)
      .float64(total, sum)
      .float64(total_squares, squares)
      .packed(bucket_limits, limits)
      .packed(bucket_counts, counts);
}

/// Cuts a file at its first value past `last_step`, or at damage. Adds the tags of that step to `tags`.
void cut_after(const fs::path& path, std::int64_t last_step, std::set<std::string>& tags) {
  const File file = File::open(path);
  const std::int64_t size = file.size();
  constexpr std::int64_t framing = length_bytes + 2 * crc_bytes;
  std::int64_t kept = 0;
  for (std::string bytes; size - kept >= framing; kept += length_bytes + crc_bytes + std::ssize(bytes)) {
    bytes.resize(length_bytes);
    file.read_at(kept, bytes);
    const auto length = protobuf::from_bytes<std::int64_t>(bytes);
    if (length < 0 || length > size - kept - framing) break;
    bytes.resize(length + crc_bytes);
    file.read_at(kept + length_bytes + crc_bytes, bytes);
    const std::string_view data = std::string_view(bytes).substr(0, length);
    if (!bytes.ends_with(masked_crc(data))) break;
    const protobuf::View record(data);
    if (record.has(event_summary) && record.integer(event_step) > last_step) break;
    if (record.integer(event_step) < last_step) continue;
    for (const auto& value : record.message(event_summary).messages(summary_value)) {
      tags.emplace(value.text(value_tag));
    }
  }
  if (kept < size) fs::resize_file(path, kept);
}

class Tensorboard : public Tracker {
 public:
  Tensorboard(const fs::path& path, std::int64_t last_step, std::set<std::string> last_tags)
      : file_(path, 0), last_step_(last_step), last_tags_(std::move(last_tags)) {
    write(Message().float64(event_time, wall_clock()).text(event_version, "brain.Event:2"));
    // A TensorBoard that has already read the steps that were cut forgets them on this event.
    write(event(wall_clock(), last_step > 0 ? last_step + 1 : 0)
              .message(event_session, Message().integer(session_status, session_started)));
  }

  void add(const Entry& entry) override {
    Message summary;
    const auto add_value = [&](const std::string& tag, Message value) {
      if (entry.step == last_step_ && last_tags_.contains(tag)) return;
      summary.message(summary_value, value.text(value_tag, tag));
    };
    for (const auto& [name, value] : entry.metrics) {
      add_value(name, Message().float32(value_scalar, static_cast<float>(value)));
    }
    for (const Histogram& histogram : entry.histograms) {
      add_value(histogram.name, Message().message(value_histogram, encode(histogram)));
    }
    if (!summary.bytes().empty()) write(event(entry.time, entry.step).message(event_summary, summary));
  }

  void flush() override { file_.flush(); }

  void close(Outcome /*outcome*/, Deadline /*deadline*/) override {
    file_.flush();
    file_.sync();
  }

 private:
  void write(const Message& record) {
    const std::string length = protobuf::to_bytes<std::uint64_t>(record.bytes().size());
    file_.add(length + masked_crc(length) + record.bytes() + masked_crc(record.bytes()));
  }

  RecordFile file_;
  std::int64_t last_step_;
  std::set<std::string> last_tags_;  ///< that earlier files have for `last_step_`
};

}  // namespace

std::unique_ptr<Tracker> open_tensorboard(const TensorboardConfig& config, const TrackedRun& run) {
  fs::path folder = run.folder / "tensorboard";
  std::string own_suffix = ".lockstep";
  if (!config.log_dir.empty()) {
    folder = config.log_dir / fs::path(run.name).relative_path();
    // Another run of the same name may write there too.
    own_suffix += "-" + Checksum().add(fs::weakly_canonical(run.folder).string()).hex();
  }
  fs::create_directories(folder);

  auto time = static_cast<std::int64_t>(wall_clock());
  std::set<std::string> last_tags;
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(folder), {})) {
    const std::string name = path.filename();
    if (!name.starts_with(file_prefix) || !name.ends_with(own_suffix)) continue;
    // Files are read in the order of their names, whatever the clocks of the hosts said.
    time = std::max(time, parse_integer(split(name.substr(file_prefix.size()), '.')[0]).value_or(0) + 1);
    if (run.last_step == 0) {
      fs::remove(path);
    } else {
      cut_after(path, run.last_step, last_tags);
    }
  }
  const std::string name = fmt::format("{}{}.{}{}", file_prefix, time, host_name(), own_suffix);
  return std::make_unique<Tensorboard>(folder / name, run.last_step, std::move(last_tags));
}

}  // namespace lockstep::trackers
