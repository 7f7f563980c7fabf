include(cmake/layers.cmake)
include(cmake/embed.cmake)

add_library(kp_options INTERFACE)
target_compile_definitions(kp_options INTERFACE _GNU_SOURCE KP_VERSION="${PROJECT_VERSION}")
# Without -fexceptions a Lua error would skip `cleanup` attributes.
target_compile_options(kp_options INTERFACE
  -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -fexceptions
  -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/= $<$<BOOL:${KPERF_WERROR}>:-Werror>)
target_link_options(kp_options INTERFACE LINKER:--as-needed)
if(KPERF_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # The counters guide tests/fuzz. Other programs ignore them.
  target_compile_options(kp_options INTERFACE ${sanitizers}
    $<$<C_COMPILER_ID:Clang>:-fsanitize-coverage=inline-8bit-counters,pc-table>)
  target_link_options(kp_options INTERFACE ${sanitizers})
endif()

# Lowest first. A directory can include the headers of those before it, and no others.
kp_add_layers(base table symbol process stack unwind collect perf spe runtime resolve bpf sources formats script)

add_executable(kperf-lua main.c)
target_link_libraries(kperf-lua PRIVATE kp_script)
install(TARGETS kperf-lua)
