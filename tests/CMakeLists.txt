find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
# The tests' own code is not worth the optimiser's time.
add_compile_options(-O0)

add_subdirectory(support)
add_subdirectory(worker/hub)
add_subdirectory(worker/table)
add_subdirectory(worker/tokenizer)
