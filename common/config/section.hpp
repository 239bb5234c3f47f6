#pragma once

#include "common/config/keys.hpp"

namespace lockstep {

/// Declares the keys under one name, which have an effect together.
class Section {
 public:
  Section(Keys& keys, std::string name, std::string needs, std::function<bool()> condition)
      : keys_(keys), name_(std::move(name)), needs_(std::move(needs)), condition_(std::move(condition)) {}

  /// One that its bare name switches on.
  Section(Keys& keys, const std::string& name, bool& enabled, std::string help)
      : Section(keys, name, enabled, std::move(help), true) {}

  /// A section whose keys do not change what a run computes.
  static Section free_on_resume(Keys& keys, const std::string& name, bool& enabled, std::string help) {
    return {keys, name, enabled, std::move(help), false};
  }

  Key& add(const std::string& leaf, Field field, std::string fallback, std::string help) const {
    Key& key = keys_.add(name_ + "." + leaf, std::move(field), std::move(fallback), std::move(help));
    key.affects_result = affects_result_;
    return key.only_with(needs_, condition_);
  }

 private:
  Section(Keys& keys, const std::string& name, bool& enabled, std::string help, bool affects_result)
      : Section(keys, name, name, [&enabled] { return enabled; }) {
    affects_result_ = affects_result;
    keys.add(name, Switch{&enabled}, "false", std::move(help)).affects_result = affects_result;
  }

  Keys& keys_;
  std::string name_;
  std::string needs_;
  std::function<bool()> condition_;
  bool affects_result_ = true;
};

}  // namespace lockstep
