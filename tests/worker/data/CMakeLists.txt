lockstep_test(data
  SOURCES batching_test.cpp data_sets_test.cpp labels_test.cpp token_cache_test.cpp
          ../tasks/contrastive/rows_test.cpp ../tasks/unlabelled_rows_test.cpp
  LIBRARIES lockstep::tasks)
