# Without LibTorch.
lockstep_library(card
  SOURCES front_matter.cpp markdown.cpp model_card.cpp
  PUBLIC lockstep::common
  PRIVATE yaml-cpp::yaml-cpp)
