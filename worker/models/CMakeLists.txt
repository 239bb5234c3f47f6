lockstep_library(models
  SOURCES architecture.cpp attention.cpp block.cpp changes.cpp classifier.cpp description.cpp embedder.cpp
          embedding_modules.cpp heads.cpp language_model.cpp layers.cpp lora.cpp mlp.cpp relative_positions.cpp
          saved_description.cpp token_pooling.cpp trained_tokens.cpp transformer.cpp
          families/bert.cpp families/distilbert.cpp families/families.cpp families/flex_bert.cpp families/gemma3.cpp
          families/gpt2.cpp families/llama.cpp families/modernbert.cpp families/mosaic_bert.cpp families/mpnet.cpp
          families/phi3.cpp families/qwen.cpp families/roberta.cpp families/rotary_frequencies.cpp
          families/smollm3.cpp
  PUBLIC lockstep::common lockstep::ops lockstep::parameters
  PRIVATE nlohmann_json::nlohmann_json)
