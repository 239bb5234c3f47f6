lockstep_library(parameters
  SOURCES block_lender.cpp buckets.cpp flat_buffers.cpp flat_parameters.cpp parameter.cpp parameter_store.cpp
          sharded_tensors.cpp
  PUBLIC lockstep::common lockstep::distributed lockstep::ops
  PRIVATE Boost::headers)
