lockstep_library(text SOURCES utf8.cpp PRIVATE lockstep::common deps::utf8proc)
