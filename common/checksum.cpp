#include "common/checksum.hpp"

#include <vector>

#include <spdlog/fmt/fmt.h>
#include <xxhash.h>

namespace lockstep {

Checksum::Checksum() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

Checksum& Checksum::add(std::string_view bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

Checksum& Checksum::add_file(const fs::path& path) {
  File file = File::open(path);
  std::vector<char> buffer(1 << 20);
  while (const std::size_t count = file.read(buffer)) add({buffer.data(), count});
  return *this;
}

std::uint64_t Checksum::value() const { return XXH3_64bits_digest(state_.get()); }

std::string Checksum::hex() const { return fmt::format("{:016x}", value()); }

}  // namespace lockstep
