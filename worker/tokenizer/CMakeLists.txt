lockstep_library(tokenizer
  SOURCES added_tokens.cpp agreement.cpp aligned_text.cpp bpe.cpp bytes_files.cpp decoder.cpp description.cpp
          file_changes.cpp json_node.cpp legacy_files.cpp model.cpp normalizer.cpp pattern.cpp pipeline.cpp
          post_processor.cpp pre_tokenizer.cpp precompiled.cpp splitter.cpp stages.cpp tokenize.cpp tokenizer.cpp
          tokenizer_class.cpp tokenizer_config.cpp unicode.cpp unigram.cpp word_cache.cpp wordpiece.cpp
  PUBLIC lockstep::common lockstep::text
  PRIVATE Boost::headers deps::pcre2 deps::utf8proc deps::xxhash nlohmann_json::nlohmann_json OpenSSL::Crypto)
