lockstep_library(parameters SOURCES flat_buffers.cpp flat_parameters.cpp parameter.cpp PUBLIC torch
  PRIVATE lockstep::common lockstep::ops)
