# libpfm4 is loaded on first use, so only its headers are needed here.
find_path(PFM_INCLUDE_DIR perfmon/pfmlib_perf_event.h REQUIRED)
target_include_directories(kp_pmu SYSTEM PRIVATE ${PFM_INCLUDE_DIR})
target_link_libraries(kp_pmu PRIVATE ${CMAKE_DL_LIBS})
