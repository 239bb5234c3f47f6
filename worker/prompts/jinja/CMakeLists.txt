lockstep_library(jinja
  SOURCES filters.cpp lexer.cpp methods.cpp operators.cpp printing.cpp render.cpp scopes.cpp syntax.cpp
          value.cpp
  PRIVATE lockstep::common lockstep::text deps::utf8proc nlohmann_json::nlohmann_json)
