#include "worker/commands/init/data_survey.hpp"

#include "common/text.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep {
namespace {

/// Guesses the language from the letters' scripts, and from the commonest words of English.
class LanguageCounts {
 public:
  void add(std::string_view text) {
    constexpr std::size_t bytes_counted = 400;
    std::string word;
    for (std::size_t at = 0; at < std::min(text.size(), bytes_counted);) {
      const char32_t character = next_character(text, at);
      const bool is_ascii_letter = (character | 0x20) >= 'a' && (character | 0x20) <= 'z';
      const bool is_latin = is_ascii_letter || (character >= 0xC0 && character < 0x250);
      // From Greek to the last of the alphabets, and then the scripts of East Asia. Symbols lie between them.
      const bool is_other =
          (character >= 0x370 && character < 0x1E00) || (character >= 0x3040 && character < 0xD7B0);
      latin_letters_ += is_latin ? 1 : 0;
      other_letters_ += is_other ? 1 : 0;
      if (is_latin) {
        word += is_ascii_letter ? static_cast<char>(character | 0x20) : '?';
      } else {
        count(std::exchange(word, {}));
      }
    }
    count(word);
  }

  // Those words are a fifth of English prose, an eighth of its tweets, and under 3% of its neighbours' texts.
  DataSurvey::Language language() const {
    constexpr std::int64_t least_words = 100;
    if (other_letters_ * 10 > latin_letters_ + other_letters_) return DataSurvey::Language::other_script;
    return words_ >= least_words && english_words_ * 20 < words_ ? DataSurvey::Language::other_latin
                                                                 : DataSurvey::Language::english;
  }

 private:
  void count(const std::string& word) {
    if (word.empty()) return;
    ++words_;
    if (is_one_of(word, {"the", "and",  "of",  "to",  "that", "it",  "you", "with", "for", "this",
                         "my",  "what", "are", "not", "have", "how", "can", "from", "but", "be"}))
      ++english_words_;
  }

  std::int64_t latin_letters_ = 0;
  std::int64_t other_letters_ = 0;
  std::int64_t words_ = 0;
  std::int64_t english_words_ = 0;
};

}  // namespace

DataSurvey survey_data(std::span<const DataFile> files, ReadRequest request) {
  request.config.on_bad_row = BadRowPolicy::skip;
  DataSurvey survey;
  LanguageCounts counts;
  for (const DataFile& file : files) {
    survey.rows += read_rows(file.path, request, [&](Row&& row) {
                     for (const std::string& text : row.texts) counts.add(text);
                     for (const Cell& field : row.fields) counts.add(field.text);
                     return true;
                   }).rows;
  }
  survey.language = counts.language();
  return survey;
}

}  // namespace lockstep
