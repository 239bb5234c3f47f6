# Without LibTorch.
lockstep_library(token_store
  SOURCES batch_partitioner.cpp batch_plan.cpp build_turn.cpp cache_entry.cpp corpus.cpp corpus_pass.cpp corpus_reader.cpp
          data_sets.cpp documents.cpp encoder_pool.cpp file_stamps.cpp label_stats.cpp labels.cpp
          permutation.cpp report.cpp row_schema.cpp selection.cpp synthetic.cpp targets.cpp
          token_cache.cpp token_store.cpp
  PUBLIC lockstep::common lockstep::prompts lockstep::table lockstep::tokenizer
  PRIVATE lockstep::sources Boost::headers nlohmann_json::nlohmann_json Threads::Threads)

lockstep_library(data
  SOURCES batch_source.cpp masking.cpp tensor_dataset.cpp token_dataset.cpp
  PUBLIC lockstep::ops lockstep::token_store)
