#include "launcher/sweep/sweep_file.hpp"

#include <cmath>
#include <set>

#include <gmock/gmock.h>

#include "common/report/ranking.hpp"
#include "launcher/sweep/meter.hpp"
#include "launcher/sweep/plan.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {
namespace {

namespace sweep = launcher::sweep;

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Texts = std::vector<std::string>;

class SweepFile : public ::testing::Test {
 protected:
  sweep::Sweep read(const std::string& yaml) const {
    return sweep::Sweep::read(scratch.write("s.yaml", yaml));
  }

  sweep::Plan plan(const std::string& yaml, const Texts& fixed = {}) {
    sweep::Sweep file = read(yaml);
    for (const std::string& argument : fixed) file.fix(argument);
    return {file, options, maker.emplace(options.base, ConfigUse::train)};
  }

  Texts settings(const std::string& yaml) {
    const sweep::Plan planned = plan(yaml);
    Texts all(planned.record().planned);
    for (int place = 0; std::string& text : all) text = describe(planned.at(place++).parameters);
    return all;
  }

  sweep::Trial first_trial(const std::string& parameters, const Texts& fixed = {}) {
    const sweep::Plan planned =
        plan("method: grid\nmetric: tokens_per_second\nparameters: " + parameters, fixed);
    return planned.prepare(planned.at(0));
  }

  std::vector<double> draws(const std::string& distribution) const {
    const sweep::Sweep file = read("method: random\nparameters: {x: " + distribution + "}");
    std::vector<double> values(4000);
    for (int number = 1; double& value : values) value = std::stod(file.choose(number++, 3)[0].value.text);
    return values;
  }

