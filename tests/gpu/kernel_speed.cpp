// Usage: kernel-speed
// Times each memory-bound kernel in the GPU's best type, at the widths of bert-base and of Llama-3.2-1B,
// against the rate at which the GPU copies. On the simulated device it only runs them, on a few rows, and
// gives no time.
#include <cstdio>

#include <ATen/ops/arange.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/randperm.h>
#include <spdlog/fmt/fmt.h>

#include "common/build_info.hpp"
#include "worker/device/device.hpp"
#include "worker/ops/autograd.hpp"
#include "worker/ops/packed_tokens.hpp"
#include "worker/ops/rotary.hpp"

namespace lockstep {
namespace {

class KernelTimer {
 public:
  explicit KernelTimer(const Device& device)
      : device_(device),
        kernels_(device.kernels()),
        type_(device.execution().product_type),
        // So many that a kernel outlasts its launch, and its data the cache.
        rows_(is_cuda_build() ? 65'536 : 16),
        pass_{&kernels_, at::randint(1 << 30, {rows_}, options(at::kLong)), type_} {
    const at::Tensor source = matrix(2048, at::kFloat);
    const at::Tensor target = matrix(2048, at::kFloat);
    copy_rate_ = rate(2048 * 8, [&] { return [&] { target.copy_(source); }; });
    if (is_cuda_build()) fmt::print("{} copies at {:.0f} GB/s\n", device.describe(), copy_rate_ / 1e9);
  }

  /// The bytes are those that a kernel must move for each row.
  void time_all() const {
    time_passes("residual, layer norm", 768 * 14, 768 * 14, [&] { return residual_step(768, false); });
    time_passes("residual, RMS norm", 2048 * 12, 2048 * 16, [&] { return residual_step(2048, true); });
    time_passes("bias, GELU", 3072 * 4, 3072 * 6, [&]() -> Op {
      return [this, x = Biased{trained(matrix(3072)), vector(3072)}] {
        return Tensors{kernels_.activate(x, Activation::gelu, {})};
      };
    });
    time_passes("SwiGLU", 8192 * 6, 8192 * 10, [&]() -> Op {
      return [this, x = trained(matrix(8192)), y = trained(matrix(8192))] {
        return Tensors{kernels_.activate({x}, Activation::silu, y)};
      };
    });
    time_passes("mean pooling", 768 * 4, 768 * 4, [&]() -> Op {
      PackedTokens tokens;
      tokens.device_offsets = at::arange(0, rows_ + 1, std::min<std::int64_t>(rows_, 128), options(at::kInt));
      return [this, tokens, x = trained(matrix(768, at::kFloat))] {
        return Tensors{kernels_.pool(x, tokens, Reduction::mean)};
      };
    });
    time_single_passes();
    time_update();
  }

 private:
  using Op = std::function<Tensors()>;

  at::TensorOptions options(at::ScalarType type) const {
    return at::device(static_cast<at::Device>(device_)).dtype(type);
  }
  at::Tensor matrix(std::int64_t columns, std::optional<at::ScalarType> type = {}) const {
    return at::randn({rows_, columns}, options(type.value_or(type_)));
  }
  static at::Tensor trained(const at::Tensor& tensor) { return tensor.requires_grad_(true); }
  at::Tensor vector(std::int64_t columns) const {
    at::Tensor values = trained(at::randn({columns}, options(at::kFloat)));
    values.mutable_grad() = values.new_zeros({columns});
    return values;
  }

  Op residual_step(std::int64_t columns, bool rms) const {
    const ResidualStep step{{trained(matrix(columns)), rms ? at::Tensor() : vector(columns)},
                            {rms ? 0 : 0.1, 0},
                            trained(matrix(columns, at::kFloat)),
                            {vector(columns), rms ? at::Tensor() : vector(columns), 1e-5, rms},
                            rms ? ResidualStep::Stream::sum : ResidualStep::Stream::norm,
                            true};
    return [this, step] {
      const Hidden hidden = kernels_.residual_norm(step, pass_);
      return Tensors{hidden.stream, hidden.operand};
    };
  }

  /// The median of several runs of what `prepare` returns, in bytes per second. Each is queued behind a large
  /// product, so that the GPU does not wait for the host in between.
  double rate(int row_bytes, const std::function<std::function<void()>()>& prepare) const {
    const at::Tensor square =
        at::randn({is_cuda_build() ? 4096 : 1, is_cuda_build() ? 4096 : 1}, options(at::kFloat));
    std::vector<double> seconds;
    for (int run = 0; run < (is_cuda_build() ? 7 : 1); ++run) {
      const std::function<void()> work = prepare();
      const at::Tensor delay = square.mm(square);
      WorkTimer timer(device_);
      work();
      timer.stop();
      delay[0][0].cpu();
      seconds.push_back(timer.seconds());
    }
    std::ranges::sort(seconds);
    return static_cast<double>(rows_ * row_bytes) / seconds[seconds.size() / 2];
  }

  void report(const std::string& name, double bytes_per_second) const {
    if (!is_cuda_build()) return fmt::print("{}: ran\n", name);
    fmt::print("| {} | {:.0f} GB/s | {:.0f}% of the copy rate |\n", name, bytes_per_second / 1e9,
               100 * bytes_per_second / copy_rate_);
  }

  void time(const std::string& name, int row_bytes, const std::function<void()>& work) const {
    report(name, rate(row_bytes, [&] { return work; }));
  }

  void time_passes(const std::string& name, int forward_bytes, int backward_bytes,
                   const std::function<Op()>& make) const {
    time(name + ", forward", forward_bytes, make());
    // Fresh inputs have no gradient to add to, so autograd takes the kernel's without a copy.
    report(name + ", backward", rate(backward_bytes, [&] {
             const Tensors outputs = make()();
             Tensors gradients;
             for (const at::Tensor& output : outputs) gradients.push_back(output.detach().clone());
             return [outputs, gradients] { backward_from(outputs, gradients); };
           }));
  }

  void time_single_passes() const {
    const at::Tensor queries = matrix(2048);
    const Rotation angles{matrix(32, at::kFloat), matrix(32, at::kFloat)};
    time("RoPE", 2048 * 4 + 32 * 8, [&] { kernels_.rotate(queries, angles, 32, /*forward=*/true); });
    const at::Tensor total = queries.new_zeros({2048}, at::kFloat);
    time("a bias's gradient", 2048 * 2, [&] { kernels_.add_rows(total, queries); });

    const Lookup words{matrix(768, at::kFloat), at::randperm(rows_, options(at::kLong))};
    const at::Tensor rows = matrix(768, at::kFloat);
    time("embedding, forward", 768 * 8, [&] { kernels_.look_up({&words, 1}); });
    time("embedding, backward with its sort", 768 * 12, [&] { kernels_.add_to_table(words, rows); });

    // As many logits as 8,016 in each of the rows.
    const std::int64_t count = rows_ / 16;
    const ScoredLogits scored{matrix(8016).view({count, -1}), words.ids.slice(0, 0, count),
                              rows.new_empty({count, 2})};
    const at::Tensor losses = rows.new_empty({count});
    time("vocabulary loss, forward", 8016 * 2,
         [&] { kernels_.score_logits(scored, losses, losses.new_empty({count})); });
    time("vocabulary loss, backward", 8016 * 4, [&] { kernels_.differentiate_logits(scored, losses); });
  }

  void time_update() const {
    const auto flat = [&] { return matrix(1024, at::kFloat).abs_().flatten(); };
    const AdamUpdate update{
        flat(), flat(), flat(), flat(), 1, 1e-3, 0.9, 0.99, 1e-8, 0.1, true, 1, matrix(1024).flatten()};
    time("gradient norm", 1024 * 4, [&] { kernels_.row_norms(update.gradients.view({-1, 1024})); });
    time("AdamW", 1024 * 34, [&] { kernels_.adam()(update); });

    const auto bytes = [&](std::int64_t count) { return update.values.new_zeros({count}, at::kByte); };
    AdamUpdate coded = update;
    coded.first_moments = bytes(rows_ * 1024);
    coded.second_moments = bytes(rows_ * 1024);
    coded.first_scales = update.values.new_zeros({rows_ * 4});
    coded.second_scales = update.values.new_zeros({rows_ * 4});
    time("8-bit AdamW", 1024 * 22 + 64, [&] { kernels_.adam_8bit(coded); });
    const Nf4Blocks blocks{bytes(rows_ * 2048).view({-1, 32}), matrix(64, at::kFloat).flatten()};
    time("NF4's decoding", 2048 + 256 + 8192, [&] { kernels_.decode_nf4(blocks, type_, type_); });
  }

  const Device& device_;
  const Kernels& kernels_;
  at::ScalarType type_;
  std::int64_t rows_;
  Pass pass_;
  double copy_rate_ = 0;
};

}  // namespace
}  // namespace lockstep

int main() try {
  using namespace lockstep;
  Config config;
  config.device = DeviceChoice::gpu;
  config.fused_kernels = true;
  Device device(config, 0, false);
  config.precision = device.has_bf16() ? Precision::amp_bf16 : Precision::amp_fp16;
  device.set_precision(config);
  keep_backward_on_this_thread();
  device.prove_kernels();
  KernelTimer(device).time_all();
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
