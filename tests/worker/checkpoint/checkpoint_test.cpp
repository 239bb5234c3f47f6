#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>
#include <gmock/gmock.h>

#include "common/errors.hpp"
#include "tests/support/scratch.hpp"
#include "worker/checkpoint/pretrained.hpp"
#include "worker/checkpoint/safetensors.hpp"
#include "worker/checkpoint/snapshot.hpp"
#include "worker/checkpoint/staged_folder.hpp"

namespace lockstep {
namespace {

using ::testing::HasSubstr;

std::string serialise(const std::vector<NamedTensor>& tensors) {
  std::string bytes;
  write_safetensors(tensors, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

/// A file laid out by hand, from the format's description.
std::string with_header(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size());
  return length + header + data;
}

class Weights : public ::testing::Test {
 protected:
  at::Tensor read(const std::string& bytes) const {
    at::Tensor target = at::zeros({2});
    SafetensorsFile(scratch.write("w.safetensors", bytes)).read_into("w", target);
    return target;
  }

  test::Scratch scratch;
};

TEST_F(Weights, SixteenBitValuesAreWidened) {
  using namespace std::string_literals;
  const at::Tensor expected = at::arange(1, 3, at::kFloat);
  EXPECT_TRUE(
      read(with_header(R"({"w":{"dtype":"F16","shape":[2],"data_offsets":[0,4]}})", "\x00\x3c\x00\x40"s))
          .equal(expected));
  EXPECT_TRUE(
      read(with_header(R"({"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}})", "\x80\x3f\x00\x40"s))
          .equal(expected));
}

TEST_F(Weights, AFileCutAnywhereIsRefused) {
  const std::string whole = serialise({{"w", at::arange(2, at::kFloat)}});
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(test::input_error([&] { read(whole.substr(0, size)); }), HasSubstr("truncated")) << size;
  }
}

TEST_F(Weights, AHeaderThatLiesIsRefused) {
  for (const char* header : {R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})",
                             R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[-8,0]}})",
                             R"({"w":{"dtype":"F32","shape":[2.5],"data_offsets":[0,8]}})",
                             R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8,1e300]}})",
                             R"({"w":{"dtype":"I32","shape":[2],"data_offsets":[0,8]}})",
                             R"({"w":{"dtype":"F32","shape":"2","data_offsets":[0,8]}})", "[]", "{"}) {
    EXPECT_THAT(test::input_error([&] { read(with_header(header, "12345678")); }), HasSubstr("w.safetensors"))
        << header;
  }
  EXPECT_THAT(test::input_error([&] { read(with_header(std::string(100, '['), "")); }),
              HasSubstr("nested more than"));
  EXPECT_THAT(test::input_error([&] { read("version https://git-lfs"); }), HasSubstr("Git LFS pointer"));
}

TEST_F(Weights, LoadFromShardsWithOldNamesAndWithoutThePrefix) {
  scratch.write("model.safetensors.index.json", R"({"weight_map": {"x": "a", "y": "b"}})");
  scratch.write("a", serialise({{"LayerNorm.gamma", at::arange(0, 2, at::kFloat)}}));
  scratch.write(
      "b", serialise({{"bert.key", at::arange(2, 4, at::kFloat)}, {"value", at::arange(4, 6, at::kFloat)}}));
  const std::vector<Parameter> parameters{
      {at::zeros({6}), {"bert.LayerNorm.weight", "bert.key", "bert.value"}, {}, Role::body},
      {at::zeros({1}), {"classifier"}, {.value = 7}, Role::output}};
  load_pretrained(*open_repository(scratch.path(), "main"), parameters,
                  {.origin = "here", .prefix = "bert."});
  EXPECT_TRUE(parameters[0].value.equal(at::arange(6, at::kFloat)));
  EXPECT_EQ(parameters[1].value.item<float>(), 7);
}

TEST(FinalModels, AreWrittenPieceByPieceIntoShardsThatLoadAgain) {
  const test::Scratch scratch;
  const RunFolder run(scratch.path());
  const at::Tensor large = at::arange(5'000'000, at::kFloat).remainder_(251).view({2500, 2000});
  Snapshot snapshot;
  snapshot.weights = {{"first", at::arange(3, at::kFloat)},
                      {"computed", placeholder(large.sizes())},
                      {"too_large", at::zeros({}).add_(1e6)},
                      {"count", at::arange(2)}};
  std::int64_t most_rows = 0;
  snapshot.computed["computed"] = [&](std::int64_t first, std::int64_t count) {
    most_rows = std::max(most_rows, count);
    return large.narrow(0, first, count);
  };
  save_final(run, snapshot, SaveDtype::fp16, /*shard_bytes=*/1000);
  EXPECT_LT(most_rows, 2500);
  EXPECT_THAT(shard_names(run.final_model() / "model.safetensors.index.json"),
              ::testing::ElementsAre("model-00001-of-00003.safetensors", "model-00002-of-00003.safetensors",
                                     "model-00003-of-00003.safetensors"));
  EXPECT_EQ(SafetensorsFile(run.final_model() / "model-00002-of-00003.safetensors").type_of("computed"),
            at::kHalf);
  const std::vector<NamedTensor> loaded{{"computed", at::zeros(large.sizes())}, {"too_large", at::zeros({})}};
  load_weights(run.final_model(), loaded);
  EXPECT_TRUE(loaded[0].tensor.equal(large));
  EXPECT_EQ(loaded[1].tensor.item<float>(), 1e6);
  EXPECT_THAT(
      test::input_error([&] { load_weights(run.final_model(), std::vector{NamedTensor{"other", large}}); }),
      HasSubstr("has no tensor 'other'"));

  save_final(run, snapshot, SaveDtype::fp32);  // which leaves no shard behind
  EXPECT_EQ(std::distance(fs::directory_iterator(run.final_model()), {}), 2);
  EXPECT_FALSE(fs::exists(scratch / "set-aside-0"));
}

TEST(StagedFolders, AFailedWriteLeavesNothing) {
  const test::Scratch scratch;
  const auto fail = [&] {
    StagedFolder folder(scratch / "step");
    folder.write("a", "whole");
    EXPECT_FALSE(fs::exists(scratch / "step"));
    folder.write("b", [](const StagedFolder::Sink& /*sink*/) { throw Failure("no space"); });
  };
  EXPECT_THROW(fail(), Failure);
  EXPECT_TRUE(fs::is_empty(scratch.path()));
}

TEST(RunStates, ANewerFormatIsRefusedByName) {
  EXPECT_THAT(
      test::input_error([] { parse_run_state(R"({"format_version": 99, "lockstep_version": "9.0"})", "s"); }),
      HasSubstr("s has format version 99, from Lockstep 9.0"));
}

}  // namespace
}  // namespace lockstep
