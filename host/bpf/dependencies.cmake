pkg_check_modules(libbpf REQUIRED libbpf)
target_include_directories(kp_bpf SYSTEM PRIVATE ${libbpf_INCLUDE_DIRS})
kp_build_in(kp_bpf BPF bpf)
kp_use_packages(kp_bpf libelf zlib)

# bpf/NAME.bpf.c is embedded as NAME. The objects serve x86-64 and arm64 alike.
set(bpf_root ${PROJECT_SOURCE_DIR}/bpf)
file(GLOB bpf_sources CONFIGURE_DEPENDS ${bpf_root}/*.bpf.c)
file(GLOB_RECURSE bpf_headers CONFIGURE_DEPENDS ${bpf_root}/*.h)
list(TRANSFORM libbpf_INCLUDE_DIRS PREPEND -idirafter OUTPUT_VARIABLE bpf_includes)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bpf)
function(kp_bpf_object name source)
  set(object ${PROJECT_BINARY_DIR}/bpf/${name}.bpf.o)
  # -g gives the BTF that relocation needs. Linking then leaves the DWARF behind.
  add_custom_command(OUTPUT ${object} DEPENDS ${bpf_sources} ${bpf_headers} COMMAND_EXPAND_LISTS VERBATIM
    COMMAND ${BPF_CLANG} -target bpfel -O2 -g -Wall $<$<BOOL:${KPERF_WERROR}>:-Werror> ${ARGN}
      -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -fdebug-compilation-dir=. -nostdlibinc ${bpf_includes}
      -idirafter ${CMAKE_SYSROOT}/usr/include
      -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
      -c ${source} -o ${object}.full
    COMMAND ${BPF_TOOL} gen object ${object} ${object}.full
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(bpf_objects ${bpf_objects} ${name} ${object} PARENT_SCOPE)
endfunction()
foreach(source IN LISTS bpf_sources)
  get_filename_component(name ${source} NAME_WE)
  if(NOT name STREQUAL library_stack) # only the baseline has it
    kp_bpf_object(${name} ${source})
  endif()
endforeach()
# These are built again for Linux 5.10, as NAME.baseline: see bpf/baseline.h.
foreach(name count count_tasks faults files heap library library_stack offcpu scope scope_tasks spans syscalls)
  kp_bpf_object(${name}.baseline ${bpf_root}/${name}.bpf.c -DKP_BASELINE=true -mcpu=v1)
endforeach()
kp_embed(kp_bpf kp_bpf_objects ${bpf_objects})

# The system calls that the C library's headers know for this architecture.
kp_macros_of(sys/syscall.h macros)
string(REGEX MATCHALL "#define SYS_[a-z0-9_]+" syscalls "${macros}")
list(SORT syscalls)
list(TRANSFORM syscalls REPLACE "#define SYS_(.+)" "KP_SYSCALL(\\1)\n")
string(JOIN "" syscalls ${syscalls})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/bpf/include/syscalls.inc CONTENT "${syscalls}")