  Scratch scratch;
  sweep::Options options{scratch / "out"};
  std::optional<sweep::ConfigMaker> maker;
};

TEST_F(SweepFile, AGridRunsInFileOrderWithTheLastParameterFastest) {
  EXPECT_THAT(
      settings("method: grid\nparameters:\n  tf32: {values: [yes, No, true]}\n  seed: {min: 4, max: 6}\n"),
      ElementsAre("tf32=true seed=4", "tf32=true seed=5", "tf32=true seed=6", "tf32=false seed=4",
                  "tf32=false seed=5", "tf32=false seed=6"));
  EXPECT_THAT(settings("method: grid\nparameters: {optimizer: {parameters: {lr: "
                       "{distribution: q_uniform, min: 0.1, max: 0.3, q: 0.1}}}}"),
              ElementsAre("optimizer.lr=0.1", "optimizer.lr=0.2", "optimizer.lr=0.3"));
}

TEST_F(SweepFile, SaysWhatRunCapCutsFromAGridOfAnySize) {
  const sweep::Plan cut = plan(
      "method: grid\nrun_cap: 3\nparameters:\n  max_seq_length: {value: 9}\n"
      "  seed: {min: 1, max: 1000000000000}\n  tf32: {values: [no, yes]}\n");
  EXPECT_EQ(cut.record().planned, 3);
  EXPECT_THAT(cut.record().notes,
              ElementsAre("run_cap cuts the last 1999999999997 of the grid's 2000000000000 "
                          "settings, from seed=2 tf32=true on"));
}

TEST_F(SweepFile, DrawsFollowEachDistribution) {
  struct Case {
    const char* yaml;
    double x;
    double share;  ///< of the draws that are at most x, by the distribution's formula
    double low = -HUGE_VAL;
    double high = HUGE_VAL;
    double q = 0;
  };
  const double phi = 0.841345;  // of a normal distribution, up to one deviation above its mean
  for (const auto& [yaml, x, share, low, high, q] :
       std::vector<Case>{{"{values: [1, 2, 3, 4]}", 1, 0.25, 1, 4, 1},
                         {"{values: [1, 2, 3], probabilities: [0.7, 0.3, 0]}", 1, 0.7, 1, 2, 1},
                         {"{min: -1, max: 3}", 2, 0.8, -1, 3, 1},
                         {"{min: 0, max: 2.0}", 0.3, 0.15, 0, 2},
                         {"{min: 0.99999990, max: 0.99999999}", 0.99999993, 1.0 / 3, 0.9999999, 0.99999999},
                         {"{distribution: q_uniform, min: 0, max: 40, q: 8}", 8, 0.3, 0, 40, 8},
                         {"{distribution: log_uniform_values, min: 1e-5, max: 1e-1}", 1e-4, 0.25, 1e-5, 0.1},
                         {"{distribution: log_uniform, min: -3, max: 1}", 1, 0.75, 0.0497, 2.72},
                         {"{distribution: inv_log_uniform, min: -3, max: 1}", 1, 0.25, 0.367, 20.09},
                         {"{distribution: inv_log_uniform_values, min: 1, max: 1000}", 10, 1.0 / 3, 1, 1000},
                         {"{distribution: q_log_uniform_values, min: 4, max: 100, q: 8}", 16, 0.5, 0, 104, 8},
                         {"{distribution: q_log_uniform, min: 0, max: 2}", 1, std::log(1.5) / 2, 1, 7, 1},
                         {"{distribution: normal}", 1, phi},
                         {"{distribution: q_normal, mu: 10, sigma: 5, q: 2}", 14, phi, -99, 99, 2},
                         {"{distribution: log_normal, mu: -1, sigma: 3}", std::exp(2), phi, 0},
                         {"{distribution: q_log_normal, q: 2}", 0, 0.5, 0, 999, 2},
                         {"{distribution: beta, a: 3}", 0.5, 0.125, 0, 1},
                         {"{distribution: q_beta, b: 2, q: 0.5}", 0, 1 - 0.75 * 0.75, 0, 1, 0.5}}) {
    const std::vector<double> values = draws(yaml);
    const auto below = std::ranges::count_if(values, [&](double value) { return value <= x; });
    EXPECT_NEAR(static_cast<double>(below) / 4000, share, 0.03) << yaml;  // about four deviations
    EXPECT_GE(std::ranges::min(values), low) << yaml;
    EXPECT_LE(std::ranges::max(values), high) << yaml;
    EXPECT_TRUE(q == 0 || std::ranges::all_of(values, [&](double value) { return std::fmod(value, q) == 0; }))
        << yaml;
  }
}

TEST_F(SweepFile, ADrawDependsOnlyOnTheSeedTheTrialAndTheName) {
  const std::string range = "{min: 0, max: 1000000000}";
  const sweep::Sweep one = read("method: random\nparameters: {x: " + range + "}");
  const sweep::Sweep two = read("method: random\nparameters: {y: " + range + ", x: " + range + "}");
  EXPECT_EQ(one.choose(5, 1)[0].value.text, two.choose(5, 1)[1].value.text);
  EXPECT_EQ(std::set({one.choose(5, 1)[0].value.text, one.choose(6, 1)[0].value.text,
                      one.choose(5, 2)[0].value.text, two.choose(5, 1)[0].value.text})
                .size(),
            4U);
}

TEST_F(SweepFile, ReadsAFileAsPeopleSaveIt) {
  const Texts expected{"optimizer.lr=1e-05 seed=1000", "optimizer.lr=1e-05 seed=1001"};
  for (
      const char* yaml :
      {"\xEF\xBB\xBFmethod: Grid\r\nparameters:\r\n  optimizer.lr:\r\n    value: 1e-5\r\n  seed:\r\n    "
       "values:\r\n"
       "    - 1_000\r\n    - 1001 # the other\r\n",
       R"({"method": "grid", "parameters": {"optimizer.lr": {"value": 0.00001}, "seed": {"min": 1000, "max": 1001}}})",
       "---\nprogram: &x train.py\ncommand: [&r {min: 5, max: 1001}]\nmethod: grid\nparameters:\n"
       "  optimizer.lr: {distribution: constant, value: 1.0E-5}\n  seed: {<<: *r, min: 1000}\n"})
    EXPECT_EQ(settings(yaml), expected) << yaml;
}

TEST_F(SweepFile, NamesTheLineAndTheCauseOfAMistake) {
  const std::string grid = "method: grid\nparameters:\n  ";
  const std::string random = "method: random\nparameters:\n  ";
  for (const auto& [yaml, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "s.yaml:1: a sweep file must be a section"},
           {"seed: 3", "a config to train goes after --config"},
           {"method: bayes", "s.yaml:1: 'method' must be one of grid, random, not 'bayes'"},
           {"method: grid\nparamters: {}",
            "s.yaml:2: unknown key 'paramters' in a sweep file (did you mean 'parameters'?)"},
           {"method: grid\nparameters: {}", "s.yaml:2: there are no parameters"},
           {"run_cap: 0\n" + grid + "seed: {value: 1}",
            "s.yaml:1: 'run_cap' must be a whole number of at least 1"},
           {grid + "seed: [1, 2]", "s.yaml:3: write 'seed: {values: [1, 2]}'"},
           {grid + "seed:\n    values: 1, 2", "s.yaml:4: the parameter 'seed' needs a list of values"},
           {grid + "seed: {values: [1], max: 3}", "unknown key 'max' in the parameter 'seed'"},
           {grid + "seed: {min: 3, max: 1}", "has a max below its min"},
           {grid + "seed: {min: 3}", "needs both min and max"},
           {grid + "seed: {min: 1, max: 200000}", "this makes 200000 trials, and the limit is 100000"},
           {grid + "seed: {values: [1, x]}",
            "s.yaml:3: 'seed' must be a whole number of at least 0, not 'x'"},
           {grid + "optimizer.lr: {min: 1e-5, max: 1e-3}", "s.yaml:3: a grid takes 'optimizer.lr' as values"},
           {grid + "learning_rate: {value: 1}",
            "s.yaml:3: unknown key 'learning_rate' (did you mean 'optimizer.lr'?)"},
           {grid + "varied_length: {value: yes}", "(did you mean 'varied_lengths'?)"},
           {grid + "mixed_precision: {values: [fp16, fp8]}", "s.yaml:3: 'mixed_precision' must be one of"},
           {grid + "max_seq_len: {value: 8}\n  max_seq_length: {value: 9}",
            "s.yaml:4: 'max_seq_length' sets the same as"},
           {grid + "save_folder: {value: x}", "--output chooses where they go"},
           {grid + "model_name_or_path: {value: caf\xE9}", "s.yaml:3: this value is not UTF-8"},
           {grid + "scheduler.name: {value: exponential}", "'scheduler.alpha_f' must be set above 0"},
           {grid + "varied_lengths: {value: yes}\n  train_loader.path: {value: a.csv}",
            "is for synthetic rows"},
           {"metric: {name: eval/loss}\n" + grid + "seed: {value: 1}",
            "s.yaml:1: the metric 'eval/loss' needs a config"},
           {random + "seed: {min: 1, max: 9}", "add run_cap, or --count"},
           {random + "seed: {min: 1, max: 9.0}", "'seed' must be a whole number"},
           {random + "seed: {values: [1, 2], probabilities: [0.5, 0.6]}", "must add up to 1"},
           {random + "seed: {distribution: q_log_uniform, min: 8, max: 1024}", "write q_log_uniform_values"},
           {random + "seed: {distribution: log_uniform_values, min: 0, max: 1}", "needs a min above 0"},
           {random + "seed: {distribution: q_normal, sigma: 0}", "needs a number above 0 for sigma"}})
    EXPECT_THAT(input_error([&] { plan(yaml); }), HasSubstr(message)) << yaml;
}

