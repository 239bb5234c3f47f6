// The input is a sweep file.

#include "launcher/sweep/plan.hpp"
#include "tests/fuzz/fuzz.hpp"

void lockstep::fuzz::try_input(std::string_view input) {
  if (input.find("weights") != std::string_view::npos) return;  // a text there is read as a file's path
  const sweep::Options options{"out"};
  const sweep::ConfigMaker maker({}, ConfigUse::train);
  std::optional<sweep::Plan> plan;
  if (!accepts([&] { plan.emplace(sweep::Sweep::read(as_file(input)), options, maker); })) return;
  const TrialResult last = plan->at(plan->record().planned - 1);
  const sweep::Trial trial = plan->prepare(last);
  require(trial.config || !trial.result.message.empty(), "a trial that cannot run says why");
  require(accepts([&] { plan->check_continues({{plan->record()}, {last}}); }), "a sweep continues itself");
}
