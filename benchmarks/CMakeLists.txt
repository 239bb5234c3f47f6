add_executable(product-rate product_rate.cpp)
target_link_libraries(product-rate PRIVATE lockstep_options lockstep::ops OpenMP::OpenMP_CXX)
target_compile_options(product-rate PRIVATE -O2 -ffp-contract=fast)
