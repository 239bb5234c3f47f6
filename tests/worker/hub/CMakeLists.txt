lockstep_test(hub SOURCES loopback_server.cpp repository_test.cpp LIBRARIES lockstep::hub Threads::Threads)

# For tests/parity/test_hub_cache.py.
add_executable(hub_fetch hub_fetch.cpp)
target_link_libraries(hub_fetch PRIVATE lockstep_options lockstep::hub)
