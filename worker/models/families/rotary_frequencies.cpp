#include "worker/models/families/rotary_frequencies.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"

namespace lockstep {
namespace {

double required(ModelDescription& description, const std::string& key) {
  if (!description.has(key)) description.refuse(key, "a positive number");
  return description.positive(key, 0);
}

/// Llama 3 slows the waves that are long beside its first context, and keeps the short ones.
void scale_long_waves(ModelDescription& description, const std::string& at, std::int64_t positions,
                      std::vector<float>& frequencies) {
  const double factor = required(description, at + "factor");
  const double low = required(description, at + "low_freq_factor");
  const double high = required(description, at + "high_freq_factor");
  if (high <= low) description.refuse(at + "high_freq_factor", "above low_freq_factor");
  const auto context =
      static_cast<double>(description.size(at + "original_max_position_embeddings", positions));
  for (float& frequency : frequencies) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

/// The length that a model had before YaRN or longrope, and how much longer it is with them.
struct Stretch {
  Stretch(ModelDescription& description, const std::string& at, const Architecture& a,
          const RotaryKeys& keys) {
    const std::string key = "original_max_position_embeddings";
    original = description.size(key, keys.is_phi ? 4096 : description.size(at + key, a.positions));
    factor =
        description.positive(at + "factor", static_cast<double>(a.positions) / static_cast<double>(original));
  }

  std::int64_t original;
  double factor;
};

/// YaRN slows the waves that turn less than `beta_slow` times over the original length, and keeps those that
/// turn more than `beta_fast` times.
void apply_yarn(ModelDescription& description, const std::string& at, const Stretch& stretch, double base,
                Rotary& rotary) {
  const auto size = static_cast<double>(2 * rotary.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return size * std::log(static_cast<double>(stretch.original) / (2 * std::numbers::pi * turns)) /
           (2 * std::log(base));
  };
  double low = pair_that_turns(description.positive(at + "beta_fast", 32));
  double high = pair_that_turns(description.positive(at + "beta_slow", 1));
  if (description.flag(at + "truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, size - 1);
  if (low == high) high += 0.001;
  for (int pair = 0; float& frequency : rotary.frequencies) {
    const double slowed = std::clamp((pair++ - low) / (high - low), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (1 - slowed + slowed / stretch.factor));
  }
  const auto gain = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(stretch.factor, 1.0)); };
  const auto weight_of = [&](const char* key) {
    return description.stored(at + key) == 0 ? 0 : description.positive(at + key, 0);
  };
  const double own = weight_of("mscale");
  const double all = weight_of("mscale_all_dim");
  rotary.factor = static_cast<float>(
      description.positive(at + "attention_factor", own > 0 && all > 0 ? gain(own) / gain(all) : gain(1)));
}

void apply_longrope(ModelDescription& description, const std::string& at, const Stretch& stretch,
                    Rotary& rotary) {
  const auto slowed = [&](const std::string& key) {
    std::vector<float> frequencies = rotary.frequencies;
    const std::vector<double> factors = description.number_list(key, std::ssize(frequencies));
    if (description.stored(key).size() != frequencies.size() || std::ranges::count(factors, 0) > 0)
      description.refuse(key, fmt::format("a list of {} positive numbers", frequencies.size()));
    for (std::size_t pair = 0; float& frequency : frequencies)
      frequency /= static_cast<float>(factors[pair++]);
    return frequencies;
  };
  rotary.long_frequencies = slowed(at + "long_factor");
  rotary.frequencies = slowed(at + "short_factor");
  rotary.short_length = stretch.original;
  const double growth =
      std::log(std::max(stretch.factor, 1.0)) / std::log(static_cast<double>(stretch.original));
  rotary.factor = static_cast<float>(description.positive(at + "attention_factor", std::sqrt(1 + growth)));
}

/// How many of a head's elements are turned.
std::int64_t read_turned(ModelDescription& description, const std::string& at, std::int64_t head_size,
                         const RotaryKeys& keys) {
  const std::string outer = "partial_rotary_factor";
  const std::string key = description.has(at + outer) ? at + outer : outer;
  const double share = description.positive(key, 1);
  if (share != 1 && !keys.is_phi) description.refuse(key, "1: this family rotates whole heads");
  const auto turned = static_cast<std::int64_t>(static_cast<double>(head_size) * share);
  if (share > 1 || (share < 1 && (turned == 0 || turned % 2 != 0)))
    description.refuse(key,
                       fmt::format("a share of a head's {} elements that gives an even number", head_size));
  return turned;
}

}  // namespace

std::vector<float> rotary_frequencies(const ModelDescription& description, std::int64_t head_size,
                                      double base) {
  if (head_size % 2 != 0) {
    throw InputError("{}: the head size is {}, but rotary positions need an even one", description.origin(),
                     head_size);
  }
  std::vector<float> frequencies;
  for (std::int64_t j = 0; j < head_size; j += 2) {
    const float exponent = static_cast<float>(j) / static_cast<float>(head_size);
    frequencies.push_back(1 / std::pow(static_cast<float>(base), exponent));
  }
  return frequencies;
}

Rotary read_rotary(ModelDescription& description, Architecture& architecture, const RotaryKeys& keys) {
  const std::string at =
      (keys.takes_rope_scaling && description.has("rope_scaling") ? "rope_scaling" : keys.parameters) + ".";
  std::string base = at + "rope_theta";
  if (!description.has(base) && !description.has(keys.base) &&
      description.has(keys.parameters + ".rope_theta")) {
    // `transformers` drops all of rope_parameters for rope_scaling, so the saved config needs the older key
    // too.
    description.set(keys.base, description.positive(keys.parameters + ".rope_theta", 0));
  }
  if (description.is_overridden(keys.base) && description.has(base))
    description.set(base, description.positive(keys.base, keys.default_base));
  if (!description.has(base)) base = keys.base;
  const double theta = description.positive(base, keys.default_base);
  Rotary rotary{
      rotary_frequencies(description, read_turned(description, at, architecture.head_size, keys), theta)};

  using Kinds = std::vector<std::string>;
  const std::string kind =
      description.choice(at + (description.has(at + "rope_type") ? "rope_type" : "type"),
                         keys.is_phi ? Kinds{"default", "longrope", "su", "yarn"}
                                     : Kinds{"default", "linear", "llama3", "longrope", "yarn"});
  if (kind == "llama3") {
    scale_long_waves(description, at, architecture.positions, rotary.frequencies);
  } else if (kind == "linear") {
    const auto factor = static_cast<float>(required(description, at + "factor"));
    for (float& frequency : rotary.frequencies) frequency /= factor;
  } else if (kind == "yarn" && !keys.is_phi) {
    const Stretch stretch(description, at, architecture, keys);
    apply_yarn(description, at, stretch, theta, rotary);
    const double stretched = std::min(static_cast<double>(stretch.original) * stretch.factor, 0x1p24);
    architecture.positions = std::max(architecture.positions, static_cast<std::int64_t>(stretched));
  } else if (kind != "default") {
    apply_longrope(description, at, Stretch(description, at, architecture, keys), rotary);
  }
  return rotary;
}

}  // namespace lockstep
