#include <nlohmann/json.hpp>

#include "tests/end_to_end/training.hpp"

namespace lockstep::test {
namespace {

/// What `transformers` and plain PyTorch computed: see tests/parity/record_language.py.
nlohmann::json recorded_run(const std::string& name) {
  const auto runs = nlohmann::json::parse(read_file(source_path("tests/fixtures/language/expected.json")));
  for (const nlohmann::json& run : runs) {
    if (run.at("name") == name) return run;
  }
  throw std::out_of_range("no recorded run is named " + name);
}

Row recorded_step(const nlohmann::json& run, std::size_t place) {
  Row row{{"train/loss", run.at("loss").at(place).get<double>()},
          {"train/grad_norm", run.at("grad_norm").at(place).get<double>()}};
  for (const auto& [name, values] : run.at("terms").items()) row[name] = values.at(place).get<double>();
  return row;
}

/// The run's name, and whether it takes the fused kernels.
class RecordedRun : public ::testing::TestWithParam<std::tuple<std::string, bool>> {};

TEST_P(RecordedRun, IsRepeatedForTenStepsAndTheEvaluation) {
  const auto& [name, fused] = GetParam();
  const nlohmann::json run = recorded_run(name);
  Scratch scratch;
  fs::copy(source_path("tests/fixtures/language"), scratch.path(), fs::copy_options::recursive);
  scratch.write("job.yaml", "save_folder: run\n");
  const Words command = Words{"train", "job.yaml", fused ? "fused_kernels=true" : "fused_kernels=false"} +
                        run.at("arguments").get<Words>();
  const Outcome outcome = Job(scratch.path(), command).wait();
  ASSERT_EQ(outcome.status, 0) << outcome.output;

  const std::vector<Row> ours = metrics_rows(scratch / "run", "train/loss");
  ASSERT_EQ(ours.size(), 10U);
  for (std::size_t place = 0; place < ours.size(); ++place)
    expect_same(ours[place], recorded_step(run, place));
  const std::vector<Row> evaluations = metrics_rows(scratch / "run", "eval/loss");
  ASSERT_FALSE(evaluations.empty());
  expect_same(evaluations.back(), run.at("eval").get<Row>());
}

INSTANTIATE_TEST_SUITE_P(
    Tasks, RecordedRun,
    ::testing::Combine(::testing::Values("mlm_bert", "mlm_roberta", "mlm_distilbert", "mlm_modernbert",
                                         "causal_lm_gpt2", "causal_lm_llama", "causal_lm_llama_text",
                                         "contrastive_bert", "reweight_gpt2"),
                       ::testing::Bool()),
    [](const auto& it) { return std::get<0>(it.param) + (std::get<1>(it.param) ? "_fused" : "_plain"); });

}  // namespace
}  // namespace lockstep::test
