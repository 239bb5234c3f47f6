lockstep_test(prompts
  SOURCES chats_test.cpp jinja_test.cpp keys_test.cpp prompter_test.cpp sampling_test.cpp
  LIBRARIES lockstep::prompts nlohmann_json::nlohmann_json)

add_executable(prompts_probe probe.cpp)
target_link_libraries(prompts_probe PRIVATE lockstep_options lockstep::prompts nlohmann_json::nlohmann_json)
