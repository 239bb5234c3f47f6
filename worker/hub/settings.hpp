#pragma once

#include <chrono>
#include <string>

#include "common/files.hpp"

namespace lockstep::hub {

/// What the environment says about the hub, through the variables that Python's huggingface_hub reads.
struct Settings {
  std::string endpoint = "https://huggingface.co";  ///< HF_ENDPOINT, without a last slash
  fs::path cache;                                   ///< HF_HUB_CACHE, else $HF_HOME/hub
  std::string token;                        ///< HF_TOKEN, else what `hf auth login` saved; may be empty
  bool offline = false;                     ///< HF_HUB_OFFLINE
  std::chrono::seconds answer_timeout{10};  ///< HF_HUB_ETAG_TIMEOUT: for the facts about a file
  std::chrono::seconds stall_timeout{30};   ///< HF_HUB_DOWNLOAD_TIMEOUT: for a download's next bytes

  static Settings from_environment();
};

}  // namespace lockstep::hub
