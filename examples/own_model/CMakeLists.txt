cmake_minimum_required(VERSION 3.25)
project(spirals LANGUAGES CXX)

set(LOCKSTEP_REPOSITORY "" CACHE STRING "A git URL to build Lockstep from; without it, an install is used")
set(LOCKSTEP_TAG main CACHE STRING "The tag, branch or commit to build")

if(LOCKSTEP_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(lockstep GIT_REPOSITORY ${LOCKSTEP_REPOSITORY} GIT_TAG ${LOCKSTEP_TAG})
  FetchContent_MakeAvailable(lockstep)
elseif(PROJECT_IS_TOP_LEVEL)
  find_package(lockstep CONFIG REQUIRED)
endif()

add_executable(spirals main.cpp)
target_link_libraries(spirals PRIVATE lockstep::trainer)