TEST_F(SweepFile, WarnsOfWhatIsValidButHardlyMeant) {
  options.base = source_path("configs/demo.yaml");
  EXPECT_THAT(
      plan("method: random\nrun_cap: 1\nearly_terminate: {type: hyperband}\nmetric: eval/accuracy\n"
           "parameters: {optimizer.lr: {distribution: log_uniform, min: 1e-5, max: 1e-3}}")
          .notices(),
      ElementsAre(HasSubstr("s.yaml:3: 'early_terminate' has no effect"),
                  HasSubstr("write log_uniform_values"),
                  HasSubstr("s.yaml:4: without 'goal: maximize', the lowest eval/accuracy is the best")));
  EXPECT_THAT(first_trial("{optimizer.momentum: {value: 0.9}}").result.message,
              HasSubstr("s.yaml:3: 'optimizer.momentum' has no effect without optimizer.name: sgd"));
}

TEST_F(SweepFile, KnobsHaveTheirDefaultsAndBecomeKeys) {
  const Config plain = *first_trial("{padding: {value: max_length}}").config;
  EXPECT_EQ(plain.model.pretrained_model_name, "roberta-base");
  EXPECT_EQ(plain.max_seq_len, 256);
  EXPECT_EQ(plain.device_train_microbatch_size, 8);
  EXPECT_THAT(plain.train_loader.source.paths, ElementsAre("synthetic"));
  EXPECT_EQ(plain.train_loader.source.subset, "");
  EXPECT_TRUE(plain.fused_kernels);

  Config all = *first_trial(R"({model_name_or_path: {value: "a: #b"}, max_seq_length: {value: 40},
    per_device_train_batch_size: {value: 5}, varied_lengths: {value: yes}, mixed_precision: {value: bf16},
    tf32: {value: yes}, gradient_checkpointing: {value: yes}, optim: {value: sgd}, torch_compile: {value: no},
    resize_embeddings: {value: 64}, dataloader_num_workers: {value: 2}})",
                            {"max_seq_len=30"})
                    .config;
  settle_batch_size(all, 3, std::nullopt);
  EXPECT_EQ(all.model.pretrained_model_name, "a: #b");
  EXPECT_EQ(all.max_seq_len, 30);
  EXPECT_EQ(all.global_train_batch_size, 15);
  EXPECT_EQ(all.train_loader.source.subset, "varied");
  EXPECT_EQ(all.precision, Precision::amp_bf16);
  EXPECT_TRUE(all.model.gradient_checkpointing);
  EXPECT_EQ(all.optimizer.name, OptimizerName::sgd);
  EXPECT_FALSE(all.fused_kernels);
  EXPECT_EQ(all.model.resize_embeddings, 64);
}

