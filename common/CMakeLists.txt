# Apart, as the Arrow module links it too.
lockstep_library(json_line SOURCES json_line.cpp PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(lockstep_json_line PROPERTIES POSITION_INDEPENDENT_CODE ON)

lockstep_library(common
  SOURCES
    activity.cpp activity_json.cpp addresses.cpp build_info.cpp checksum.cpp cores.cpp csv.cpp error_file.cpp files.cpp
    gpus.cpp heartbeat.cpp host_memory.cpp job_history.cpp line_socket.cpp log.cpp main_metric.cpp process_table.cpp
    progress.cpp progress_line.cpp rank_environment.cpp run_events.cpp run_folder.cpp run_status.cpp secret.cpp
    slurm.cpp sockets.cpp text.cpp time.cpp valid_utf8.cpp
    config/describe.cpp config/keys.cpp config/load.cpp config/loader_keys.cpp config/recipe_keys.cpp
    config/settings.cpp config/task_keys.cpp config/values.cpp config/yaml.cpp
    report/axis.cpp report/charts.cpp report/curve.cpp report/markup.cpp report/page.cpp report/report.cpp
    report/ranking.cpp report/run_details.cpp report/run_history.cpp report/sweep_page.cpp report/sweep_results.cpp
  PUBLIC lockstep::json_line spdlog::spdlog
  PRIVATE yaml-cpp::yaml-cpp Boost::headers deps::utf8proc deps::xxhash indicators::indicators
    nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads)
# Apart, as Asio is slow to compile.
lockstep_library(link SOURCES link.cpp rank_store.cpp PUBLIC lockstep::common PRIVATE Boost::headers Threads::Threads)
set_property(SOURCE build_info.cpp PROPERTY COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}"
  LOCKSTEP_WITH_CUDA=$<IF:$<BOOL:${LOCKSTEP_WITH_CUDA}>,true,false> LOCKSTEP_MPIRUN="${LOCKSTEP_MPIRUN}")
