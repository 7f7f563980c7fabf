pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# unit/LAYER/NAME.c becomes unit/LAYER_NAME, linked without Lua to that layer and those below it.
add_custom_target(unit)
file(GLOB unit_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} unit/*/*.c)
foreach(source IN LISTS unit_tests)
  string(REGEX MATCH "unit/(.+)/(.+)\\.c" _ ${source})
  set(name ${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
  add_executable(${name} ${source})
  add_dependencies(unit ${name})
  target_include_directories(${name} PRIVATE unit)
  target_link_libraries(${name} PRIVATE kp_${CMAKE_MATCH_1} PkgConfig::cmocka)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
endforeach()

# workloads/NAME.c becomes workloads/NAME: a program to profile, with frame pointers and lines.
# A line `// flags: ...` in it adds compiler and linker flags; `// flags(aarch64): ...` does so for
# one architecture.
add_custom_target(workloads)
file(GLOB workloads CONFIGURE_DEPENDS workloads/*.c)
foreach(source IN LISTS workloads)
  get_filename_component(name ${source} NAME_WE)
  file(STRINGS ${source} flags REGEX "^// flags(\\(${CMAKE_SYSTEM_PROCESSOR}\\))?: ")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  list(TRANSFORM flags REPLACE "^[^:]*: " "SHELL:")
  add_executable(workload_${name} ${source})
  add_dependencies(workloads workload_${name})
  target_compile_definitions(workload_${name} PRIVATE _GNU_SOURCE)
  target_compile_options(workload_${name} PRIVATE -O1 -g -pthread -fno-omit-frame-pointer
    -fno-optimize-sibling-calls -Wall -Wextra $<$<BOOL:${KPERF_WERROR}>:-Werror> ${flags}
    -Wno-unused-command-line-argument)
  target_link_options(workload_${name} PRIVATE -pthread ${flags})
  set_target_properties(workload_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)
endforeach()

# workloads/Shares.java becomes classes in workloads/java, where there is a compiler for it.
find_program(JAVAC javac)
if(JAVAC)
  set(classes ${PROJECT_BINARY_DIR}/workloads/java)
  add_custom_command(OUTPUT ${classes}/Shares.class DEPENDS workloads/Shares.java
    COMMAND ${JAVAC} --release 17 -d ${classes} ${CMAKE_CURRENT_SOURCE_DIR}/workloads/Shares.java)
  add_custom_target(workload_java ALL DEPENDS ${classes}/Shares.class)
  add_dependencies(workloads workload_java)
endif()

# The guest has no Go of its own.
if(CMAKE_CROSSCOMPILING)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/workloads/goroutines.go)
  set(program ${PROJECT_BINARY_DIR}/workloads/goroutines)
  add_custom_command(OUTPUT ${program} DEPENDS ${source} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E env GOARCH=arm64 CGO_ENABLED=0 go build "-ldflags=-s -w" -o ${program} ${source})
  add_custom_target(workload_goroutines DEPENDS ${program})
  add_dependencies(workloads workload_goroutines)
endif()

# bench/NAME.c becomes bench/NAME, which may use any layer.
file(GLOB bench_helpers CONFIGURE_DEPENDS bench/*.c)
foreach(source IN LISTS bench_helpers)
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE kp_script)
  set_target_properties(bench_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endforeach()

# The host for valgrind.
add_executable(kperf-lua-malloc EXCLUDE_FROM_ALL ../host/main.c walk/malloc_state.c)
target_include_directories(kperf-lua-malloc SYSTEM PRIVATE ${luajit_INCLUDE_DIRS})
target_link_libraries(kperf-lua-malloc PRIVATE kp_script)
target_link_options(kperf-lua-malloc PRIVATE LINKER:--wrap=luaL_newstate)
