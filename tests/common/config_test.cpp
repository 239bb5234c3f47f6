#include "common/errors.hpp"
#include "common/text.hpp"
#include "tests/common/configs.hpp"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

using test::Configs;

TEST_F(Configs, DefaultsAreTheDocumentedOnes) {
  const Config c = load("").config;
  EXPECT_EQ(c.run_name, "my-run");
  EXPECT_EQ(c.save_folder, "runs/my-run");
  EXPECT_EQ(c.seed, 17);
  EXPECT_EQ(c.optimizer.lr, 2e-5);
  EXPECT_THAT(c.optimizer.betas, ElementsAre(0.9, 0.999));
  EXPECT_EQ(c.max_duration, (Time{3, TimeUnit::epochs}));
  EXPECT_FALSE(c.clipping.enabled);
  EXPECT_FALSE(c.device_train_microbatch_size);
}

TEST_F(Configs, ArgumentsOverrideTheFileAndEmptyValuesMeanTheDefault) {
  const Config c = load("seed: 1\noptimizer: {lr: 0.5, eps: 0.25}\nmax_seq_len:\neval_loader: {path: d}",
                        {"seed=2", "optimizer.lr=", "eval_loader="})
                       .config;
  EXPECT_EQ(c.seed, 2);
  EXPECT_EQ(c.optimizer.lr, 2e-5);
  EXPECT_EQ(c.optimizer.eps, 0.25);
  EXPECT_FALSE(c.max_seq_len);
  EXPECT_TRUE(c.eval_loaders.empty());
}

TEST_F(Configs, ValuesAreReadByTheTypeOfTheirKey) {
  const Config c = load(
                       "optimizer: {lr: 1e-5}\nseed: 100_000\nsave_overwrite: yes\nautoresume: False\n"
                       "train_loader: {label_column: 007, text_columns: no}\neval_interval: never")
                       .config;
  EXPECT_EQ(c.optimizer.lr, 1e-5);
  EXPECT_EQ(c.seed, 100000);
  EXPECT_TRUE(c.save_overwrite);
  EXPECT_FALSE(c.autoresume);
  EXPECT_EQ(c.train_loader.read.label_column, "007");
  EXPECT_THAT(c.train_loader.read.text_columns, ElementsAre("no"));
  EXPECT_FALSE(c.eval_interval);
}

TEST_F(Configs, APathArgumentIsTakenAsTyped) {
  for (const std::string path :
       {"a #1.tsv", "[v2] a: b.tsv", "*", "a=b", "{run_name", "a,b.tsv", "[v2]/[x]", "[a]b"}) {
    EXPECT_THAT(load("", {"eval_loader.path=" + path}).config.eval_loaders.at(0).source.paths,
                ElementsAre(path));
  }
}

TEST_F(Configs, InterpolationFollowsTheMerge) {
  const Config c = load(
                       "save_folder: out/${run_name}-${seed}/{run_name}\ntokenizer_name: ${model.revision}\n"
                       "eval_loader:\n  path: d\n  text_columns: ${train_loader.text_columns}",
                       {"seed=5", "train_loader.text_columns=[a, b]"})
                       .config;
  EXPECT_EQ(c.save_folder, "out/my-run-5/my-run");
  EXPECT_EQ(c.tokenizer_name, "main");
  EXPECT_THAT(c.eval_loaders.at(0).read.text_columns, ElementsAre("a", "b"));
}

TEST_F(Configs, AnchorsAndMergeKeysLeaveTheirSourceAlone) {
  const Config c = load(
                       "train_loader: &a {label_column: &y y, text_columns: [s]}\n"
                       "eval_loader: {path: d, text_columns: [t], <<: *a}\nrun_name: *y",
                       {"run_name=other"})
                       .config;
  EXPECT_EQ(c.train_loader.read.label_column, "y");
  EXPECT_EQ(c.eval_loaders.at(0).read.label_column, "y");
  EXPECT_THAT(c.eval_loaders.at(0).read.text_columns, ElementsAre("t"));
}

