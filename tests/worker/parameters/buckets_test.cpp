#include "worker/parameters/buckets.hpp"

#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>
#include <gmock/gmock.h>

#include "worker/models/classifier.hpp"
#include "worker/models/description.hpp"
#include "worker/ops/autograd.hpp"
#include "worker/ops/pooled_memory.hpp"

namespace lockstep {
namespace {

/// Keeps each bucket, and a copy of it from the moment when it was issued.
struct RecordingGroup : Group {
  RecordingGroup() : Group(0, 2) {}
  Wait all_reduce_async(const at::Tensor& tensor) override {
    issued.emplace_back(tensor, tensor.clone());
    return [this] { ++awaited; };
  }
  void broadcast_from(int /*rank*/, const at::Tensor& /*tensor*/) override {}

  std::vector<std::int64_t> offsets() const {
    std::vector<std::int64_t> result;
    result.reserve(issued.size());
    for (const auto& [bucket, copy] : issued) result.push_back(bucket.storage_offset());
    return result;
  }

  std::vector<std::pair<at::Tensor, at::Tensor>> issued;
  std::size_t awaited = 0;
};

class Buckets : public ::testing::TestWithParam<Execution> {
 protected:
  Buckets() {
    for (const NamedTensor& part : parameters.named_views(parameters.values()))
      initialise(part, {Init::Kind::normal, 0.5}, 1);
  }

  static Architecture architecture() {
    return ModelDescription(R"({"model_type": "bert", "vocab_size": 10, "max_position_embeddings": 10,
        "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2})",
                            {}, "test")
        .architecture();
  }

  at::Tensor loss() const {
    const at::Tensor ids = at::arange(6, at::kLong);
    return model.forward({ids, ids, ids, at::zeros({1}, at::kLong), {0, 6}, {}}, GetParam()).sum();
  }

  Classifier model{architecture(), 2};
  FlatParameters parameters{model.parameters(), at::kCPU, {.bucket_bytes = 1024}};
  RecordingGroup group;
  GradientBuckets buckets{parameters, {group}};
};

TEST_P(Buckets, LeaveDuringTheLastBackwardPassAndOnlyWhenComplete) {
  buckets.backward(loss(), /*last=*/false);
  EXPECT_TRUE(group.issued.empty());
  buckets.backward(loss(), /*last=*/true);

  ASSERT_GT(group.issued.size(), 4U);
  std::int64_t end = parameters.gradients().numel();
  for (const auto& [bucket, copy] : group.issued) {
    EXPECT_TRUE(bucket.equal(copy));
    EXPECT_EQ(bucket.storage_offset() + bucket.numel(), std::exchange(end, bucket.storage_offset()));
  }
  EXPECT_EQ(end, 0);
  buckets.finish();
  EXPECT_EQ(group.awaited, group.issued.size());
}

TEST_P(Buckets, LeaveInTheSameOrderFromARankWithoutSamples) {
  buckets.backward(loss(), /*last=*/true);
  buckets.finish();
  const std::vector<std::int64_t> with_samples = group.offsets();
  group.issued.clear();
  buckets.finish();
  EXPECT_EQ(group.offsets(), with_samples);
}

TEST_P(Buckets, ABackwardPassThatRunsOutOfMemoryLeavesNoTensorBehind) {
  pool_cpu_tensors();
  const std::int64_t before = tensor_bytes();
  int failures = 0;
  for (const Segment& segment : parameters.segments()) {
    try {
      std::optional<MemoryBudget> budget;
      const auto hook = on_gradient_ready(segment.parameter.value, [&] { budget.emplace(0); });
      buckets.backward(loss(), /*last=*/false);
    } catch (const c10::OutOfMemoryError&) {
      ++failures;
      release_failed_backward();
    }
    ASSERT_EQ(tensor_bytes(), before) << segment.parameter.names.front();
  }
  EXPECT_GT(failures, 20);
}

INSTANTIATE_TEST_SUITE_P(FusedOrNot, Buckets,
                         ::testing::Values(Execution{&cpu_kernels(), false},
                                           Execution{&reference_kernels(), false},
                                           Execution{&cpu_kernels(), true},
                                           Execution{&reference_kernels(), true}),
                         [](const auto& it) {
                           return std::string(it.param.kernels == &cpu_kernels() ? "fused" : "reference") +
                                  (it.param.recomputes_blocks ? "_recomputed" : "");
                         });

}  // namespace
}  // namespace lockstep
