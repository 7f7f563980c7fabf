# The tarball's binary: the host's objects, linked again with every library built in, and against the
# older glibc that is unpacked at KPERF_TARBALL_SYSROOT. scripts/package sets that.
add_executable(kperf-lua-tarball EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/host/main.c dlopen.c glibc.c)
set_target_properties(kperf-lua-tarball PROPERTIES KPERF_SELF_CONTAINED ON)
target_link_libraries(kperf-lua-tarball PRIVATE kp_script)

if(KPERF_TARBALL_SYSROOT)
  set(old_libraries ${KPERF_TARBALL_SYSROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  target_link_options(kperf-lua-tarball PRIVATE
    --sysroot=${KPERF_TARBALL_SYSROOT} -B${old_libraries} -L${old_libraries}
    -L${KPERF_TARBALL_SYSROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}
    LINKER:--wrap=dlopen,--push-state,--no-as-needed,-lpthread,--pop-state)
  # libdw's archive refers to it.
  target_link_options(kperf-lua-tarball PRIVATE LINKER:--undefined=BZ2_bzDecompress,-l:libbz2.a)
endif()

kp_macros_of(errno.h macros)
string(REGEX MATCHALL "#define E[A-Z0-9]+ [0-9]" errnos "${macros}")
list(SORT errnos)
list(TRANSFORM errnos REPLACE "#define (.+) ." "KP_ERRNO(\\1)\n")
string(JOIN "" errnos ${errnos})
file(CONFIGURE OUTPUT errnos.inc CONTENT "${errnos}")
target_include_directories(kperf-lua-tarball PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
