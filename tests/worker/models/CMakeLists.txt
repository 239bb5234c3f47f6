lockstep_test(models
  SOURCES description_test.cpp loading_test.cpp transformer_test.cpp
  LIBRARIES lockstep::model_source nlohmann_json::nlohmann_json)
