lockstep_library(data
  SOURCES batch_plan.cpp batch_source.cpp dealer.cpp labels.cpp token_store.cpp
  PUBLIC lockstep::common lockstep::ops lockstep::table lockstep::tokenizer)
