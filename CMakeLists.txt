cmake_minimum_required(VERSION 3.21)
project(kperf-lua VERSION 0.1.0 LANGUAGES C)

option(KPERF_WERROR "Treat compiler warnings as errors" OFF)
option(KPERF_SANITIZE "Build the host with AddressSanitizer and UBSan" OFF)
option(KPERF_STATIC "Build in the libraries that read no file of a profiled process" ON)
option(KPERF_TESTS "Build the unit tests, workloads and benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_package(PkgConfig REQUIRED)
include(GNUInstallDirs)
include(host/cmake/minimums.cmake)

add_subdirectory(host)

add_subdirectory(packaging)

if(KPERF_TESTS)
  add_subdirectory(tests)
  add_subdirectory(tests/fuzz)
endif()
