#pragma once

#include "worker/hub/client.hpp"

namespace lockstep::hub {

/// Downloads a file to `destination`, which appears only once its size and, for a file in LFS, its SHA-256
/// are those of `facts`. What a failed download of an LFS file got is kept for the next one to go on from.
void download(const Client& client, const Address& address, const FileFacts& facts,
              const fs::path& destination);

}  // namespace lockstep::hub
