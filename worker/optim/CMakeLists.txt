lockstep_library(optim SOURCES clipping.cpp optimizer.cpp schedule.cpp state_buffers.cpp PUBLIC lockstep::common lockstep::parameters)
