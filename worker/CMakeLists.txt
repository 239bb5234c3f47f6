foreach(part callbacks card checkpoint commands data device distributed engine http hub models ops optim parameters
             prompts sources table tasks telemetry text tokenizer trackers)
  add_subdirectory(${part})
endforeach()

add_executable(lockstep-worker main.cpp)
target_link_libraries(lockstep-worker PRIVATE lockstep_options lockstep::trainer)
