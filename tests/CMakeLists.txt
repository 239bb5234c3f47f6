find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
# The tests' own code is not worth the optimiser's time, nor line numbers.
set_property(DIRECTORY PROPERTY COMPILE_OPTIONS -O0)

add_subdirectory(fuzz)
add_subdirectory(support)
add_subdirectory(worker/data)
add_subdirectory(worker/hub)
add_subdirectory(worker/models)
add_subdirectory(worker/prompts)
add_subdirectory(worker/sources)
add_subdirectory(worker/table)
add_subdirectory(worker/tokenizer)
add_subdirectory(worker/trackers)

lockstep_test(common
  SOURCES common/config_test.cpp common/host_memory_test.cpp common/loaders_test.cpp common/network_test.cpp
          common/placement_test.cpp common/secret_test.cpp
  LIBRARIES lockstep::common)
lockstep_test(report
  SOURCES common/report/charts_test.cpp common/report/report_test.cpp common/run_events_test.cpp
          worker/card/model_card_test.cpp worker/telemetry/console_test.cpp worker/telemetry/learning_curve_test.cpp
          worker/telemetry/metrics_test.cpp
  LIBRARIES lockstep::card lockstep::launcher lockstep::telemetry yaml-cpp::yaml-cpp)
lockstep_test(launcher
  SOURCES launcher/job_test.cpp launcher/nodes_test.cpp launcher/run_test.cpp launcher/supervision_test.cpp
          launcher/train_test.cpp
  LIBRARIES lockstep::test_job lockstep::launcher)
lockstep_test(sweep
  SOURCES launcher/sweep_file_test.cpp launcher/sweep_test.cpp
  LIBRARIES lockstep::test_job lockstep::launcher nlohmann_json::nlohmann_json)
lockstep_test(worker
  SOURCES worker/checkpoint/checkpoint_test.cpp
          worker/parameters/buckets_test.cpp worker/tasks/classification/scores_test.cpp worker/ops/ops_test.cpp
          worker/tasks/token_classification/tags_test.cpp worker/tasks/row_fields_test.cpp
          worker/ops/attention_test.cpp worker/ops/generation_test.cpp worker/ops/fused_kernels_test.cpp worker/ops/vocabulary_loss_test.cpp
          worker/ops/gpu_attention_test.cpp worker/ops/gpu_kernels_test.cpp worker/ops/quantization_test.cpp
          worker/device/device_test.cpp
          worker/optim/optimizer_test.cpp worker/engine/timeline_test.cpp worker/engine/best_test.cpp
          worker/engine/loss_scaler_test.cpp worker/engine/outcomes_test.cpp worker/parameters/parameter_store_test.cpp
  LIBRARIES lockstep::trainer)
# The kernels' versions for narrower vectors. LibTorch believes the variable, so AVX2 must be there.
set(capabilities default)
file(STRINGS /proc/cpuinfo has_avx2 REGEX " avx2 " LIMIT_COUNT 1)
if(has_avx2)
  list(APPEND capabilities avx2)
endif()
foreach(capability ${capabilities})
  add_test(NAME Kernels.${capability} COMMAND worker_test --gtest_filter=Ops.*)
  set_tests_properties(Kernels.${capability} PROPERTIES ENVIRONMENT ATEN_CPU_CAPABILITY=${capability})
endforeach()
lockstep_test(end_to_end
  SOURCES end_to_end/bad_input_test.cpp end_to_end/chats_test.cpp end_to_end/checkpoints_test.cpp end_to_end/data_test.cpp
          end_to_end/data_forms_test.cpp end_to_end/dpo_test.cpp end_to_end/drill_test.cpp end_to_end/embeddings_test.cpp
          end_to_end/faults_test.cpp end_to_end/formats_test.cpp end_to_end/frozen_weights_test.cpp
          end_to_end/generation_test.cpp end_to_end/hosts_test.cpp
          end_to_end/library_test.cpp end_to_end/monitors_test.cpp end_to_end/predict_test.cpp end_to_end/recipes_test.cpp end_to_end/memory_test.cpp
          end_to_end/recorded_test.cpp end_to_end/summary_test.cpp end_to_end/sweep_test.cpp
          end_to_end/precision_test.cpp end_to_end/results_test.cpp end_to_end/resume_test.cpp end_to_end/launch_methods_test.cpp
          end_to_end/init_test.cpp end_to_end/init_recipe_test.cpp end_to_end/readme_test.cpp end_to_end/tasks_test.cpp end_to_end/token_classification_test.cpp
          end_to_end/inspect_test.cpp end_to_end/rescue_test.cpp end_to_end/schedulers_test.cpp end_to_end/status_test.cpp
          end_to_end/sharding_test.cpp end_to_end/strangers_test.cpp end_to_end/starting_model_test.cpp end_to_end/users_files_test.cpp
          gpu/faults_test.cpp gpu/nccl_test.cpp gpu/runs_test.cpp gpu/simulated_test.cpp gpu/smoke_test.cpp gpu/tasks_test.cpp
  LIBRARIES lockstep::loopback_server lockstep::safetensors_header lockstep::table_fixture lockstep::test_job
    nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)
if(LOCKSTEP_WITH_ARROW)
  target_link_libraries(end_to_end_test PRIVATE lockstep::test_columnar)
  target_compile_definitions(end_to_end_test PRIVATE LOCKSTEP_WITH_ARROW)
endif()

add_library(awkward_module OBJECT support/awkward_worker.cpp)
target_link_libraries(awkward_module PUBLIC lockstep::trainer PRIVATE lockstep_options)
add_executable(awkward_worker)
target_link_libraries(awkward_worker PRIVATE awkward_module)
add_subdirectory(../benchmarks benchmarks)
add_subdirectory(../examples/own_model own_model)
add_dependencies(end_to_end_test lockstep-worker awkward_worker spirals)
add_executable(kernel-speed gpu/kernel_speed.cpp)
target_link_libraries(kernel-speed PRIVATE lockstep_options lockstep::device)
add_dependencies(end_to_end_test kernel-speed)
# It cannot share a process with a LibTorch that has CUDA.
if(NOT LOCKSTEP_WITH_CUDA)
  add_subdirectory(simulated)
endif()

set(test_gpu ${PROJECT_SOURCE_DIR}/scripts/test-gpu ${PROJECT_BINARY_DIR} --logs gpu-logs)
if(LOCKSTEP_WITH_CUDA)
  add_test(NAME GpuStages.FailWithoutAGpu COMMAND ${test_gpu} smoke faults)
  set_tests_properties(GpuStages.FailWithoutAGpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
    PASS_REGULAR_EXPRESSION "smoke +FAILED +0 +[1-9]+ +0 .*faults +FAILED +0 +[1-9]+ +0 ")
else()
  add_test(NAME GpuStages.PassInARehearsal COMMAND ${test_gpu} --simulated nccl faults bandwidth)
  # As on a host with one GPU, where these tests take other ways than with two.
  set_tests_properties(GpuStages.PassInARehearsal PROPERTIES ENVIRONMENT "LOCKSTEP_SIMULATED_DEVICES=1;JOBS=1")
endif()

add_test(NAME Package.BuildsTheExampleFromAnInstall
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package_test ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
