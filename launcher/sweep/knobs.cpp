#include "launcher/sweep/knobs.hpp"

#include <algorithm>

#include "common/config/values.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep::launcher::sweep {
namespace {

struct Knob {
  std::string name;
  std::string key;  ///< empty if it has no effect
  std::string fallback{};
  std::string note{};
};

const std::string no_padding = "has no effect: it only trims padding, and Lockstep pads nothing";
const std::string no_loader = "has no effect, as rows are tokenised ahead of time";

const std::vector<Knob> knobs{
    {"model_name_or_path", "model.pretrained_model_name", "roberta-base"},
    {"max_seq_length", "max_seq_len", "256"},
    {"per_device_train_batch_size", "device_train_microbatch_size", "8"},
    {"varied_lengths", "train_loader.subset", "false"},
    {"mixed_precision", "precision", "fp32"},
    {"tf32", "precision"},
    {"dataloader_num_workers", "", "", no_loader},
    {"dataloader_pin_memory", "", "", no_loader},
    {"gradient_checkpointing", "model.gradient_checkpointing"},
    {"optim", "optimizer.name"},
    {"torch_compile", "fused_kernels", "",
     "sets fused_kernels, as LibTorch has no compiler: true is Lockstep's own kernels, false plain ATen"},
    {"resize_embeddings", "model.resize_embeddings"},
    {"group_by_length", "", "", no_padding},
    {"padding", "", "", no_padding},
    {"pad_to_multiple_of", "", "", no_padding}};

const Knob* find_knob(const std::string& name) {
  const auto found = std::ranges::find(knobs, name, &Knob::name);
  return found == knobs.end() ? nullptr : &*found;
}

const Choice* find_choice(const Choices& choices, const std::string& name) {
  const auto found = std::ranges::find(choices, name, &Choice::name);
  return found == choices.end() || found->value.is_null() ? nullptr : &*found;
}

bool is_on(const Choice* choice) {
  bool on = false;
  if (choice != nullptr) read_value({choice->name, &on, "", ""}, choice->value, choice->origin);
  return on;
}

/// A 16-bit choice wins over tf32. Accelerate writes fp32 as `no`.
std::string precision_of(const Choices& choices) {
  const bool tf32 = is_on(find_choice(choices, "tf32"));
  std::string mixed = "fp32";
  const Choice* const choice = find_choice(choices, "mixed_precision");
  if (choice != nullptr && parse_boolean(choice->value.text).value_or(true))
    read_value({choice->name, OneOf(&mixed, {"fp32", "fp16", "bf16"}), "", ""}, choice->value,
               choice->origin);
  if (mixed != "fp32") return "amp_" + mixed;
  return tf32 ? "tf32" : "fp32";
}

/// Ours by their own names, PyTorch's AdamW, whose fused form computes the same, and bitsandbytes'.
std::optional<std::string> optimizer_of(const Choice& choice) {
  std::string name;
  read_value({choice.name, &name, "", ""}, choice.value, choice.origin);
  name = lowercase(name);
  if (name.empty() || name == "adamw_torch" || name == "adamw_torch_fused") return "adamw";
  if (name == "adamw_bnb_8bit") return "adamw_8bit";
  return parse_choice<OptimizerName>(name) ? std::optional(name) : std::nullopt;
}

}  // namespace

std::vector<std::string> knob_names() {
  std::vector<std::string> names(knobs.size());
  std::ranges::transform(knobs, names.begin(), &Knob::name);
  return names;
}

bool set_the_same(const std::string& name, const std::string& other) {
  const Knob* const knob = find_knob(name);
  const Knob* const other_knob = find_knob(other);
  if ((knob == nullptr) == (other_knob == nullptr)) return name == other;
  return knob != nullptr ? knob->key == other : other_knob->key == name;
}

std::string note_on(const std::string& name) {
  const Knob* const knob = find_knob(name);
  return knob == nullptr || knob->note.empty() ? "" : name + " " + knob->note;
}

Translation translate(const Choices& choices) {
  Translation result;
  for (const Choice& choice : choices) {
    const Knob* const knob = find_knob(choice.name);
    const auto set = [&](const std::string& key, const Value& value) {
      result.keys.push_back({key, choice.origin, value});
    };
    if (knob == nullptr) {
      result.keys.push_back(choice);
    } else if (knob->key == "precision") {
      set(knob->key, plain_value(precision_of(choices)));
    } else if (knob->name == "optim") {
      const auto name = optimizer_of(choice);
      if (name) set(knob->key, plain_value(*name));
      if (!name) result.unsupported = fmt::format("Lockstep has no optimizer '{}'", choice.value.text);
    } else if (knob->name == "varied_lengths") {
      const bool varies = is_on(find_choice(choices, knob->name));
      const Choice* const path = find_choice(choices, "train_loader.path");
      if (path == nullptr) set("train_loader.path", plain_value("synthetic"));
      if (path == nullptr || path->value.text == "synthetic") {
        set(knob->key, varies ? plain_value("varied") : Value());
      } else if (varies) {
        throw InputError("{}: varied_lengths is for synthetic rows, not for those of {}", choice.origin,
                         path->origin);
      }
    } else if (knob->name == "resize_embeddings" && !parse_boolean(choice.value.text).value_or(true)) {
      set(knob->key, plain_value("0"));
    } else if (!knob->key.empty()) {
      set(knob->key,
          choice.value.is_null() && !knob->fallback.empty() ? plain_value(knob->fallback) : choice.value);
    }
    if (choice.name == "per_device_train_batch_size" &&
        find_choice(choices, "global_train_batch_size") == nullptr) {
      set("global_train_batch_size", {});
      if (find_choice(choices, "gradient_accumulation_steps") == nullptr)
        set("gradient_accumulation_steps", plain_value("1"));
    }
  }
  return result;
}

Choices synthetic_defaults(const Choices& choices) {
  Choices defaults;
  for (const Knob& knob : knobs) {
    const auto is_given = [&](const Choice& it) { return set_the_same(it.name, knob.name); };
    if (!knob.fallback.empty() && std::ranges::none_of(choices, is_given))
      defaults.push_back({knob.name, "default", plain_value(knob.fallback)});
  }
  if (find_choice(choices, "train_loader.path") == nullptr)
    defaults.push_back({"train_loader.path", "default", plain_value("synthetic")});
  // A micro-batch cannot grow beyond the default global batch.
  const Choice* const micro_batch = find_choice(choices, "device_train_microbatch_size");
  if (micro_batch != nullptr && lowercase(micro_batch->value.text) != "auto" &&
      find_choice(choices, "global_train_batch_size") == nullptr)
    defaults.push_back({"gradient_accumulation_steps", "default", plain_value("1")});
  return defaults;
}

Choices kept_precision(const Choices& choices, const std::string& precision) {
  const std::string name = lowercase(precision);
  if (!name.starts_with("amp_") || std::ranges::count(choices, "tf32", &Choice::name) == 0 ||
      std::ranges::count(choices, "mixed_precision", &Choice::name) > 0)
    return {};
  return {{"mixed_precision", "default", plain_value(name.substr(4))}};
}

}  // namespace lockstep::launcher::sweep
