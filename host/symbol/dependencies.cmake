kp_use_packages(kp_symbol libdw libelf libdeflate liblzma libzstd)

find_library(IBERTY_LIBRARY iberty REQUIRED)
target_link_libraries(kp_symbol PRIVATE ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})

# Capstone is loaded on first use, so only its headers are needed here.
find_path(CAPSTONE_INCLUDE_DIR capstone/capstone.h REQUIRED)
target_include_directories(kp_symbol SYSTEM PRIVATE ${CAPSTONE_INCLUDE_DIR})
