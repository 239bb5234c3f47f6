#include <csignal>

#include <nlohmann/json.hpp>

#include "common/addresses.hpp"
#include "common/sockets.hpp"
#include "common/text.hpp"
#include "tests/launcher/scripts.hpp"

namespace lockstep::test {
namespace {

/// A script stands in for the worker. It trains at `seed` samples a second, and its loss is its seed.
class Sweeps : public Scripts {
 protected:
  Sweeps() {
    scratch.write("base.yaml", "eval_loader: {path: d.tsv}\ntrain_loader: {path: t.tsv}\n");
    worker("");
  }

  /// `twist` runs before the first step.
  void worker(const std::string& twist) const {
    fs::permissions(scratch.write("worker", R"sh(#!/bin/bash
      key() { sed -n "s/^$1: //p" "$config"; }
      config=$1; seed=$(key seed); run=$(key save_folder)
      ((RANK == 0)) && echo $seed >> started
      )sh" + twist + R"sh(
      if ((RANK == 0)); then
        for step in {1..20}; do
          echo '{"step": '$step', "train/samples": '$((seed * WORLD_SIZE))', "train/tokens": 100,' \
            '"time/step_seconds": 1, "memory/peak_resident_mem": 0.5}'
        done > "$run/metrics.jsonl"
        mkdir -p "$run"/{final,checkpoints/step-00000001}
      fi
      [[ $(key eval_interval) == never ]] && { sleep 300 & wait; }
      ((RANK > 0)) || echo '{"step": 20, "eval/loss": '$seed'}' >> "$run/metrics.jsonl")sh"),
                    fs::perms::owner_all);
  }

  Words sweep(const std::string& seeds, const std::string& more = "") const {
    scratch.write("s.yaml", "method: grid\nparameters:\n  seed: {values: [" + seeds + "]}\n" + more);
    return {"sweep", "s.yaml", "--worker", "./worker", "--output", "out"};
  }
  Words metric_sweep(const std::string& seeds, const std::string& metric = "{name: eval/loss}") const {
    return sweep(seeds, "metric: " + metric) + Words{"--config", "base.yaml"};
  }

  std::string succeed(const Words& arguments) const {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return outcome.output;
  }
  void expect_refusal(const Words& arguments, const std::string& message) const {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 2) << outcome.output;
    EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr(message)));
  }

  /// One field of each row of results.jsonl, as JSON.
  Words column(const std::string& name) const {
    Words values;
    for (const std::string& line : split(trim(read("out/results.jsonl")), '\n'))
      values.push_back(nlohmann::json::parse(line).at(name).dump());
    return values;
  }
  std::string read(const std::string& name) const { return read_file(scratch / name); }
  std::string started() const { return join(split(trim(read("started")), '\n'), " "); }
};

TEST_F(Sweeps, TimesEachTrialInAJobOfItsOwnAndRanksThem) {
  Job job(scratch.path(), sweep("2, 7, 3") + two + Words{"--repeat=2"});
  const Outcome outcome = job.wait();
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(job.leftovers(), IsEmpty());
  EXPECT_EQ(started(), "2 7 3 2 7 3");
  EXPECT_THAT(column("samples_per_second"), ElementsAre("4.0", "14.0", "6.0", "4.0", "14.0", "6.0"));
  EXPECT_THAT(outcome.output,
              HasSubstr("s: 6 of 6 trials: 6 ok\n"
                        "rank  trial  seed  samples/s  spread    tokens/s  peak memory  status\n"
                        "1     2      7     14         14 to 14  100       500 MB       2 ok\n"
                        "2     3      3     6          6 to 6    100       500 MB       2 ok\n"));
  EXPECT_THAT(read("out/results.csv"),
              ::testing::StartsWith(
                  "sweep,trial,repeat,status,seed,metric,value,samples_per_second,tokens_per_second,"
                  "peak_memory,steps,seconds,workers,message\n"
                  "s,1,1,ok,2,samples_per_second,4.0,4.0,100.0,500000000,10,10.0,2,\n"));
  EXPECT_THAT(read("out/best.yaml"), AllOf(HasSubstr("\nseed: 7\n"), HasSubstr("max_duration: 3ep")));
}

