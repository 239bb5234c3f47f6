#include "worker/ops/vocabulary_loss.hpp"

#include <ranges>

#include "common/rounding.hpp"
#include "worker/ops/linear.hpp"

// A chunk has whole rows of logits, in the type of the products, and backward turns them into their gradient
// where they lie.
namespace lockstep {
namespace {

/// In a chunk. Each chunk reads the whole weight, and adds to its whole gradient.
constexpr std::int64_t most_cpu_logits = std::int64_t{1} << 24;
constexpr std::int64_t most_gpu_logits = std::int64_t{1} << 29;
constexpr std::int64_t least_chunk_rows = 256;
/// Rows start at multiples of this. At an odd distance, such as GPT-2's 50,257, tensor cores are slow.
constexpr std::int64_t logit_alignment = 64;

struct Chunk {
  at::Tensor of(const at::Tensor& all) const { return all.slice(0, begin, end); }

  std::int64_t begin;
  std::int64_t end;
  at::Tensor logits{};  ///< if they are kept
};

std::int64_t chunk_rows(std::int64_t vocabulary, bool on_gpu) {
  return std::max((on_gpu ? most_gpu_logits : most_cpu_logits) / vocabulary / 64 * 64, least_chunk_rows);
}

/// Only the first may be short, because backward gets the logits of the last for nothing.
std::vector<Chunk> chunks_of(const at::Tensor& hidden, std::int64_t vocabulary) {
  const std::int64_t rows = chunk_rows(vocabulary, !hidden.is_cpu());
  std::vector<Chunk> chunks;
  for (std::int64_t end = hidden.size(0); end > 0; end -= rows)
    chunks.push_back({std::max<std::int64_t>(end - rows, 0), end});
  std::ranges::reverse(chunks);
  return chunks;
}

/// One call of vocabulary_loss(), kept from forward to backward.
class LossCall {
 public:
  LossCall(const at::Tensor& input, const Affine& layer, const at::Tensor& targets, const Pass& pass)
      : kernels_(pass.kernels),
        product_(layer, pass),
        input_(input.detach()),
        targets_(targets.contiguous()),
        normalisers_(input.new_empty({input.size(0), 2}, at::kFloat)),
        hits_(input.new_empty({input.size(0)}, at::kFloat)),
        chunks_(chunks_of(input, product_.outputs())),
        differentiates_input_(needs_gradient(input)),
        keeps_all_(!input.is_cpu() && !pass.saves_memory) {}

  at::Tensor forward() {
    const bool has_backward = differentiates_input_ || product_.trains_weight() || product_.trains_bias();
    at::Tensor losses = hits_.new_empty(hits_.sizes());
    for (Chunk& chunk : chunks_) {
      const ScoredLogits scored = take_logits(chunk);
      kernels_->score_logits(scored, chunk.of(losses), chunk.of(hits_));
      if (has_backward && (keeps_all_ || &chunk == &chunks_.back())) chunk.logits = scored.logits;
    }
    return losses;
  }

  const at::Tensor& hits() const { return hits_; }

  Tensors backward(const at::Tensor& gradient) {
    const at::Tensor of_input = differentiates_input_ ? input_.new_empty(input_.sizes()) : at::Tensor();
    const at::Tensor of_losses = gradient.contiguous();
    for (Chunk& chunk : std::views::reverse(chunks_)) {
      const ScoredLogits scored = take_logits(chunk);
      kernels_->differentiate_logits(scored, chunk.of(of_losses));
      product_.differentiate_parameters(chunk.of(input_), scored.logits);
      if (of_input.defined()) product_.differentiate_input(scored.logits, chunk.of(of_input), /*adds=*/false);
    }
    Tensors results = product_.parameter_gradients();
    results.insert(results.begin(), of_input);
    return results;
  }

 private:
  /// Those that were kept, or else new ones.
  ScoredLogits take_logits(Chunk& chunk) const {
    at::Tensor logits = std::exchange(chunk.logits, {});
    if (!logits.defined()) {
      const std::int64_t columns = product_.outputs();
      const std::int64_t stride = round_up(columns, logit_alignment);
      logits = input_.new_empty({chunk.end - chunk.begin, stride}).narrow(1, 0, columns);
      product_.forward(chunk.of(input_), logits);
    }
    return {logits, chunk.of(targets_), chunk.of(normalisers_)};
  }

  const Kernels* kernels_;
  Product product_;
  at::Tensor input_, targets_, normalisers_, hits_;
  std::vector<Chunk> chunks_;
  bool differentiates_input_;
  bool keeps_all_;
};

}  // namespace

TokenScores vocabulary_loss(const at::Tensor& hidden, const Weight& weight, const Master& bias,
                            const at::Tensor& targets, const Pass& pass) {
  TORCH_CHECK(targets.dim() == 1 && targets.size(0) == hidden.size(0),
              "the vocabulary loss got hidden states ", hidden.sizes(), " and targets ", targets.sizes());
  TORCH_CHECK(
      !targets.is_cpu() || targets.ge(0).logical_and_(targets.lt(weight.outputs())).all().item<bool>(),
      "a target is outside the model's vocabulary of ", weight.outputs(), " tokens");
  const at::Tensor input = hidden.to(pass.product_type);
  const auto call = std::make_shared<LossCall>(input, Affine{weight, bias}, targets, pass);
  at::Tensor losses = with_backward(
      {input, weight.parameter(), bias.values}, [&] { return call->forward(); },
      [call](const at::Tensor& gradient) { return call->backward(gradient); });
  return {std::move(losses), call->hits()};
}

std::int64_t kept_logit_bytes(std::int64_t rows, std::int64_t vocabulary, const Execution& execution,
                              bool on_gpu) {
  const bool keeps_all = on_gpu && !execution.recomputes_blocks;
  return (keeps_all ? rows : std::min(rows, chunk_rows(vocabulary, on_gpu))) * vocabulary *
         static_cast<std::int64_t>(c10::elementSize(execution.product_type));
}

}  // namespace lockstep
