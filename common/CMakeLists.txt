lockstep_library(common
  SOURCES
    config/describe.cpp config/keys.cpp config/load.cpp config/loader_keys.cpp config/recipe_keys.cpp config/settings.cpp config/task_keys.cpp
    config/values.cpp config/yaml.cpp
    activity.cpp addresses.cpp checksum.cpp cores.cpp csv.cpp error_file.cpp files.cpp gpus.cpp heartbeat.cpp job_history.cpp
    log.cpp process_table.cpp progress.cpp rank_environment.cpp run_folder.cpp slurm.cpp sockets.cpp text.cpp time.cpp version.cpp
    progress_line.cpp run_events.cpp
    report/axis.cpp report/charts.cpp report/curve.cpp report/markup.cpp report/page.cpp report/report.cpp
    report/ranking.cpp report/run_details.cpp report/run_history.cpp report/sweep_page.cpp report/sweep_results.cpp
  PUBLIC spdlog::spdlog
  PRIVATE yaml-cpp::yaml-cpp Boost::headers deps::xxhash indicators::indicators nlohmann_json::nlohmann_json Threads::Threads)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")
set_source_files_properties(gpus.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_WITH_CUDA=$<IF:$<BOOL:${LOCKSTEP_WITH_CUDA}>,true,false>)
