#pragma once

#include "common/files.hpp"

// The model card of final/ is the user's to edit, so the folder's record does not list it. Its last line has
// a checksum, which tells whether it is still as it was written.
namespace lockstep {

inline constexpr const char* model_card_file = "README.md";

/// The file's text for that card.
std::string signed_card(const std::string& card);

/// Whether the folder has a card that Lockstep wrote, and that nobody has changed since.
bool has_unedited_card(const fs::path& folder);

/// Replaces such a card atomically. Any other stays, with a warning.
void replace_card(const fs::path& folder, const std::string& card);

}  // namespace lockstep
