find_package(Boost CONFIG REQUIRED COMPONENTS context)

# The product's CUDA kernels, as C++. They run in every test on the device, and so are optimised.
get_property(kernels GLOBAL PROPERTY lockstep_cuda_kernels)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
add_library(emulated_kernels STATIC emulator.cpp ${kernels})
target_compile_options(emulated_kernels PRIVATE -O2 "SHELL:-include tests/simulated/emulator.hpp")
target_link_libraries(emulated_kernels PRIVATE lockstep_options torch Boost::context)

get_property(calls GLOBAL PROPERTY lockstep_cuda_calls)
# An object library: nothing refers to the code that installs it, and its open_gpu() replaces the product's.
add_library(simulated_device OBJECT attention.cpp counts.cpp dispatch.cpp gpu.cpp kernels.cpp memory.cpp nccl.cpp
            settings.cpp stream.cpp ${calls})
target_link_libraries(simulated_device
  PUBLIC emulated_kernels
  PRIVATE lockstep_options lockstep::device lockstep_gloo_headers nlohmann_json::nlohmann_json)

add_executable(lockstep-worker-simulated ${PROJECT_SOURCE_DIR}/worker/main.cpp)
target_link_libraries(lockstep-worker-simulated PRIVATE lockstep_options simulated_device lockstep::trainer)

add_executable(awkward_worker-simulated)
target_link_libraries(awkward_worker-simulated PRIVATE awkward_module simulated_device)

add_executable(count-ops count_ops.cpp)
target_link_libraries(count-ops PRIVATE lockstep_options simulated_device lockstep::trainer nlohmann_json::nlohmann_json)

target_link_libraries(kernel-speed PRIVATE simulated_device)

target_sources(worker_test PRIVATE device_test.cpp emulator_test.cpp)
add_test(NAME Kernels.reversed COMMAND worker_test --gtest_filter=Gpu*:Emulator.*)
set_tests_properties(Kernels.reversed PROPERTIES ENVIRONMENT LOCKSTEP_SIMULATED_REVERSED=1)
target_link_libraries(worker_test PRIVATE simulated_device)
add_dependencies(end_to_end_test count-ops lockstep-worker-simulated awkward_worker-simulated)
