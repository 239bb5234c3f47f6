#include "common/report/report.hpp"

#include <gmock/gmock.h>
#include <spdlog/fmt/fmt.h>

#include "common/report/run_history.hpp"
#include "common/run_events.hpp"
#include "launcher/commands/report_command.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

std::string step_row(int step, double loss) {
  return fmt::format(
      R"({{"step": {}, "train/loss": {}, "train/samples": 8, "train/tokens": 100, "time/step_seconds": 0.5}})"
      "\n",
      step, loss);
}

struct Report : testing::Test {
  RunFolder run(const std::string& folder, const std::string& metrics,
                const std::string& config = "run_name: demo\n") const {
    scratch.write(folder + "/metrics.jsonl", metrics);
    scratch.write(folder + "/config.yaml", config);
    return RunFolder(scratch / folder);
  }

  std::string page(const std::vector<RunFolder>& runs) const {
    write_report(runs, scratch / "page.html");
    return read_file(scratch / "page.html");
  }

  static std::string refusal(const std::vector<std::string>& words) {
    return test::input_error([&] { launcher::report_runs(words); });
  }

  test::Scratch scratch;
};

TEST_F(Report, ReadsTheFirstFormatAndNeedsNoNetwork) {
  const std::string html =
      page({RunFolder(test::source_path("tests/fixtures/formats/1/runs/classification"))});
  EXPECT_THAT(
      html, AllOf(HasSubstr("<h1>classification</h1>"), HasSubstr(R"(data-points="1,1.6675 2,1.2953 )"),
                  HasSubstr("Learning rate"), HasSubstr("Gradient norm"), HasSubstr("<th>eval/accuracy</th>"),
                  HasSubstr("t_warmup: 3ba")));
  for (const char* link : {"http:", "https:", "src=", "href=", "url(", "@import"})
    EXPECT_THAT(html, Not(HasSubstr(link)));
}

TEST_F(Report, SumsUpARunOfOneStepOrNone) {
  EXPECT_THAT(
      page({run("one", step_row(1, 0.25))}),
      AllOf(HasSubstr("<td>not finished</td><td>1</td><td>0.25</td><td>0.50 s</td><td>16</td><td>200</td>"),
            HasSubstr(R"(data-points="1,200")"), HasSubstr(R"(class="dots")")));
  EXPECT_THAT(page({run("none", "")}), AllOf(HasSubstr("<td>0</td><td>–</td>"), Not(HasSubstr("<svg"))));
}

TEST_F(Report, PassesOverATornLastLineAndCountsOtherDamage) {
  const std::string torn = step_row(3, 0.125).substr(0, 30);
  EXPECT_THAT(page({run("killed", step_row(1, 2) + step_row(2, 1) + torn)}),
              AllOf(HasSubstr(R"(data-points="1,2 2,1")"), Not(HasSubstr("damaged"))));
  EXPECT_THAT(page({run("damaged", step_row(1, 2) + torn + "\n[1]\n{}\n\n" + step_row(4, 1))}),
              AllOf(HasSubstr(R"(data-points="1,2 4,1")"), HasSubstr("3 damaged lines left out")));
}

TEST_F(Report, CallsARunFinishedOnlyAtItsFinalModelsStep) {
  scratch.write("run/final/lockstep.json", R"({"progress": {"step": 1}})");
  EXPECT_THAT(page({run("run", step_row(1, 2))}), HasSubstr("<td>finished</td>"));
  EXPECT_THAT(page({run("run", step_row(1, 2) + step_row(2, 1))}), HasSubstr("<td>not finished</td>"));
}

TEST_F(Report, ShowsANullAsMissing) {
  const std::string html =
      page({run("run", "{\"step\": 1, \"eval/pearson\": 0.5}\n{\"step\": 2, \"eval/pearson\": null}\n")});
  EXPECT_THAT(html, AllOf(HasSubstr(R"(data-points="1,0.5")"), HasSubstr("<th>eval/pearson</th><td>–</td>")));
}

