add_subdirectory(jinja)

lockstep_library(prompts
  SOURCES chat_renderer.cpp chat_template.cpp conversation.cpp layouts.cpp prompter.cpp row_format.cpp sampling.cpp
          saved_template.cpp template_day.cpp token_traits.cpp tools.cpp
  PUBLIC lockstep::common lockstep::jinja lockstep::table lockstep::tokenizer
  PRIVATE nlohmann_json::nlohmann_json)
