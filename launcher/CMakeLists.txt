lockstep_library(launcher
  SOURCES arguments.cpp process.cpp supervisor.cpp train_command.cpp verdict.cpp
  PUBLIC lockstep::common
  PRIVATE Boost::program_options Threads::Threads)

add_executable(lockstep main.cpp)
target_link_libraries(lockstep PRIVATE lockstep_options lockstep::launcher)
