# The whole worker. Users' programs link it by this name.
lockstep_library(trainer
  SOURCES device_check.cpp doctor.cpp dry_run.cpp inspect.cpp predict.cpp run.cpp worker_main.cpp
          init/config_draft.cpp init/data_survey.cpp init/init.cpp init/recipe.cpp
  PUBLIC lockstep::callbacks lockstep::engine lockstep::tasks
  PRIVATE lockstep::sources Boost::headers nlohmann_json::nlohmann_json)
