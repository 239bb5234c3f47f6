#include "common/report/report.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include <spdlog/fmt/fmt.h>

#include "common/report/charts.hpp"
#include "common/report/page.hpp"
#include "common/report/run_details.hpp"
#include "common/report/sweep_page.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace report {
namespace {

/// A run's place among them is its colour.
using Runs = std::vector<RunHistory>;
using Names = std::vector<std::string>;

constexpr std::size_t most_charts_in_section = 24;

/// A folder that is named twice counts once, and runs of one name get their folder added.
Runs read_runs(const std::vector<RunFolder>& folders) {
  Runs runs;
  std::multiset<std::string> names;
  for (const RunFolder& folder : folders) {
    std::error_code error;
    if (std::ranges::any_of(
            runs, [&](const RunHistory& run) { return fs::equivalent(run.folder, folder.root(), error); }))
      continue;
    runs.push_back(read_history(folder));
    names.insert(runs.back().name);
  }
  for (RunHistory& run : runs) {
    if (names.count(run.name) > 1) run.name += " (" + run.folder.string() + ")";
  }
  return runs;
}

const Curve* find_curve(const RunHistory& run, std::string_view metric) {
  const auto found = run.curves.find(metric);
  return found == run.curves.end() ? nullptr : &found->second;
}

/// Those of any run. The shallowest come first, so that no metric per parameter crowds them out.
Names metrics_where(const Runs& runs, const std::function<bool(const std::string&)>& wanted) {
  std::set<std::string> found;
  for (const RunHistory& run : runs) {
    for (const auto& [name, curve] : run.curves) {
      if (wanted(name)) found.insert(name);
    }
  }
  Names names(found.begin(), found.end());
  std::ranges::stable_sort(names, {}, [](const std::string& name) { return std::ranges::count(name, '/'); });
  return names;
}

Html chart_card(const Runs& runs, std::string_view title, std::string note,
                const std::function<const Curve*(const RunHistory&)>& curve_of, bool wide = false) {
  LineChart chart{"step"};
  bool merged = false;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    const Curve* const curve = curve_of(runs[at]);
    if (curve == nullptr) continue;
    chart.last_x = std::max(chart.last_x, static_cast<double>(runs[at].steps));
    merged = merged || curve->merged() > 1;
    chart.series.push_back({runs[at].name, at, curve->points()});
    for (const RunEvents::Start& start : runs[at].events.starts) {
      if (start.step == 0) continue;
      chart.marks.push_back(
          {static_cast<double>(start.step), at,
           fmt::format("restarted after step {} on {}", start.step, counted(start.world_size, "worker"))});
    }
  }
  if (merged) note += note.empty() ? "mean and range" : "; mean and range";
  if (wide && !chart.marks.empty()) note += "; ▾ marks a restart";
  for (std::size_t at = 0; wide && at < runs.size(); ++at) {
    for (const LossSpike& spike : runs[at].events.spikes) {
      if (!note.ends_with("spike")) note += "; ● marks a spike";
      chart.marks.push_back({static_cast<double>(spike.step), at, spike.command, /*is_dot=*/true});
    }
  }
  return card(title, note, draw(chart), wide);
}

Html metric_card(const Runs& runs, const std::string& metric, std::string_view title = {},
                 bool wide = false) {
  return chart_card(
      runs, title.empty() ? metric : title, title.empty() ? "" : metric,
      [&](const RunHistory& run) { return find_curve(run, metric); }, wide);
}

Html metric_section(const Runs& runs, std::string_view title, const Names& metrics) {
  Html cards;
  const std::size_t shown = std::min(metrics.size(), most_charts_in_section);
  for (std::size_t at = 0; at < shown; ++at) cards += metric_card(runs, metrics[at]);
  if (shown < metrics.size())
    cards += fmt::format(R"(<p class="wide">{} more are in metrics.jsonl.</p>)", metrics.size() - shown);
  return section(title, cards);
}

/// The highest of each run.
Html list_spikes(const Runs& runs) {
  constexpr std::size_t most_listed = 5;
  Html lines;
  for (const RunHistory& run : runs) {
    std::vector<LossSpike> spikes = run.events.spikes;
    std::ranges::stable_sort(spikes, std::greater{}, &LossSpike::loss);
    for (const LossSpike& spike : std::span(spikes).first(std::min(spikes.size(), most_listed))) {
      lines += fmt::format(
          R"(<p class="wide">The loss jumped to {} in step {}. To see its rows: <code>{}</code></p>)",
          format_value(spike.loss), spike.step, escape(spike.command));
    }
  }
  return lines;
}

