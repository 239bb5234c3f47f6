# The whole worker. Users' programs link it by this name.
lockstep_library(trainer
  SOURCES device_check.cpp doctor.cpp dry_run.cpp init.cpp inspect.cpp predict.cpp run.cpp worker_main.cpp
  PUBLIC lockstep::callbacks lockstep::engine lockstep::tasks
  PRIVATE lockstep::sources Boost::headers nlohmann_json::nlohmann_json)
