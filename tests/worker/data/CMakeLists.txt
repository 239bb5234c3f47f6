lockstep_test(data
  SOURCES batching_test.cpp data_sets_test.cpp labels_test.cpp token_cache_test.cpp unlabelled_test.cpp
  LIBRARIES lockstep::token_store)
