lockstep_library(trainer
  SOURCES dry_run.cpp folder_setup.cpp inputs.cpp recorder.cpp run.cpp signals.cpp start.cpp timeline.cpp
          trainer.cpp worker_main.cpp
  PUBLIC lockstep::checkpoint lockstep::distributed lockstep::objectives lockstep::optim)
