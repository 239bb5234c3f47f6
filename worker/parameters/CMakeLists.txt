lockstep_library(parameters
  SOURCES buckets.cpp flat_buffers.cpp flat_parameters.cpp parameter.cpp parameter_store.cpp
          replicated_store.cpp shards.cpp
  PUBLIC lockstep::common lockstep::distributed lockstep::ops)
