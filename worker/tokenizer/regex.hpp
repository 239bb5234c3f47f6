#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace lockstep::tokenization {

/// A PCRE2 pattern over UTF-8, compiled to machine code where the system allows. Threads may share one.
class Regex {
 public:
  explicit Regex(std::string_view pattern);

  /// Passes on each match that is not empty, from left to right. `text` must be valid UTF-8.
  void for_each_match(std::string_view text, const std::function<void(std::string_view)>& visit) const;

 private:
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
};

}  // namespace lockstep::tokenization
