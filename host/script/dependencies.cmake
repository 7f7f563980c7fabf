kp_use_packages(kp_script luajit libuv)

# luv's pkg-config file would bring in PUC Lua.
find_library(LUV_LIBRARY NAMES lua5.1-luv luv REQUIRED)
find_path(LUV_INCLUDE_DIR luv/luv.h PATH_SUFFIXES lua5.1 REQUIRED)
find_library(CJSON_LIBRARY NAMES lua5.1-cjson REQUIRED)
find_file(ARGPARSE_SOURCE argparse.lua PATH_SUFFIXES share/lua/5.1 REQUIRED)
target_include_directories(kp_script SYSTEM PRIVATE ${LUV_INCLUDE_DIR})
target_link_libraries(kp_script PRIVATE ${LUV_LIBRARY} ${CJSON_LIBRARY})

# Every file under lua/, but for the type definitions of the bindings.
set(lua_root ${PROJECT_SOURCE_DIR}/lua)
file(GLOB_RECURSE lua_files CONFIGURE_DEPENDS RELATIVE ${lua_root} ${lua_root}/kperf/*)
list(FILTER lua_files EXCLUDE REGEX "^kperf/native/")
list(TRANSFORM lua_files REPLACE "(.+)" "\\1;${lua_root}/\\1")
kp_embed(kp_script kp_lua_files argparse.lua ${ARGPARSE_SOURCE} ${lua_files})

# bindings/NAME.c defines kp_bind_NAME, which Lua requires as kperf.native.NAME.
file(GLOB bindings CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/bindings/*.c)
list(TRANSFORM bindings REPLACE ".*/(.+)\\.c" "KP_BINDING(\\1)\n")
string(JOIN "" bindings ${bindings})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/script/bindings.inc CONTENT "${bindings}")
target_include_directories(kp_script PRIVATE ${PROJECT_BINARY_DIR}/generated)
