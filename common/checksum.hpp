#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "common/files.hpp"

struct XXH3_state_s;

namespace lockstep {

/// XXH3-64 of a stream of bytes. It detects damage, not tampering.
class Checksum {
 public:
  Checksum();

  Checksum& add(std::string_view bytes);
  template <typename T>
  Checksum& add_array(std::span<const T> values) {
    return add({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }
  Checksum& add_file(const fs::path& path);

  std::uint64_t value() const;
  /// 16 hexadecimal digits, as `xxhsum -H3` prints them.
  std::string hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace lockstep
