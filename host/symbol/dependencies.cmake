kp_use_packages(kp_symbol libdw libelf zlib libdeflate liblzma libzstd)

find_library(IBERTY_LIBRARY iberty REQUIRED)
target_link_libraries(kp_symbol PRIVATE ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})

kp_build_in(kp_symbol MD md)

# For its demangler, whose memory demangle.c bounds. It is not exported, lest a C++ library that is
# loaded later bind to it.
set(demangler ${CMAKE_CURRENT_BINARY_DIR}/libdemangler.a)
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${CMAKE_OBJCOPY} ${CXXABI_ARCHIVE} ${demangler}.new
  --redefine-sym malloc=kp_demangler_malloc --redefine-sym realloc=kp_demangler_realloc
  --redefine-sym free=kp_demangler_free)
file(COPY_FILE ${demangler}.new ${demangler} ONLY_IF_DIFFERENT)
target_link_libraries(kp_symbol PRIVATE ${demangler})
target_link_options(kp_symbol INTERFACE LINKER:--exclude-libs,libdemangler.a)

# Capstone is loaded on first use, so only its headers are needed here.
find_path(CAPSTONE_INCLUDE_DIR capstone/capstone.h REQUIRED)
target_include_directories(kp_symbol SYSTEM PRIVATE ${CAPSTONE_INCLUDE_DIR})