TEST_F(Configs, OfSeveralMergedSectionsTheFirstWins) {
  const Config c =
      load("optimizer: {<<: [{lr: 1}, {lr: 2, eps: 3, weight_decay: 4}], weight_decay: 5}").config;
  EXPECT_EQ(c.optimizer.lr, 1);
  EXPECT_EQ(c.optimizer.eps, 3);
  EXPECT_EQ(c.optimizer.weight_decay, 5);
}

TEST_F(Configs, ABareSectionSwitchesClippingOn) {
  EXPECT_TRUE(load("algorithms:\n  gradient_clipping:\n").config.clipping.enabled);
  EXPECT_TRUE(load("", {"algorithms.gradient_clipping.clipping_threshold=2"}).config.clipping.enabled);
  for (const char* off : {"algorithms={}", "algorithms.gradient_clipping=false"}) {
    EXPECT_FALSE(
        load("algorithms: {gradient_clipping: {clipping_threshold: 2}}", {off}).config.clipping.enabled);
  }
}

TEST_F(Configs, FilesFromWindowsReadLikeCleanOnes) {
  const std::string clean = to_yaml(load("seed: 3\noptimizer:\n  lr: 0.5\n").config);
  const std::string windows = "seed: 3\r\noptimizer:\r\n  lr: 0.5\r\n";
  EXPECT_EQ(to_yaml(load("\xEF\xBB\xBF" + windows).config), clean);
  EXPECT_EQ(to_yaml(load("seed: 3\roptimizer:\r  lr: 0.5\r").config), clean);
  std::string utf16 = "\xFF\xFE";
  for (const char letter : windows) utf16 += {letter, '\0'};
  EXPECT_EQ(to_yaml(load(utf16).config), clean);
}

TEST_F(Configs, MistakesNameTheirPlaceAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"seed: 1\noptimizer:\n  learning_rate: 1",
       "my-run.yaml:3: unknown key 'optimizer.learning_rate' (did you mean 'optimizer.lr'?)"},
      {"optimiser: {lr: 1}", "unknown key 'optimiser' (did you mean 'optimizer'?)"},
      {"lr: 1", "(did you mean 'optimizer.lr'?)"},
      {"\noptimizer: {lr: 1e-5x}",
       "my-run.yaml:2: 'optimizer.lr' must be a number of at least 0, not '1e-5x'"},
      {"optimizer: {lr: .nan}", "must be a number"},
      {"optimizer: adamw", "'optimizer' must be a section"},
      {"optimizer: {betas: [0.9]}", "takes two numbers below 1"},
      {"global_train_batch_size: 2.5", "must be auto or a whole number"},
      {"global_train_batch_size: 0", "from 1 to"},
      {"max_duration: 3", "must be a time such as 3ep"},
      {"max_duration: 1h", "must be a positive amount of ep, ba, sp or tok"},
      {"save_interval: 0ba", "must be above zero"},
      {"seed: 1\nseed: 2", "my-run.yaml:2: 'seed' is given twice"},
      {"seed: 1\n---\nseed: 2", "a second YAML document"},
      {"optimizer:\n\tlr: 1", "indent with spaces"},
      {"optimizer:\n  \tlr: 1\n  eps: 1", "indent with spaces"},
      {",a,b\n0,1,2\n", "my-run.yaml:1: this is not valid YAML"},
      {R"(save_folder: "C:\data")", "only in 'single quotes'"},
      {"model: {model_config: {a: {b: 1, b: 2}}}", "'model.model_config.a.b' is given twice"},
      {"device: \u201ccpu\u201d", "curly quotes"},
      {"\u201cseed\u201d: 1", "curly quotes"},
      {"seed: 1\u00a0", "no-break or zero-width space"},
      {"seed: [1", "not valid YAML"},
      {"seed: 1\nmax_seq_len:\u00a08", "my-run.yaml:2: this line has a no-break space"},
      {"```yaml\nseed: 1\n```", "my-run.yaml:1: remove this Markdown code fence"},
      {"model: {model_config: {id2label: {0: a}}}", "cannot set id2label; use model.labels"},
      {"just words", "'key: value' lines"},
      {"run_name: ${sed}", "did you mean 'seed'"},
      {"run_name: ${run_name}", "refers to itself"},
      {"model: {labels: &a [*a]}", "refers to itself"},
      {"loggers: {wandb: {projet: a}}", "did you mean 'loggers.wandb.project'"},
      {"scheduler: {name: exponential}", "'scheduler.alpha_f' must be set"},
      {"user: {width: 3}", "add --worker"},
      {"loss: {class_weights: [1, 0]}", "numbers above 0"},
      {"gradient_accumulation_steps: 2", "needs a number for device_train_microbatch_size"},
      {"save_dtype: int8", "must be one of fp32, bf16, fp16"},
      {"max_memory: 12", "must be a size such as"}};
  for (const auto& [yaml, message] : cases) EXPECT_THAT(error(yaml), HasSubstr(message)) << yaml;
  EXPECT_THAT(error("", {"seed"}), HasSubstr("argument 'seed': expected key=value"));
  EXPECT_THAT(error("", {"train_loader.path="}), HasSubstr("'train_loader.path' is required"));
}