TEST_F(Report, HeadlinesTheMainMetricOfTheFinalModel) {
  const std::string metrics =
      R"({"step": 0, "eval/a/loss": 4, "eval/a/accuracy": 0.1, "eval/a/f1_macro": 0.2, "eval/a/samples": 9}
{"step": 1, "eval/a/loss": 2, "eval/a/accuracy": 0.5, "eval/a/f1_macro": 0.6, "eval/a/samples": 9}
{"step": 2, "eval/a/loss": 3, "eval/a/accuracy": 0.4, "eval/a/f1_macro": 0.3, "eval/a/samples": 9}
{"step": 2, "test/loss": 1, "test/accuracy": 0.7, "test/f1_macro": 0.8}
)";
  EXPECT_THAT(page({run("last", metrics)}),
              AllOf(HasSubstr("<strong>0.4</strong>Evaluation a/<wbr>accuracy<p>0.1 before step 1</p>"),
                    HasSubstr("<strong>0.7</strong>Test accuracy")));
  scratch.write("best/final/lockstep.json", R"({"progress": {"step": 2}, "best": {"step": 1}})");
  EXPECT_THAT(page({run("best", metrics, "save_best: {metric: eval/a/f1_macro}\n")}),
              AllOf(HasSubstr("<strong>0.6</strong>Evaluation"),
                    HasSubstr("0.2 before step 1; best at step 1"), HasSubstr("<strong>0.8</strong>Test")));
  EXPECT_THAT(page({run("none", step_row(1, 2))}), Not(HasSubstr("<strong>")));
}

TEST_F(Report, ShowsLongClassNamesWholeAndNumbersTheirColumns) {
  const std::string name = "top_up_by_bank_transfer";
  const std::string broken = "<th>top_<wbr>up_<wbr>by_<wbr>bank_<wbr>transfer</th>";
  const RunFolder folder =
      run("run", fmt::format(R"({{"step": 1, "eval/loss": 1, "eval/recall/{}": 0.5}})", name));
  EventLog(folder, 0, 1).write_confusion(1, "eval", {"age", name}, {{{0, 0}, 3}, {{1, 0}, 1}});
  EXPECT_THAT(page({folder}), AllOf(HasSubstr("<th title=\"" + name + "\">2</th>"),
                                    HasSubstr(broken + "<th>2</th>"), HasSubstr(broken + "<td>0.5</td>")));
}

TEST_F(Report, TellsSetsFromClasses) {
  const report::RunHistory history = report::read_history(run(
      "run",
      R"({"step": 1, "eval/recall/loss": 1, "eval/recall/recall/a/b": 0.5, "test/loss": 2, "test/recall/loss": 0.25})"));
  EXPECT_THAT(history.curves,
              testing::ElementsAre(testing::Key("eval/recall/loss"), testing::Key("test/loss")));
  EXPECT_EQ(history.classes.at("eval/recall").at("a/b").at("recall"), 0.5);
  EXPECT_EQ(history.classes.at("test").at("loss").at("recall"), 0.25);
}

TEST_F(Report, ShowsRestartsTimesAndConfusion) {
  const RunFolder folder = run("run", step_row(1, 2) + step_row(2, 1) + step_row(3, 1) + step_row(4, 1));
  EventLog(folder, 0, 1).write_times({{{"forward", 1}}});
  EventLog events(folder, 3, 2);
  events.write_times({{{"forward", 2}, {"waiting", 1}}, {{"forward", 2}}});
  events.write_confusion(4, "eval", {"no", "yes"}, {{{0, 0}, 3}, {{0, 1}, 1}});
  EXPECT_THAT(page({folder}),
              AllOf(HasSubstr(R"(left:75.00%" title="restarted after step 3 on 2 workers")"),
                    HasSubstr(R"(width:75.00%" title="forward: 3.0 s (75%))"),
                    HasSubstr(R"(width:50.00%" title="forward: 2.0 s (100%))"),
                    HasSubstr(R"(class="miss" style="--share:0.50" title="25.0% of the row">1<)")));
}

TEST_F(Report, TellsRunsOfOneNameApartAndListsWhatDiffers) {
  const RunFolder first =
      run("a", step_row(1, 2), "run_name: demo\nseed: 1\noptimizer: {lr: 0.1, betas: [1, 2]}\n");
  const RunFolder second = run("b", step_row(1, 3), "run_name: demo\nseed: 1\noptimizer: {lr: 0.2}\n");
  EXPECT_THAT(
      page({first, second, RunFolder(first.root() / ".")}),
      AllOf(HasSubstr("<h1>2 runs</h1>"),
            HasSubstr(fmt::format(R"x(<g class="c1" data-name="demo ({})" data-points="1,3")x",
                                  second.root().string())),
            HasSubstr("<th>optimizer.lr</th><td>0.1</td><td>0.2</td>"),
            HasSubstr("<th>optimizer.betas</th><td>[1, 2]</td><td>–</td>"), Not(HasSubstr("<th>seed</th>"))));
}

