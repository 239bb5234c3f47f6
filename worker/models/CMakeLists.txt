lockstep_library(models
  SOURCES classifier.cpp description.cpp families/bert.cpp families/distilbert.cpp families/roberta.cpp
          layers.cpp transformer.cpp
  PUBLIC lockstep::ops lockstep::parameters
  PRIVATE lockstep::common nlohmann_json::nlohmann_json)
