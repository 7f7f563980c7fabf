# Its loops over a batch of rows are short, and are where reading SPE spends its time.
set_source_files_properties(${directory}/spe/rows.c PROPERTIES COMPILE_OPTIONS "-ftree-vectorize;-funroll-loops")

# The library that the heap source preloads. It runs in other programs, so it gets none of the host's
# flags. Linked without the C library, its symbols have no versions, and any glibc can load it;
# before 2.34, dlsym is in libdl.
file(GLOB preload_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/preload/*.c)
set(preload_library ${PROJECT_BINARY_DIR}/generated/kperf-heap.so)
set(preload_options -std=gnu17 -O2 -Wall -Wextra -D_GNU_SOURCE -U_FORTIFY_SOURCE -fPIC -fvisibility=hidden
  -fno-omit-frame-pointer -fasynchronous-unwind-tables -fno-stack-protector -fno-builtin-malloc -fno-plt
  -ftls-model=initial-exec ${sysroot_option} $<$<BOOL:${KPERF_WERROR}>:-Werror>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND preload_options -mno-outline-atomics)
endif()
add_custom_command(OUTPUT ${preload_library} COMMAND_EXPAND_LISTS VERBATIM
  DEPENDS ${preload_sources} ${PROJECT_SOURCE_DIR}/preload/report.h ${directory}/heap/channel.h
    ${PROJECT_SOURCE_DIR}/bpf/heap.h ${PROJECT_SOURCE_DIR}/bpf/ring.h
  COMMAND ${CMAKE_C_COMPILER} ${preload_options} -I${PROJECT_SOURCE_DIR}/host -I${PROJECT_BINARY_DIR}/bpf/include
    -shared -nostdlib -Wl,-z,now,-z,noexecstack,--no-as-needed ${preload_sources} -l:libdl.so.2 -o ${preload_library})
kp_embed(kp_sources kp_preloaded_libraries heap ${preload_library})
