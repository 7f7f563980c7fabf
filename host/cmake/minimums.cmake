# The oldest of each tool and library that the build can use; docs/installing.md has the reasons.
# All that is too old is named in one line, which the scripts pass on. The layers use the programs
# and files that are found here.

function(kp_too_old text)
  set_property(GLOBAL APPEND PROPERTY kp_too_old "${text}")
endfunction()

function(kp_at_least name found minimum)
  if(found AND found VERSION_LESS minimum)
    kp_too_old("${name} ${found} (needs ${minimum})")
  endif()
endfunction()

# kp_package_at_least(NAME MINIMUM MODULE...): the first of these pkg-config modules that there is.
function(kp_package_at_least name minimum)
  foreach(module IN LISTS ARGN)
    execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --modversion ${module}
      OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(found)
      kp_at_least(${name} ${found} ${minimum})
      return()
    endif()
  endforeach()
endfunction()

# kp_program_at_least(NAME MINIMUM COMMAND...): by the first version that COMMAND prints.
function(kp_program_at_least name minimum)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_QUIET)
  string(REGEX MATCH "[0-9]+\\.[0-9.]+" found "${output}")
  kp_at_least(${name} "${found}" ${minimum})
endfunction()

# For running the compiler by hand.
if(CMAKE_SYSROOT)
  set(sysroot_option --sysroot=${CMAKE_SYSROOT})
endif()

# Sets `result` to the macros that `header` defines, as text.
function(kp_macros_of header result)
  execute_process(COMMAND ${CMAKE_C_COMPILER} ${sysroot_option} -dM -E -include ${header} -x c /dev/null
    OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${macros}" PARENT_SCOPE)
endfunction()

kp_macros_of(features.h macros)
if(macros MATCHES "#define __GLIBC_MINOR__ ([0-9]+)")
  kp_at_least(glibc 2.${CMAKE_MATCH_1} 2.34)
endif()

# Enterprise kernels keep their version and gain features, so this asks for the newest one in use.
kp_macros_of(linux/perf_event.h macros)
if(NOT macros MATCHES PERF_MEM_SNOOPX_PEER)
  kp_too_old("Linux's headers (need 6.1)")
endif()

find_program(BPF_CLANG NAMES clang REQUIRED)
find_program(BPF_TOOL NAMES bpftool PATHS /usr/sbin NO_CMAKE_FIND_ROOT_PATH REQUIRED)
kp_program_at_least(clang 12 ${BPF_CLANG} -dumpversion)
kp_program_at_least(bpftool 5.13 ${BPF_TOOL} version)

kp_package_at_least(libbpf 1.0 libbpf)
kp_package_at_least(elfutils 0.182 libdw)
kp_package_at_least(Capstone 4.0 capstone)
kp_package_at_least(libuv 1.33 libuv)
kp_package_at_least(luv 1.33 lua5.1-luv libluv)
kp_package_at_least(SQLite 3.31 sqlite3)
kp_package_at_least(xxHash 0.8 libxxhash)

# LuaJIT was 2.1.0-beta3 for six years. Its 64-bit references became the default on x86-64 in 2019.
find_program(LUAJIT luajit NO_CMAKE_FIND_ROOT_PATH REQUIRED)
execute_process(COMMAND ${LUAJIT} -e "assert(jit.version_num >= 20100 and require('ffi').abi('gc64'))"
  RESULT_VARIABLE failed ERROR_QUIET)
if(failed)
  kp_too_old("LuaJIT (needs 2.1 with GC64)")
endif()

# Debian 12 has it as C source in node-llhttp, which may be installed, or unpacked at LLHTTP_PACKAGE.
find_path(LLHTTP_INCLUDE_DIR llhttp.h PATHS ${LLHTTP_PACKAGE}/usr/share/include/llhttp
  CMAKE_FIND_ROOT_PATH_BOTH NO_CACHE)
if(LLHTTP_INCLUDE_DIR)
  file(STRINGS ${LLHTTP_INCLUDE_DIR}/llhttp.h major REGEX "define LLHTTP_VERSION_MAJOR")
  string(REGEX MATCH "[0-9]+$" major "${major}")
  kp_at_least(llhttp "${major}" 2)
endif()

# The archive has no version, but its demangler has a class for each construct that it knows.
file(GLOB llvm_libraries RELATIVE ${CMAKE_SYSROOT}/ ${CMAKE_SYSROOT}/usr/lib/llvm-*/lib)
list(SORT llvm_libraries COMPARE NATURAL ORDER DESCENDING)
list(TRANSFORM llvm_libraries PREPEND /)
find_library(CXXABI_ARCHIVE libc++abi.a HINTS ${llvm_libraries} NO_CACHE)
if(CXXABI_ARCHIVE)
  file(STRINGS ${CXXABI_ARCHIVE} knows_constraints REGEX ConstrainedTypeTemplateParamDecl LIMIT_COUNT 1)
endif()
if(NOT knows_constraints)
  kp_too_old("libc++abi.a (needs 18)")
endif()

get_property(too_old GLOBAL PROPERTY kp_too_old)
if(too_old)
  list(JOIN too_old ", " too_old)
  message(NOTICE "Too old to build with: ${too_old}. Upgrade, or use the tarball: see docs/installing.md.")
  message(FATAL_ERROR "A tool or library is too old.")
endif()
