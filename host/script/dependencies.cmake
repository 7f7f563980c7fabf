pkg_check_modules(luajit REQUIRED luajit)
# luv's pkg-config file would bring in PUC Lua.
find_path(LUV_INCLUDE_DIR luv/luv.h PATH_SUFFIXES lua5.1 REQUIRED)
find_file(ARGPARSE_SOURCE argparse.lua PATH_SUFFIXES share/lua/5.1 REQUIRED)
target_include_directories(kp_script SYSTEM PRIVATE ${luajit_INCLUDE_DIRS} ${LUV_INCLUDE_DIR})
kp_build_in(kp_script LUV lua5.1-luv luv)
kp_build_in(kp_script CJSON lua5.1-cjson)
kp_build_in(kp_script LUAJIT luajit-5.1)
kp_build_in(kp_script UV uv_a uv)
# The C modules that scripts require find Lua's functions in the host.
target_link_options(kp_script INTERFACE LINKER:--export-dynamic-symbol=lua*)

# Debian 12 ships llhttp as C source for all architectures, and later systems as a library.
if(NOT LLHTTP_INCLUDE_DIR)
  message(FATAL_ERROR "llhttp is missing: docs/installing.md says where it comes from.")
endif()
find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS ${LLHTTP_PACKAGE}/usr/share/llhttp NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
target_include_directories(kp_script SYSTEM PRIVATE ${LLHTTP_INCLUDE_DIR})
if(LLHTTP_SOURCE_DIR)
  set(llhttp_sources llhttp.c api.c http.c)
  list(TRANSFORM llhttp_sources PREPEND ${LLHTTP_SOURCE_DIR}/)
  set_source_files_properties(${llhttp_sources} PROPERTIES COMPILE_OPTIONS -w)
  target_sources(kp_script PRIVATE ${llhttp_sources})
else()
  kp_build_in(kp_script LLHTTP llhttp)
endif()

# Every file under lua/kperf.
set(lua_root ${PROJECT_SOURCE_DIR}/lua)
file(GLOB_RECURSE lua_files CONFIGURE_DEPENDS RELATIVE ${lua_root} ${lua_root}/kperf/*)

# Modules go in as bytecode, which saves a quarter of the start-up. It is the same for x86-64 and
# arm64. Tools stay text, like any script.
set(compiler ${PROJECT_SOURCE_DIR}/host/cmake/bytecode.lua)
foreach(name IN LISTS lua_files ITEMS argparse.lua)
  set(file ${lua_root}/${name})
  if(name STREQUAL argparse.lua)
    set(file ${ARGPARSE_SOURCE})
  endif()
  if(name MATCHES "\\.lua$" AND NOT name MATCHES "^kperf/tools/")
    string(REPLACE "/" "." flat_name ${name})
    set(bytecode ${PROJECT_BINARY_DIR}/generated/${flat_name}c)
    add_custom_command(OUTPUT ${bytecode} DEPENDS ${file} ${compiler}
      COMMAND ${LUAJIT} ${compiler} ${file} @builtin/${name} ${bytecode} VERBATIM)
    set(file ${bytecode})
  endif()
  list(APPEND embedded_lua ${name} ${file})
endforeach()

# The scripts and styles of reports.
file(GLOB_RECURSE web_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/web/*.js ${PROJECT_SOURCE_DIR}/web/*.css)
foreach(name IN LISTS web_files)
  list(APPEND embedded_lua ${name} ${PROJECT_SOURCE_DIR}/${name})
endforeach()
kp_embed(kp_script kp_lua_files ${embedded_lua})

# bindings/NAME.c defines kp_bind_NAME, which Lua requires as kperf.native.NAME.
file(GLOB bindings CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/bindings/*.c)
list(TRANSFORM bindings REPLACE ".*/(.+)\\.c" "KP_BINDING(\\1)\n")
string(JOIN "" bindings ${bindings})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/script/bindings.inc CONTENT "${bindings}")
target_include_directories(kp_script PRIVATE ${PROJECT_BINARY_DIR}/generated)
