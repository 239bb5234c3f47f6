#pragma once

#include "worker/sources/sources.hpp"
#include "worker/table/rows.hpp"

namespace lockstep {

/// What the training files say before there is a tokenizer.
struct DataSurvey {
  enum class Language { english, other_latin, other_script };

  std::int64_t rows = 0;
  Language language = Language::english;  ///< also when there is too little text to tell
};

/// Reads every row, and passes over bad ones.
DataSurvey survey_data(std::span<const DataFile> files, ReadRequest request);

}  // namespace lockstep
