#pragma once

#include "common/config/keys.hpp"

// The keys that every loader has, and the rules between loaders.
namespace lockstep {

inline constexpr std::size_t most_eval_sets = 100;

/// Throws an InputError that names the key and where it was set, unless the rule holds.
using Require = std::function<void(bool holds, const std::string& key, std::string_view rule)>;

/// train_loader, each evaluation set under its `section`, test_loader and val_loader.
void declare_loaders(Keys& keys, Config& config);

/// The bare keys of `lockstep predict`'s input.
std::vector<Key> declare_input(LoaderConfig& input);

/// Once the values are read: drops an `eval_loader` that names no rows, gives the sets train_loader's
/// values for the keys that they leave out, and checks all loaders.
void settle_loaders(Config& config, ConfigUse use, const Require& require);

/// Empties the reading keys that equal train_loader's, so that a written config's sets still follow it.
void forget_inherited_keys(Config& config);

}  // namespace lockstep
