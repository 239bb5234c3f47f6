#include "worker/checkpoint/card_file.hpp"

#include "common/checksum.hpp"
#include "common/log.hpp"

namespace lockstep {
namespace {

constexpr std::string_view card_signature = "\n<!-- Written by Lockstep, and yours to edit. Checksum: ";

}  // namespace

std::string signed_card(const std::string& card) {
  return fmt::format("{}{}{} -->\n", card, card_signature, Checksum().add(card).hex());
}

bool has_unedited_card(const fs::path& folder) {
  if (!fs::is_regular_file(folder / model_card_file)) return false;
  const std::string text = read_file(folder / model_card_file);
  return text == signed_card(text.substr(0, text.rfind(card_signature)));
}

void replace_card(const fs::path& folder, const std::string& card) {
  const fs::path file = folder / model_card_file;
  if (has_unedited_card(folder)) return write_file_atomically(file, signed_card(card));
  if (fs::exists(file)) log::warning("{} was edited, so it does not get the test's scores", file.string());
}

}  // namespace lockstep