TEST_F(Sweeps, RecordsATrialThatFailsGoesOnAndRetriesOnlyIfAsked) {
  worker("case $seed in 1) exit 3;; 2) kill -9 $$;; 3) exit 0;; esac");
  const Words command = sweep("1, 2, 3, 4");
  succeed(command);
  EXPECT_THAT(column("status"), ElementsAre("\"failed\"", "\"out_of_memory\"", "\"failed\"", "\"ok\""));
  EXPECT_THAT(column("message")[0], HasSubstr("exited with status 3"));
  worker("");
  succeed(command);
  EXPECT_EQ(started(), "1 2 3 4");
  succeed(command + Words{"--retry-failed"});
  EXPECT_EQ(started(), "1 2 3 4 1 2 3");
  EXPECT_THAT(column("value"), ElementsAre("4.0", "1.0", "2.0", "3.0"));
}

TEST_F(Sweeps, ARetryKeepsTheFailuresThatItDoesNotRunAgain) {
  worker("((seed > 1000)) && exit 3");
  succeed(metric_sweep("1") + Words{"--repeat=2"});
  succeed(metric_sweep("1") + Words{"--retry-failed"});
  EXPECT_THAT(column("status"), ElementsAre("\"ok\"", "\"failed\""));
}

TEST_F(Sweeps, AFailedTrialDoesNotHoldTheSweepToAMistypedMetric) {
  worker("((seed == 1)) && exit 3");
  expect_refusal(metric_sweep("1, 2", "{name: eval/los}"), "did you mean 'eval/loss'?");
  succeed(metric_sweep("1, 2"));
  EXPECT_THAT(column("value"), ElementsAre("null", "2.0"));
}

TEST_F(Sweeps, TheValueIsThatOfTheModelWhichSaveBestKeeps) {
  worker(R"(printf '{"step": 1, "eval/accuracy": %s}\n' 0.2 0.9 0.5 > "$run/metrics.jsonl"; exit)");
  succeed(metric_sweep("1", "{name: eval/accuracy}") + Words{"save_best.metric=eval/accuracy"});
  EXPECT_THAT(column("value"), ElementsAre("0.9"));
}

TEST_F(Sweeps, ResumesAStoppedTrialUnderAnySpellingOfItsFolderAndRerunsAFinishedOneAfresh) {
  worker(R"(echo $seed >> "$run/starts"; [[ -e stuck ]] || { echo 1 > stuck; sleep 300 & wait; })");
  Words command = metric_sweep("1");
  Job job(scratch.path(), command);
  number_in("stuck");
  job.send(SIGTERM);
  EXPECT_EQ(job.wait().status, 75);
  std::ranges::replace(command, std::string("out"), (scratch / "out").string());
  succeed(command);
  EXPECT_EQ(read("out/trials/s/0001/starts"), "1\n1\n");
  scratch.write("out/results.jsonl", "");
  succeed(command);
  EXPECT_EQ(read("out/trials/s/0001/starts"), "1\n");
}

TEST_F(Sweeps, TheBestConfigTakesItsSweepsNameWhenAnotherJoins) {
  succeed(sweep("4"));
  scratch.write("t.yaml", "method: grid\nparameters: {seed: {value: 6}}");
  succeed({"sweep", "t.yaml", "--worker=./worker", "--output=out"});
  EXPECT_FALSE(fs::exists(scratch / "out/best.yaml"));
  EXPECT_THAT(read("out/best-s.yaml"), HasSubstr("\nseed: 4\n"));
  EXPECT_THAT(read("out/best-t.yaml"), HasSubstr("\nseed: 6\n"));
}

TEST_F(Sweeps, FailsIfNoTrialHasAFiniteResult) {
  worker(R"(echo '{"step": 1, "eval/loss": null}' > "$run/metrics.jsonl"; exit)");
  EXPECT_EQ(run(metric_sweep("1")).status, 1);
  EXPECT_THAT(column("message"), ElementsAre(HasSubstr("eval/loss is not a finite number")));
  EXPECT_FALSE(fs::exists(scratch / "out/best.yaml"));
}