TEST_F(Configs, AConfigPastALimitIsRefused) {
  const auto ten_times = [](const std::string& text) { return join(std::vector(10, text), ","); };
  std::string aliases = "a0: &a0 x\n";
  for (int i = 1; i < 12; ++i)
    aliases += fmt::format("a{0}: &a{0} [{1}]\n", i, ten_times(fmt::format("*a{}", i - 1)));
  EXPECT_THAT(error(aliases),
              HasSubstr("my-run.yaml:7: with aliases and ${} filled in, the config passes its limit"));

  std::string references;
  for (std::string before = "seed";
       const char* key : {"run_name", "tokenizer_name", "save_folder", "token_cache", "model.revision",
                          "time_limit", "max_memory"}) {
    references += fmt::format("{}: {}\n", key, ten_times("${" + std::exchange(before, key) + "}"));
  }
  EXPECT_THAT(error(references), HasSubstr("passes its limit of 250000 values or 8 MB"));
  EXPECT_THAT(error("seed: " + std::string(5000, '[') + std::string(5000, ']')),
              HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(error(std::string(8'000'001, '#')), HasSubstr("larger than 8 MB"));
  EXPECT_THAT(error("eval_loader: [" + ten_times(ten_times("{},{}")) + "]"), HasSubstr("more than 100 sets"));
}

TEST_F(Configs, TextInCurlyQuotesGetsANotice) {
  EXPECT_THAT(load("run_name: \u201ca\u201d\ntokenizer_name: \"\u201cb\u201d\"").notices,
              ElementsAre(HasSubstr("my-run.yaml:1: check the value of 'run_name' (its curly quotes")));
}

TEST_F(Configs, OnlyAValueThatIsNotUtf8GetsANotice) {
  EXPECT_THAT(load("# caf\xE9\nrun_name: caf\u00e9\nmodel: {labels: [th\xE9, b]}").notices,
              ElementsAre(HasSubstr("my-run.yaml:3: check the value of 'model.labels' (it is not UTF-8")));
}

TEST_F(Configs, AKeyWithoutEffectGetsANotice) {
  EXPECT_THAT(load("optimizer: {momentum: 0.9, shard: false}\ncallbacks: {}").notices,
              ElementsAre(HasSubstr("'optimizer.momentum' has no effect without optimizer.name: sgd")));
}

TEST_F(Configs, TheResolvedConfigReadsBackUnchanged) {
  const Config first = load(R"(run_name: "a: \"b\" # \\${c}\té"
model: {labels: ["no", "null", "-", "a, b", 007], model_config: {a: 1, b: 1e-12, c: "1", d: ~, e: gelu, f: 1.0}}
algorithms: {gradient_clipping: }
save_interval: 1h20m)",
                            {"model.model_config.g=false", "optimizer.lr=0.1234567890123456"})
                           .config;
  EXPECT_EQ(first.run_name, "a: \"b\" # ${c}\té");
  EXPECT_EQ(first.model.model_config.at("b"), "1e-12");
  EXPECT_EQ(first.model.model_config.at("f"), "1.0");
  EXPECT_EQ(first.model.model_config.at("c"), "\"1\"");
  EXPECT_EQ(first.model.model_config.at("g"), "false");
  const auto [second, notices] = load_config(scratch.write("resolved.yaml", to_yaml(first)), {});
  EXPECT_EQ(to_yaml(second), to_yaml(first));
  EXPECT_EQ(second.model.labels, first.model.labels);
  EXPECT_EQ(second.model.model_config, first.model.model_config);
  EXPECT_TRUE(second.clipping.enabled);
  EXPECT_TRUE(notices.empty());
}

