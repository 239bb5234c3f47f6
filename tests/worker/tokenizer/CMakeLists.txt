lockstep_test(tokenizer
  SOURCES classes_test.cpp decoder_test.cpp files_test.cpp precompiled_test.cpp special_tokens_test.cpp
          tokenizer_test.cpp unigram_test.cpp words_test.cpp
  LIBRARIES lockstep::tokenizer nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads)

add_executable(tokenizer_probe probe.cpp)
target_link_libraries(tokenizer_probe PRIVATE lockstep_options lockstep::tokenizer nlohmann_json::nlohmann_json
                                              Threads::Threads)
target_compile_options(tokenizer_probe PRIVATE -O2)  # it is timed
