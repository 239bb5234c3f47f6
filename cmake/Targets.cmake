add_library(lockstep_options INTERFACE)
target_include_directories(lockstep_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(lockstep_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wconversion;-Wno-sign-conversion>")

# Under this relative name, the headers of every pinned environment have the same paths. So ccache compares them
# by their content, and what one build has compiled without LibTorch serves the others.
if(LOCKSTEP_ENVIRONMENT)
  file(CREATE_LINK ${LOCKSTEP_ENVIRONMENT}/include ${PROJECT_BINARY_DIR}/environment SYMBOLIC)
  target_compile_options(lockstep_options INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-isystemenvironment>)
endif()

# lockstep_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes a folder's target, lockstep::NAME.
function(lockstep_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(lockstep_${name} STATIC ${arg_SOURCES})
  add_library(lockstep::${name} ALIAS lockstep_${name})
  target_link_libraries(lockstep_${name} PUBLIC ${arg_PUBLIC} PRIVATE $<BUILD_INTERFACE:lockstep_options> ${arg_PRIVATE})
  target_include_directories(lockstep_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_features(lockstep_${name} PUBLIC cxx_std_20)
  set_target_properties(lockstep_${name} PROPERTIES EXPORT_NAME ${name})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  if(folder MATCHES "^(common|worker)")
    set_property(GLOBAL APPEND PROPERTY LOCKSTEP_WORKER_LIBRARIES lockstep_${name})
  endif()
endfunction()

# lockstep_test(NAME SOURCES ... LIBRARIES ...) makes the GoogleTest program build/tests/bin/NAME_test.
function(lockstep_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE lockstep_options lockstep::test_support GTest::gmock_main ${arg_LIBRARIES})
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
endfunction()
