lockstep_library(optim SOURCES clipping.cpp lisa.cpp optimizer.cpp schedule.cpp PUBLIC lockstep::common lockstep::parameters
  PRIVATE lockstep::ops)