TEST_F(Configs, TheResolvedConfigOfEachTaskHasEachSectionOnce) {
  for (const char* task : {"mlm", "contrastive", "causal_lm", "reweight\nval_loader: {path: a.txt}"}) {
    const Config first =
        load(std::string("algorithms: {alibi: , gradient_clipping: , gated_linear_units: }\ntask: ") + task,
             {"model.lisa.layers=3"})
            .config;
    const auto [second, notices] = load_config(scratch.write("resolved.yaml", to_yaml(first)), {});
    EXPECT_EQ(result_keys(second), result_keys(first)) << task;
    EXPECT_TRUE(notices.empty()) << task;
  }
}

TEST_F(Configs, TheSecondModelsRateFollowsTheFirsts) {
  const std::string reweight = "task: reweight\nval_loader: {path: a.txt}\noptimizer: {lr: 0.25}";
  EXPECT_EQ(load(reweight).config.reweight.lr_u, 0.25);
  EXPECT_EQ(load(reweight, {"reweight.lr_u=0"}).config.reweight.lr_u, 0);
}

TEST_F(Configs, TheLayoutIsNoPartOfTheResult) {
  const ResultKeys keys = result_keys(load("").config);
  EXPECT_EQ(result_keys(load("device_train_microbatch_size: 2\nsave_interval: 1ba").config), keys);
  EXPECT_NE(result_keys(load("global_train_batch_size: 2").config), keys);
}

TEST(Documentation, TheConfigurationPageIsCurrent) {
  EXPECT_EQ(read_file(test::source_path("docs/configuration.md")), configuration_reference())
      << "run `make docs`";
}

TEST(Times, EveryUnitIsRead) {
  EXPECT_EQ(parse_time("0.5ep"), (Time{0.5, TimeUnit::epochs}));
  EXPECT_EQ(parse_time("3e4tok"), (Time{30000, TimeUnit::tokens}));
  EXPECT_EQ(parse_time("3_000sp"), (Time{3000, TimeUnit::samples}));
  EXPECT_EQ(parse_time("0.06dur"), (Time{0.06, TimeUnit::fraction}));
  EXPECT_EQ(parse_time("90sec"), (Time{90, TimeUnit::seconds}));
  EXPECT_EQ(parse_time("1h20m"), (Time{4800, TimeUnit::seconds}));
  for (const char* bad : {"", "3", "ep", "-1ba", "1.5ba", "20m1h", "3 epochs", "infep", "1e99ba", "9e14d"}) {
    EXPECT_FALSE(parse_time(bad)) << bad;
  }
}

}  // namespace
}  // namespace lockstep
