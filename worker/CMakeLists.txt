foreach(part checkpoint data device distributed http hub models objectives ops optim parameters prompts sources table telemetry text tokenizer trackers train)
  add_subdirectory(${part})
endforeach()

add_executable(lockstep-worker main.cpp)
target_link_libraries(lockstep-worker PRIVATE lockstep_options lockstep::trainer)
