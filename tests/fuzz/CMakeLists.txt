# NAME.c becomes fuzz/NAME, a libFuzzer target that may use any layer. Only clang with the sanitizers
# can link one, but every build tells clang-tidy how to compile it.
add_custom_target(fuzzers DEPENDS kperf-lua)
file(GLOB fuzzers CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS fuzzers)
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${source})
  add_dependencies(fuzzers fuzz_${name})
  target_include_directories(fuzz_${name} SYSTEM PRIVATE ${luajit_INCLUDE_DIRS})
  target_link_libraries(fuzz_${name} PRIVATE kp_script)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
endforeach()
