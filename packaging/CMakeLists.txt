# What is installed beside the binary, and the packages that CPack makes of it all.
# The unit names the binary, whose place is known only as it is installed.
install(CODE "
  set(BINDIR [[${CMAKE_INSTALL_BINDIR}]])
  cmake_path(ABSOLUTE_PATH BINDIR BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\" NORMALIZE)
  configure_file([[${CMAKE_CURRENT_SOURCE_DIR}/kperf-lua-serve.service.in]]
    [[${CMAKE_CURRENT_BINARY_DIR}/kperf-lua-serve.service]] @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kperf-lua-serve.service DESTINATION lib/systemd/system)

install(FILES kperf-lua.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion.bash RENAME kperf-lua DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# zsh looks in site-functions, but on Debian only under /usr/local; packages use vendor-completions.
foreach(directory site-functions vendor-completions)
  install(FILES completion.zsh RENAME _kperf-lua DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${directory})
endforeach()

# The annotated sources are the definitions for editors. The binary does not read them.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/lua DESTINATION ${CMAKE_INSTALL_DATADIR}/kperf-lua
  FILES_MATCHING PATTERN "*.lua")
install(DIRECTORY ${PROJECT_SOURCE_DIR}/scripts/examples DESTINATION ${CMAKE_INSTALL_DATADIR}/kperf-lua)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})
# The terms of the libraries that are built in, where Debian's packages give them.
string(REGEX MATCH "llvm(-[0-9]+)" _ ${CXXABI_ARCHIVE})
foreach(package libbpf-dev libc++abi${CMAKE_MATCH_1}-dev libiberty-dev libmd-dev libluajit-5.1-dev libsqlite3-dev libutf8proc-dev
    libuv1-dev libxxhash-dev lua-argparse lua-cjson-dev lua-luv-dev libllhttp-dev)
  install(FILES /usr/share/doc/${package}/copyright RENAME ${package} DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses OPTIONAL)
endforeach()
install(FILES ${LLHTTP_PACKAGE}/usr/share/doc/node-llhttp/copyright RENAME llhttp
  DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses OPTIONAL)

add_subdirectory(tarball)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME kperf-lua-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The kperf-lua project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "profiling host that is scripted in Lua")
set(CPACK_PACKAGE_DESCRIPTION "Counters, samples, BPF probes, Arm SPE and triggers as objects in a Lua script.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "lua-busted, libc6-dbg")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
else()
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
endif()
# dpkg-shlibdeps finds what is linked. These are loaded on first use.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
pkg_check_modules(capstone REQUIRED QUIET capstone)
string(REGEX MATCH "^[0-9]+" capstone_major ${capstone_VERSION})
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcapstone${capstone_major}, libdebuginfod1, libedit2, libpfm4")
include(CPack)