Html training_section(const Runs& runs) {
  const bool counts_tokens = std::ranges::any_of(runs, [](const RunHistory& run) { return run.tokens > 0; });
  return section("Training", metric_card(runs, "train/loss", "Loss", true) + list_spikes(runs) +
                                 metric_card(runs, "train/lr", "Learning rate") +
                                 metric_card(runs, "train/grad_norm", "Gradient norm") +
                                 chart_card(runs, "Throughput", counts_tokens ? "tokens/s" : "samples/s",
                                            [&](const RunHistory& run) {
                                              return counts_tokens ? &run.tokens_per_second
                                                                   : &run.samples_per_second;
                                            }));
}

/// Whether training_section() shows it, in some form.
bool is_training_metric(const std::string& metric) {
  const Names shown{"train/loss",    "train/lr",     "train/grad_norm",
                    "train/samples", "train/tokens", "time/step_seconds"};
  return std::ranges::count(shown, metric) > 0;
}

/// Each run's main metric, in large figures.
Html headlines(const Runs& runs) {
  Html html;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    const auto& [metric, test_metric, start, value, test] = runs[at].headline;
    std::vector<std::string> notes;
    if (!std::isnan(start)) notes.push_back(format_value(start) + " before step 1");
    if (const auto& step = runs[at].best_step) notes.push_back(fmt::format("best at step {}", *step));
    const auto add = [&](const char* kind, const std::string& name, double score, const std::string& note) {
      if (std::isnan(score)) return;
      html += fmt::format("<figure>{}<strong>{}</strong>{} {}<p>{}</p></figure>\n",
                          runs.size() > 1 ? legend_key(runs[at].name, at) : "", format_value(score), kind,
                          breakable(name), note);
    };
    add("Evaluation", metric, value, join(notes, "; "));
    add("Test", test_metric, test, "");
  }
  return html.empty() ? "" : R"(<div class="headline">)" + html + "</div>\n";
}

Html overview(const Runs& runs) {
  std::vector<std::vector<Html>> rows;
  for (const RunHistory& run : runs) {
    const Curve* const loss = find_curve(run, "train/loss");
    const std::vector<RunEvents::Start>& starts = run.events.starts;
    const auto restarts = std::ranges::count_if(starts, [](const auto& start) { return start.step > 0; });
    std::string state = run.finished ? "finished" : "not finished";
    if (run.damaged_rows > 0) state += "; " + counted(run.damaged_rows, "damaged line") + " left out";
    rows.push_back({legend_key(run.name, rows.size()), state, format_value(static_cast<double>(run.steps)),
                    format_value(loss == nullptr ? std::nan("") : loss->last()), format_seconds(run.seconds),
                    format_value(run.samples / run.seconds), format_value(run.tokens / run.seconds),
                    starts.empty() ? "–" : std::to_string(starts.back().world_size),
                    starts.empty() ? "–" : std::to_string(restarts)});
  }
  return R"(<figure class="overview">)" +
         table({"run", "state", "steps", "last loss", "time in steps", "samples/s", "tokens/s", "workers",
                "restarts"},
               rows) +
         "</figure>\n";
}

/// A column for each run, and a row for each name.
Html comparison(const Runs& runs, const Html& corner, const Names& names,
                const std::function<std::string(const RunHistory&, const std::string&)>& text_of) {
  std::vector<Html> headings{corner};
  for (const RunHistory& run : runs) headings.push_back(legend_key(run.name, headings.size() - 1));
  std::vector<std::vector<Html>> rows;
  for (const std::string& name : names) {
    rows.push_back({escape(name)});
    for (const RunHistory& run : runs) rows.back().push_back(escape(text_of(run, name)));
  }
  return table(headings, rows);
}

Html evaluation_section(const Runs& runs) {
  // A count of rows, or a single value, makes no curve.
  return metric_section(runs, "Evaluation", metrics_where(runs, [&](const std::string& metric) {
                          return is_score(metric) && !metric.ends_with("/samples") &&
                                 std::ranges::any_of(runs, [&](const RunHistory& run) {
                                   return find_curve(run, metric) != nullptr &&
                                          find_curve(run, metric)->points().size() > 1;
                                 });
                        }));
}

