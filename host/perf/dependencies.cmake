# libpfm4 is loaded on first use, so only its headers are needed here.
find_path(PFM_INCLUDE_DIR perfmon/pfmlib_perf_event.h REQUIRED)
target_include_directories(kp_perf SYSTEM PRIVATE ${PFM_INCLUDE_DIR})
target_link_libraries(kp_perf PRIVATE ${CMAKE_DL_LIBS})
