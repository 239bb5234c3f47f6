lockstep_library(launcher_job
  SOURCES job/coordinator.cpp job/protocol.cpp job/roster.cpp job/run_result.cpp job/watchdog.cpp
  PUBLIC lockstep::common
  PRIVATE nlohmann_json::nlohmann_json)

lockstep_library(launcher_net
  SOURCES net/guest.cpp net/host.cpp net/uplink.cpp
  PUBLIC lockstep::launcher_job lockstep::link)

lockstep_library(launcher_node
  SOURCES node/console.cpp node/forked_workers.cpp node/mpi_workers.cpp node/node.cpp node/pipe.cpp node/process.cpp
          node/reaper.cpp node/transcript.cpp node/worker_group.cpp
  PUBLIC lockstep::launcher_net
  PRIVATE Boost::headers)

lockstep_library(launcher_sweep
  SOURCES sweep/distribution.cpp sweep/entries.cpp sweep/knobs.cpp sweep/ledger.cpp sweep/meter.cpp sweep/plan.cpp
          sweep/runner.cpp sweep/sweep.cpp sweep/sweep_file.cpp sweep/trial.cpp sweep/trial_config.cpp
  PUBLIC lockstep::launcher_node
  PRIVATE Boost::headers nlohmann_json::nlohmann_json)

lockstep_library(launcher
  SOURCES commands/flag_table.cpp commands/flags.cpp commands/log_flags.cpp commands/mpi_hosts.cpp
          commands/node_options.cpp commands/report_command.cpp commands/run_command.cpp commands/status_command.cpp
          commands/sweep_command.cpp commands/train_command.cpp commands/worker_job.cpp
  PUBLIC lockstep::launcher_node lockstep::launcher_sweep
  PRIVATE Boost::program_options nlohmann_json::nlohmann_json)

add_executable(lockstep main.cpp)
target_link_libraries(lockstep PRIVATE lockstep_options lockstep::launcher)