TEST_F(Report, KeepsUsersTextAsText) {
  const std::string text = "<u>\"u&u";
  const std::string row = R"("<u>\"u&u": 1, "eval/<u>\"u&u": 1, "eval/<u>\"u&u/<u>\"u&u": 1})";
  const RunFolder folder = run(text, "{\"step\": 1, " + row + "\n{\"step\": 2, " + row,
                               fmt::format("run_name: {0}\n{0}: {0}\n", text));
  EventLog events(folder, 1, 1);
  events.write_times({{{text, 1}}});
  events.write_confusion(2, text, {text}, {{{0, 0}, 1}});
  for (const std::string& html : {page({folder}), page({folder, run("other", step_row(1, 1))})}) {
    EXPECT_THAT(html, HasSubstr("&#60;u&#62;&#34;u&#38;u"));
    for (const char* raw : {"<u>", "\"u&", "u&u", "&#38;#"}) EXPECT_THAT(html, Not(HasSubstr(raw)));
  }
}

TEST_F(Report, StaysLightWithManyStepsMetricsClassesAndRanks) {
  std::string metrics;
  for (int step = 1; step <= 30'000; ++step) metrics += step_row(step, step == 777 ? 4321 : 1 + step % 7);
  metrics += R"({"step": 30000, "eval/loss": 1)";
  for (int index = 0; index < 3000; ++index)
    metrics += fmt::format(R"(, "eval/recall/class{0}": {1}, "norm/{0}": 1)", index, index == 2500 ? 0 : 1);
  const RunFolder folder = run("run", metrics + "}\n");
  std::vector<PhaseSeconds> times(1024, {{"forward", 1}});
  times[700]["forward"] = 2;
  EventLog(folder, 0, 1024).write_times(times);
  const std::string html = page({folder});
  EXPECT_LT(html.size(), 100'000);
  for (const char* kept : {",1,4321 ", "class2500", "rank 700", "2976 more"})
    EXPECT_THAT(html, HasSubstr(kept));
}

TEST_F(Report, GoesInTheRunsFolderOrForSeveralInTheWorkingOne) {
  const std::string first = run("a", step_row(1, 2)).root();
  const std::string second = run("b", step_row(1, 2)).root();
  const fs::path before = fs::current_path();
  fs::current_path(scratch.path());
  EXPECT_EQ(launcher::report_runs(std::vector{first}), 0);
  EXPECT_EQ(launcher::report_runs(std::vector{first, second}), 0);
  EXPECT_EQ(launcher::report_runs(std::vector<std::string>{"--output", "named.html", second}), 0);
  fs::current_path(before);
  EXPECT_THAT(read_file(scratch / "a/report.html"), HasSubstr("<h1>demo</h1>"));
  EXPECT_THAT(read_file(scratch / "report.html"), HasSubstr("<h1>2 runs</h1>"));
  EXPECT_THAT(read_file(scratch / "named.html"), HasSubstr("<h1>demo</h1>"));
}

TEST_F(Report, RefusesBadUsageAndReplacesOnlyAReport) {
  const RunFolder folder = run("run", step_row(1, 2));
  EXPECT_THAT(refusal({}), HasSubstr("needs a run folder"));
  EXPECT_THAT(refusal({folder.root(), "--out", "x"}), HasSubstr("'--out'"));
  EXPECT_THAT(refusal({scratch / "missing"}), HasSubstr("there is no such folder"));
  EXPECT_THAT(refusal({scratch.path()}), HasSubstr("it has no metrics.jsonl"));
  EXPECT_THAT(refusal({folder.metrics()}), HasSubstr("there is no such folder"));
  EXPECT_THAT(refusal({folder.root(), "-o", scratch / "missing/page.html"}), HasSubstr("No such file"));
  EXPECT_THAT(refusal({folder.root(), "-o", scratch.path()}), HasSubstr("is not a report"));
  EXPECT_THAT(refusal({folder.root(), "-o", folder.metrics()}), HasSubstr("is not a report"));
  EXPECT_EQ(read_file(folder.metrics()), step_row(1, 2));
}

}  // namespace
}  // namespace lockstep
