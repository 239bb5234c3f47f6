#include <random>

#include <nlohmann/json.hpp>

#include "tests/end_to_end/language.hpp"

namespace lockstep::test {
namespace {

class Inspecting : public Language {
 protected:
  Outcome inspect(const Words& arguments) const {
    return Job(scratch.path(), Words{"inspect", "run"} + arguments).wait();
  }
  nlohmann::json findings(const Words& arguments) const {
    const Outcome outcome = inspect(arguments + Words{"--json"});
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return nlohmann::json::parse(outcome.output.substr(outcome.output.find("{\"step\"")));
  }
};

TEST_F(Inspecting, OneWrongLabelInTenThousandRowsIsFoundByFollowingTheHint) {
  const Words words{"river", "stones", "mills", "slow", "the", "wait"};
  std::mt19937 random(17);
  constexpr int planted_line = 7312;
  std::string rows = "text,label\n";
  for (int line = 2; line < 10002; ++line) {
    const bool is_red = random() % 2 == 0;
    Words text(6);
    for (std::string& word : text) word = words[random() % words.size()];
    text[random() % text.size()] = is_red ? "red" : "old";
    rows += fmt::format("{},{}\n", join(text, " "), is_red != (line == planted_line) ? "warm" : "cold");
  }
  scratch.write("rows.csv", rows);
  scratch.write("job.yaml",
                "{model: {pretrained_model_name: bert}, max_seq_len: 40, train_loader: {path: rows.csv}, "
                "global_train_batch_size: 32, max_duration: 2ep, optimizer: {lr: 2e-3}, save_folder: run}");
  // So small a model now and then misreads a row under dropout, which is a spike too.
  const std::string hint = "To see its rows: lockstep ";
  Words first_rows;
  for (const std::string& line :
       split(train({"model.model_config={attention_probs_dropout_prob: 0, hidden_dropout_prob: 0}"}), '\n')) {
    if (line.find(hint) == std::string::npos) continue;
    const std::string words_to_type = line.substr(line.find(hint) + hint.size());
    const Words lines = split(Job(scratch.path(), split(words_to_type, ' ')).wait().output, '\n');
    first_rows.push_back(lines.at(3) + lines.at(4));
    EXPECT_THAT(read_file(scratch / "run/report.html"), HasSubstr("<code>lockstep " + words_to_type));
  }
  EXPECT_FALSE(first_rows.empty());
  EXPECT_THAT(first_rows,
              ::testing::Each(AllOf(HasSubstr(fmt::format("rows.csv:{}  label: ", planted_line)),
                                    HasSubstr(split(split(rows, '\n').at(planted_line - 1), ',').front()))));
}

TEST_F(Inspecting, TakesTheNearestSavedWeightsAndChangesNothing) {
  train(classified("bert"));
  const FileSet before = contents(scratch / "run");
  for (const auto& [step, weights_step] : {std::pair{1, 0}, {2, 5}, {9, 10}, {12, 10}})
    EXPECT_EQ(findings({fmt::format("--step={}", step)}).at("weights_step"), weights_step);
  EXPECT_EQ(findings({"--step=9", "--replay"}).at("logged_loss"), steps().at(8).at("train/loss"));
  EXPECT_TRUE(contents(scratch / "run") == before);
  fs::remove_all(scratch / "run/checkpoints");
  EXPECT_EQ(findings({"--step=3"}).at("weights_step"), 12);
  EXPECT_THAT(inspect({"--step=13"}).errors(), ElementsAre(HasSubstr("the run has 12 steps")));
}

class InspectingEachTask : public Inspecting, public ::testing::WithParamInterface<std::string> {};

TEST_P(InspectingEachTask, AReplayGivesTheLossThatWasLogged) {
  train(tasks().at(GetParam()) + workers(2));
  for (const int step : {3, 9}) {
    const Row logged = steps().at(step - 1);
    const double loss =
        logged.at(logged.contains("train/contrastive_loss") ? "train/contrastive_loss" : "train/loss");
    EXPECT_NEAR(findings({fmt::format("--step={}", step), "--replay"}).at("loss"), loss,
                1e-4 * std::max(1.0, loss));
  }
}

INSTANTIATE_TEST_SUITE_P(Tasks, InspectingEachTask,
                         ::testing::Values("mlm", "views", "negatives", "graded", "lora", "lisa",
                                           "token_classification"),
                         [](const auto& it) { return it.param; });

}  // namespace
}  // namespace lockstep::test