TEST_F(SweepFile, NeverSwapsWhatThisMachineLacksForSomethingElse) {
  for (const char* parameters :
       {"{optim: {value: adafactor}}", "{tf32: {value: yes}, mixed_precision: {value: no}}"}) {
    const auto [result, config, asks_for_tf32] = first_trial(parameters);
    EXPECT_EQ(result.status, TrialStatus::unsupported) << parameters;
    EXPECT_FALSE(config);
  }
  EXPECT_EQ(first_trial("{optim: {value: adamw_bnb_8bit}}").config->optimizer.name,
            OptimizerName::adamw_8bit);
  options.launch.has_gpu = true;
  EXPECT_EQ(first_trial("{tf32: {value: yes}}").config->precision, Precision::tf32);
  EXPECT_EQ(first_trial("{seed: {value: 1}}").config->precision, Precision::fp32);
}

TEST_F(SweepFile, ValuesReachTheConfigAsTheyWereWritten) {
  options.base =
      scratch.write("base.yaml",
                    "model: {pretrained_model_name: m, resize_embeddings: 64}\ntrain_loader: {path: t.csv}\n"
                    "load_path: from/{run_name}\nglobal_train_batch_size: 64\n");
  const Config config = *first_trial(R"({model.labels: {value: [yes, "no", 007, "a, b"]},
    model.model_config.name: {value: "12"}, model.model_config.size: {value: 12},
    optimizer: {value: {name: sgd, lr: 1e-3}}, per_device_train_batch_size: {value: 4}})")
                             .config;
  EXPECT_THAT(config.model.labels, ElementsAre("yes", "no", "007", "a, b"));
  EXPECT_EQ(config.model.model_config.at("name"), "\"12\"");
  EXPECT_EQ(config.model.model_config.at("size"), "12");
  EXPECT_EQ(config.optimizer.lr, 1e-3);
  EXPECT_EQ(config.global_train_batch_size, std::nullopt);
  EXPECT_THAT(config.train_loader.source.paths, ElementsAre("t.csv"));
  EXPECT_EQ(config.load_path, "from/base");
}

TEST_F(SweepFile, ASwitchThatIsOffStaysOffWhenAKeyInsideItIsSet) {
  const Texts inner{"callbacks.speed_monitor.window_size=5"};
  EXPECT_FALSE(first_trial("{callbacks.speed_monitor: {value: no}}", inner).config->callbacks.speed_monitor);
  EXPECT_TRUE(first_trial("{callbacks.speed_monitor: {value: yes}}", inner).config->callbacks.speed_monitor);
}

TEST_F(SweepFile, TheGlobalBatchGrowsWithTheMicroBatchUnderEitherName) {
  Config config = *first_trial("{device_train_microbatch_size: {value: 64}}").config;
  settle_batch_size(config, 2, std::nullopt);
  EXPECT_EQ(config.global_train_batch_size, 128);
}

TEST_F(SweepFile, AKnobChangesNoMoreOfTheBaseThanItSays) {
  options.base =
      scratch.write("base.yaml",
                    "model: {pretrained_model_name: m, resize_embeddings: 64}\ntrain_loader: {path: t.csv}\n"
                    "precision: amp_bf16\n");
  EXPECT_EQ(first_trial("{tf32: {value: no}}").config->precision, Precision::amp_bf16);
  EXPECT_EQ(first_trial("{tf32: {value: no}, mixed_precision: {value: no}}").config->precision,
            Precision::fp32);
  EXPECT_EQ(first_trial("{resize_embeddings: {value: 0}}").config->model.resize_embeddings, 0);
}

TEST_F(SweepFile, EqualDrawsAndTheirRepeatsAllHaveOtherSeeds) {
  options.base = source_path("configs/demo.yaml");
  options.repeats = 2;
  const sweep::Plan planned =
      plan("{method: random, run_cap: 2, metric: eval/loss, parameters: {seed: {values: [5]}}}");
  std::vector<std::int64_t> seeds(4);
  for (int place = 0; std::int64_t& seed : seeds) seed = planned.prepare(planned.at(place++)).config->seed;
  EXPECT_THAT(seeds, ElementsAre(5, 1'000'005, 1005, 1'001'005));
}