Html scores_section(const Runs& runs) {
  Html cards;
  for (const std::string kind : {"eval", "test"}) {
    const Names metrics =
        metrics_where(runs, [&](const std::string& name) { return name.starts_with(kind + "/"); });
    const Html scores =
        comparison(runs, "metric", metrics, [](const RunHistory& run, const std::string& metric) {
          return format_value(run.scores.contains(metric) ? run.scores.at(metric) : std::nan(""));
        });
    const bool has_best =
        std::ranges::any_of(runs, [](const RunHistory& run) { return run.best_step.has_value(); });
    cards += card(kind == "test" ? "Test"
                  : has_best     ? "Evaluation of final/"
                                 : "Last evaluation",
                  "", scores, runs.size() > 2);
  }
  for (const RunHistory& run : runs) cards += class_cards(run);
  return section("Scores and classes", cards);
}

Html config_section(const Runs& runs) {
  const auto setting = [](const RunHistory& run, const std::string& key) {
    return run.settings.contains(key) ? run.settings.at(key) : "–";
  };
  std::set<std::string> differing;
  Html files;
  for (const RunHistory& run : runs) {
    for (const auto& [key, value] : run.settings) {
      for (const RunHistory& other : runs) {
        if (setting(other, key) != value) differing.insert(key);
      }
    }
    if (run.config.empty()) continue;
    files += fmt::format("<details{}><summary>{}</summary><pre>{}</pre></details>",
                         runs.size() == 1 ? " open" : "", escape((run.folder / "config.yaml").string()),
                         escape(run.config));
  }
  return section(
      "Config",
      card("Differences", "", comparison(runs, "key", {differing.begin(), differing.end()}, setting), true) +
          card("In full", "", files, true));
}

Html for_each_run(const Runs& runs, Html (*draw_one)(const RunHistory&)) {
  Html html;
  for (const RunHistory& run : runs) html += draw_one(run);
  return html;
}

Html draw_runs(const Runs& runs, const std::string& title) {
  Html legend;
  for (std::size_t at = 0; at < runs.size(); ++at) legend += legend_key(runs[at].name, at);

  Html body = "<h1>" + escape(title) + "</h1>\n" + headlines(runs) + overview(runs);
  // The legend stays in view for as long as the curves do.
  body += runs.size() > 1 ? "<div><nav>" + legend + "</nav>\n" : "<div>\n";
  body += training_section(runs) + evaluation_section(runs);
  const auto is_weight = [](const std::string& metric) { return metric.starts_with("weights/"); };
  body += metric_section(runs, "Weights of the sources", metrics_where(runs, is_weight));
  body += metric_section(runs, "Other metrics", metrics_where(runs, [&](const std::string& metric) {
                           return !is_score(metric) && !is_training_metric(metric) && !is_weight(metric);
                         }));
  body += "</div>\n" + scores_section(runs);
  body += section("Where each rank's time went", for_each_run(runs, time_card));
  body += section("Starts", for_each_run(runs, starts_card));
  return body + config_section(runs);
}

}  // namespace
}  // namespace report

void write_report(const std::vector<RunFolder>& folders, const fs::path& output) {
  std::vector<RunFolder> run_folders;
  std::vector<std::string> titles;
  report::Html body;
  for (const RunFolder& folder : folders) {
    // A run may have been trained into a sweep's folder, and its own report is still of itself.
    const SweepFolder sweeps(folder.root());
    if (std::error_code error; !sweeps.holds_sweeps() || fs::exists(folder.metrics(), error)) {
      run_folders.push_back(folder);
      continue;
    }
    const SweepResults results = sweeps.read();
    for (const SweepRecord& sweep : results.sweeps) {
      titles.push_back(sweep.title);
      body += report::draw(sweep, results.trials);
    }
  }
  if (const report::Runs runs = report::read_runs(run_folders); !runs.empty()) {
    titles.push_back(runs.size() == 1 ? runs.front().name : counted(std::ssize(runs), "run"));
    body += report::draw_runs(runs, titles.back());
  }
  report::write_page(output, join(titles), body);
}

}  // namespace lockstep