TEST_F(Sweeps, ContinuesAfterAnySignalAndLeavesNoProcess) {
  for (const auto& [signal, timed] : {std::pair{SIGKILL, true}, {SIGINT, true}, {SIGTERM, false}}) {
    for (const char* name : {"out", "started", "stuck"}) fs::remove_all(scratch / name);
    worker("if ((seed == 2)) && [[ ! -e stuck ]]; then setsid sleep 300 & echo $! > stuck; wait; fi");
    const Words command = timed ? sweep("1, 2, 3") : metric_sweep("1, 2, 3");
    Job job(scratch.path(), command);
    number_in("stuck");
    expect_refusal(command, "another sweep is running in it");
    job.send(signal);
    EXPECT_EQ(job.wait().status, signal == SIGKILL ? 128 + SIGKILL : 75);
    EXPECT_TRUE(eventually([&] { return job.leftovers().empty(); }, 5)) << join(job.leftovers());
    EXPECT_THAT(column("trial"), ElementsAre("1"));
    succeed(command);
    EXPECT_EQ(started(), "1 2 2 3");
    EXPECT_THAT(column("value"), ElementsAre("1.0", "2.0", "3.0"));
  }
}

TEST_F(Sweeps, RefusesToMixTheResultsOfAChangedSweepButGrows) {
  succeed(sweep("1, 2"));
  const FileSet before = contents(scratch / "out");
  expect_refusal(sweep("1, 5"), "trial 2 had seed=2, and now has seed=5");
  expect_refusal(sweep("1"), "the grid is smaller");
  expect_refusal(sweep("1, 2") + Words{"max_seq_length=9"}, "now has seed=1 max_seq_length=9");
  expect_refusal(sweep("1, 2") + two, "the number of workers has changed");
  expect_refusal(sweep("1, 2") + Words{"--measure-seconds=3"}, "the time measured has changed");
  expect_refusal(sweep("1, 2", "metric: peak_memory"), "the metric has changed");
  expect_refusal(sweep("1, 2", "metric: samples_per_second") + Words{"--config=base.yaml"},
                 "--config has changed");
  EXPECT_EQ(contents(scratch / "out"), before);
  succeed(sweep("1, 2, 3", "description: now longer # and with a comment"));
  EXPECT_EQ(started(), "1 2 3");

  scratch.write("out/results.jsonl", read("out/results.jsonl") + "{\"sweep\": \n");
  expect_refusal(sweep("1, 2, 3"), "results.jsonl:4: this is not a trial");
}

TEST_F(Sweeps, RepeatsWithOtherSeedsAndKeepsOnlyTheBestModel) {
  worker("echo 'seed: oops' > base.yaml");  // an edit must not reach the sweep that is running
  succeed(metric_sweep("3, 1, 2") + Words{"--repeat=2"});
  EXPECT_EQ(started(), "3 1 2 1003 1001 1002");
  Words models;
  for (const auto& entry : fs::recursive_directory_iterator(scratch / "out")) {
    const std::string name = entry.path().filename();
    if (name == "final" || name == "checkpoints") models.push_back(fs::relative(entry, scratch.path()));
  }
  EXPECT_THAT(models, ElementsAre("out/trials/s/0002/final"));
  EXPECT_THAT(read("out/best.yaml"), HasSubstr("\nseed: 1\n"));
}

TEST_F(Sweeps, StopsAtTheTargetAndAtAMetricThatNoTrialReports) {
  expect_refusal(metric_sweep("1, 5, 9", "{name: eval/los}"), "no 'eval/los' (did you mean 'eval/loss'?)");
  succeed(metric_sweep("1, 5, 9", "{name: eval/loss, goal: maximize, target: 4}"));
  EXPECT_THAT(column("value"), ElementsAre("1.0", "5.0"));
}

