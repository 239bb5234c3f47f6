#include "worker/tasks/causal_lm/generation.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include <ATen/ops/empty.h>

#include "worker/data/batch_partitioner.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/ops/upload.hpp"
#include "worker/tasks/predictor.hpp"

namespace lockstep {
namespace {

/// Unless one draft needs more.
constexpr std::int64_t most_cpu_cache_bytes = std::int64_t{2} << 30;
constexpr std::int64_t most_gpu_cache_bytes = std::int64_t{8} << 30;

/// [layers, slots, keys and values], for the longest drafts that may be in the batch together.
at::Tensor make_cache(const Architecture& a, const Device& device, std::span<const Draft> drafts,
                      std::int64_t most_rows) {
  std::vector<std::int64_t> lengths(drafts.size());
  std::ranges::transform(drafts, lengths.begin(), &Draft::most_ids);
  std::ranges::sort(lengths, std::greater{});
  lengths.resize(std::min(std::ssize(lengths), most_rows));
  const at::ScalarType type = device.execution().product_type;
  const std::int64_t width = 2 * a.key_value_heads * a.head_size;
  const std::int64_t fitting = (device.gpu() != nullptr ? most_gpu_cache_bytes : most_cpu_cache_bytes) /
                               (a.layers * width * static_cast<std::int64_t>(c10::elementSize(type)));
  const std::int64_t slots =
      std::max(std::min(std::reduce(lengths.begin(), lengths.end()), fitting), lengths.front());
  return at::empty({a.layers, slots, width}, at::device(at::Device(device)).dtype(type));
}

class Generation {
 public:
  Generation(const LanguageModel& model, const Device& device, std::span<Draft> drafts,
             std::int64_t most_rows, std::int64_t vocabulary, const ChooseToken& choose)
      : model_(model),
        device_(device),
        drafts_(drafts),
        most_rows_(most_rows),
        vocabulary_(vocabulary),
        choose_(choose),
        cache_(make_cache(model.architecture(), device, drafts, most_rows)) {}

  void run() {
    while (joined_ < drafts_.size() || !batch_.empty()) {
      const Rows joining = admit();
      joining.empty() ? read_newest_tokens() : read_prompts(joining);
    }
  }

 private:
  /// Drafts' numbers, by the first of their slots. Each has a slot for each id that it may come to have.
  using Rows = std::map<std::int64_t, std::size_t>;

  std::optional<std::int64_t> find_room(std::int64_t slots) const {
    std::int64_t first = 0;
    for (const auto& [taken, number] : batch_) {
      if (taken - first >= slots) break;
      first = taken + drafts_[number].most_ids;
    }
    return first + slots <= cache_.size(1) ? std::optional(first) : std::nullopt;
  }

  /// Adds the next drafts to the batch, as many as it has room for and as make one micro-batch.
  Rows admit() {
    Rows joining;
    std::int64_t room = BatchPartitioner::most_auto_tokens(device_.gpu() != nullptr);
    for (; joined_ < drafts_.size() && std::ssize(batch_) < most_rows_; ++joined_) {
      const Draft& draft = drafts_[joined_];
      const std::optional<std::int64_t> first = find_room(draft.most_ids);
      room -= std::ssize(draft.ids);
      if (!first || (room < 0 && !joining.empty())) break;
      joining[*first] = batch_[*first] = joined_;
    }
    return joining;
  }

  void read_prompts(const Rows& rows) {
    std::vector<Sample> samples;
    std::vector<std::int64_t> slots;
    std::vector<std::int64_t> last_tokens;
    for (const auto& [first, number] : rows) {
      samples.push_back({drafts_[number].ids});
      slots.resize(slots.size() + drafts_[number].ids.size());
      std::iota(slots.end() - std::ssize(drafts_[number].ids), slots.end(), first);
      last_tokens.push_back(std::ssize(slots) - 1);
    }
    extend(rows, pack(samples, {}, device_), upload(last_tokens, device_), {cache_, upload(slots, device_)});
  }

  void read_newest_tokens() {
    std::vector<Sample> samples;
    std::vector<std::int64_t> slots;
    std::vector<std::int64_t> lengths;
    for (const auto& [first, number] : batch_) {
      const std::span<const std::int32_t> ids = drafts_[number].ids;
      samples.push_back({ids.last(1)});
      slots.push_back(first + lengths.emplace_back(std::ssize(ids)) - 1);
    }
    PackedTokens tokens = pack(samples, {}, device_);
    tokens.positions = upload(lengths, device_).sub_(1);
    CacheUse use{cache_, upload(slots, device_)};
    for (const BlockOptions& block : model_.architecture().blocks)
      use.runs.try_emplace(block.window, slots, lengths, block.window, device_);
    extend(Rows(batch_), tokens, {}, use);
  }

  /// Gives each of the rows its next token, from the logits at the tokens `read`.
  void extend(const Rows& rows, const PackedTokens& tokens, const at::Tensor& read, const CacheUse& use) {
    const at::Tensor logits =
        fetch_finite(model_.logits(tokens, read, device_.execution(), &use).slice(1, 0, vocabulary_));
    for (std::int64_t row = 0; const auto& [first, number] : rows) {
      Draft& draft = drafts_[number];
      const std::optional<std::int32_t> id = choose_(number, row_of(logits, row++));
      draft.has_ended = !id;
      if (id) draft.ids.push_back(*id);
      if (!id || std::ssize(draft.ids) >= draft.most_ids) batch_.erase(first);
    }
  }

  const LanguageModel& model_;
  const Device& device_;
  std::span<Draft> drafts_;
  std::int64_t most_rows_;
  std::int64_t vocabulary_;
  const ChooseToken& choose_;
  at::Tensor cache_;
  Rows batch_;
  std::size_t joined_ = 0;  ///< of the drafts, in their order
};

}  // namespace

void generate(const LanguageModel& model, const Device& device, std::span<Draft> drafts,
              std::int64_t most_rows, std::int64_t vocabulary, const ChooseToken& choose) {
  Generation(model, device, drafts, most_rows, vocabulary, choose).run();
}

}  // namespace lockstep