TEST_F(SweepFile, TheCommandLineChoosesTheTrackersEntityOverTheFile) {
  const sweep::Plan planned = plan("{method: grid, entity: a, project: p, parameters: {seed: {value: 1}}}",
                                   {"loggers.wandb.entity=b"});
  const WandbConfig wandb = planned.prepare(planned.at(0)).config->loggers.wandb;
  EXPECT_EQ(wandb.entity, "b");
  EXPECT_EQ(wandb.project, "p");
}

TEST_F(SweepFile, SaysWhatHasNoEffect) {
  const sweep::Plan planned = plan(
      "{method: grid, metric: {name: samples_per_second, impute: worst}, "
      "parameters: {save_interval: {values: [never, 10ba]}}}");
  EXPECT_THAT(planned.notices(), ElementsAre(HasSubstr("'impute' has no effect")));
  EXPECT_THAT(planned.record().notes, ElementsAre(HasSubstr("save_interval has no effect")));
}

TEST_F(SweepFile, TheExamplesAreValid) {
  const std::vector<fs::path> folder{source_path("examples/sweeps")};
  const std::vector<sweep::Sweep> examples = sweep::read_sweeps(folder, {});
  ASSERT_EQ(examples.size(), 3U);
  for (const sweep::Sweep& example : examples) {
    options.base = example.id == "demo" ? source_path("configs/demo.yaml") : fs::path();
    const sweep::Plan planned(example, options, maker.emplace(options.base, ConfigUse::train));
    EXPECT_TRUE(planned.prepare(planned.at(0)).config) << example.id;
    EXPECT_THAT(planned.notices(), ElementsAre());
  }
}

TEST(SweepMeter, SkipsBothWarmUpsAndThenCountsWholeSteps) {
  const Scratch scratch;
  const auto measure = [&](const sweep::Window& window) {
    File file = File::create(scratch / "metrics.jsonl");
    sweep::Meter meter(file.path(), "", window);
    // Step n takes n seconds, and each row arrives in two parts.
    for (int step = 1; step <= 9; ++step) {
      file.write(R"({"train/samples": 10, "train/tokens": 30, "time/step_seconds": )" + std::to_string(step));
      meter.read();
      file.write(", \"memory/peak_resident_mem\": " + std::to_string(step) + "}\n");
    }
    meter.read();
    TrialResult result;
    meter.fill(result);
    return std::tuple(meter.is_full(), result.steps, result.samples_per_second, result.tokens_per_second,
                      result.peak_memory);
  };
  EXPECT_EQ(measure({3, 1, 9}), std::tuple(true, 2, 20.0 / 9, 60.0 / 9, 5e9));
  EXPECT_EQ(measure({1, 7, 11.5}), std::tuple(true, 3, 30.0 / 18, 90.0 / 18, 7e9));
  EXPECT_EQ(measure({0, 0, 0}), std::tuple(true, 1, 10.0, 30.0, 1e9));
  EXPECT_FALSE(std::get<0>(measure({8, 0, 10})));
}

TEST(SweepRanking, GoesByTheMedianAndPutsWhatFailedLast) {
  const SweepRecord record{.id = "s", .metric = "score", .maximize = true, .planned = 12};
  std::vector<TrialResult> trials;
  const double none = TrialResult::missing;
  for (int number = 1;
       const auto& values : std::vector<std::vector<double>>{{none}, {99, none}, {1, 2, 90}, {4, 3}}) {
    for (const double value : values) {
      trials.push_back({"s",
                        number,
                        1,
                        {{"x", std::to_string(number)}, {"same", "0"}},
                        std::isnan(value) ? TrialStatus::out_of_memory : TrialStatus::ok,
                        value,
                        5,
                        50,
                        2e9});
    }
    ++number;
  }
  const report::Ranking ranking(record, trials);
  EXPECT_THAT(ranking.table(),
              ElementsAre(Texts{"rank", "trial", "x", "score", "spread", "samples/s", "tokens/s",
                                "peak memory", "status"},
                          Texts{"1", "4", "4", "3.5", "3 to 4", "5", "50", "2.0 GB", "2 ok"},
                          Texts{"2", "3", "3", "2", "1 to 90", "5", "50", "2.0 GB", "3 ok"},
                          Texts{"3", "2", "2", "99", "–", "5", "50", "2.0 GB", "1 ok, 1 out of memory"},
                          Texts{"–", "1", "1", "–", "–", "–", "–", "–", "out of memory"}));
  EXPECT_EQ(ranking.tally(), "8 of 12 trials: 6 ok, 2 out of memory");
}

}  // namespace
}  // namespace lockstep::test