TEST_F(Sweeps, RunsAFolderAndKeepsUsersTextAsText) {
  scratch.write("all/a.yaml", R"(
    {name: <script>x</script>, method: grid,
     parameters: {model_name_or_path: {values: ['=1+1', '<b>"x", y']}, padding: {values: [no, longest]}}, run_cap: 3})");
  scratch.write("all/b.yml", "{method: random, run_cap: 1, parameters: {seed: {min: 5, max: 5}}}");
  scratch.write("all/notes.txt", "no sweep");
  EXPECT_THAT(succeed({"sweep", "all/", "--worker=./worker"}), HasSubstr("padding has no effect"));
  EXPECT_THAT(read("runs/sweep-all/results.csv"),
              AllOf(HasSubstr("a,1,1,ok,'=1+1,false,,"), HasSubstr(R"(,"<b>""x"", y",)"),
                    HasSubstr("b,1,1,ok,,,5,")));
  EXPECT_THAT(read("runs/sweep-all/best-b.yaml"), HasSubstr("\nseed: 5\n"));
  const std::string page = read("runs/sweep-all/report.html");
  EXPECT_THAT(page,
              AllOf(HasSubstr("<h1>&#60;script&#62;x"), Not(HasSubstr("<b>\"x")), HasSubstr("<h1>b</h1>"),
                    HasSubstr("<b>model_name_or_path</b>"), HasSubstr("<b>padding</b>"),
                    HasSubstr("17 in trial 2: model_name_or_path==1+1 padding=longest")));
  succeed({"report", "runs/sweep-all", "--output", "again.html"});
  EXPECT_EQ(read("again.html"), page);
  succeed({"report", "runs/sweep-all", "runs/sweep-all/trials/b/0001"});
  EXPECT_THAT(read("report.html"), AllOf(HasSubstr("<h1>b</h1>"), HasSubstr("<h2>Training</h2>")));
}

TEST_F(Sweeps, ChecksEverythingBeforeItStartsOrWritesAnything) {
  const Words command = sweep("1, 2");
  scratch.write("bad.yaml", "method: grid\nparameters: {sead: {value: 1}}");
  scratch.write("other/s.yaml", read("s.yaml"));
  expect_refusal(command + Words{"bad.yaml"}, "bad.yaml:2: unknown key 'sead'");
  expect_refusal(command + Words{"other"}, "would both be the sweep 's'");
  expect_refusal(command + Words{"--nproc-per-node=x"}, "--nproc-per-node must be");
  expect_refusal(command + Words{"--nnodes=1:2"}, "needs one number for --nnodes");
  expect_refusal(command + Words{"--config=base.yaml"}, "with --config, a sweep needs a metric");
  expect_refusal(command + Words{"--config=missing.yaml"}, "cannot read missing.yaml");
  EXPECT_THAT(succeed(command + Words{"--dry-run"}), HasSubstr("0001  seed=1\n0002  seed=2\n"));
  EXPECT_FALSE(fs::exists(scratch / "out"));
  scratch.write("out/results.csv", "mine");
  expect_refusal(command, "it has results.csv, which no sweep wrote");
  EXPECT_EQ(read("out/results.csv"), "mine");
  EXPECT_FALSE(fs::exists(scratch / "started"));
}

TEST_F(Sweeps, SpansNodesThatShareItsFolder) {
  worker("((seed == 2 && RANK == 1)) && exit 9; ((seed == 2)) && sleep 300");
  const Words command = sweep("1, 2, 3") + Words{"--nnodes=2", "--master-port",
                                                 std::to_string(listen_on(loopback_address, 0).port)};
  Job second(scratch.path(), command + Words{"--node-rank=1"});
  succeed(command + Words{"--node-rank=0"});
  const Outcome outcome = second.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(column("value"), ElementsAre("2.0", "null", "6.0"));
  EXPECT_THAT(column("message")[1], AllOf(HasSubstr("rank 1"), HasSubstr("status 9")));
  EXPECT_THAT(second.leftovers(), IsEmpty());
}

}  // namespace
}  // namespace lockstep::test
