kp_use_packages(kp_symbol libdw libelf libdeflate liblzma libzstd)

find_library(IBERTY_LIBRARY iberty REQUIRED)
target_link_libraries(kp_symbol PRIVATE ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})
