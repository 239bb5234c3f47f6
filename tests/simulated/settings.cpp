#include "tests/simulated/settings.hpp"

#include <map>

#include "common/text.hpp"

namespace lockstep::simulated {

const Settings& settings() {
  static const Settings read = [] {
    const auto variable = [](const std::string& name) {
      return environment_variable(("LOCKSTEP_SIMULATED_" + name).c_str());
    };
    const std::map<std::string, Fault> faults{{"kernel_load", Fault::kernel_load},
                                              {"stale_sums", Fault::stale_sums},
                                              {"killed", Fault::killed},
                                              {"wrong_gradient", Fault::wrong_gradient},
                                              {"no_barriers", Fault::no_barriers}};
    Settings all;
    if (const auto text = variable("DEVICES")) all.devices = std::stoi(*text);
    if (const auto text = variable("CAPABILITY")) all.capability = std::stoi(*text);
    if (const auto text = variable("FAULT")) all.fault = faults.at(*text);
    all.counts = variable("COUNTS").value_or("");
    all.only_counts = variable("ONLY_COUNTS").has_value();
    all.reversed = variable("REVERSED").has_value();
    return all;
  }();
  return read;
}

}  // namespace lockstep::simulated
