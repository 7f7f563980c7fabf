# Makes a static library kp_NAME of each directory, linked to the one before it.
#
# A layer's include directory holds only a link to its own directory, so including a header of a
# higher layer fails to compile. A directory's dependencies.cmake names the libraries that it uses.
function(kp_add_layers)
  set(below kp_options)
  foreach(layer IN LISTS ARGN)
    set(directory ${CMAKE_CURRENT_SOURCE_DIR}/${layer})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${directory}/*.[ch])
    if(NOT sources)
      continue()
    endif()
    set(view ${PROJECT_BINARY_DIR}/layers/${layer})
    file(MAKE_DIRECTORY ${view})
    file(CREATE_LINK ${directory} ${view}/${layer} SYMBOLIC)

    add_library(kp_${layer} STATIC ${sources})
    set_target_properties(kp_${layer} PROPERTIES LINKER_LANGUAGE C)
    target_include_directories(kp_${layer} PUBLIC ${view})
    target_link_libraries(kp_${layer} PUBLIC ${below})
    file(GLOB dependencies CONFIGURE_DEPENDS ${directory}/dependencies.cmake)
    if(dependencies)
      include(${dependencies})
    endif()
    set(below kp_${layer})
  endforeach()
endfunction()

# Links `target` to pkg-config modules, whose headers it keeps to itself. A program with the property
# KPERF_SELF_CONTAINED gets their archives.
function(kp_use_packages target)
  foreach(package IN LISTS ARGN)
    pkg_check_modules(${package} REQUIRED IMPORTED_TARGET GLOBAL ${package})
    list(TRANSFORM ${package}_LINK_LIBRARIES REPLACE "\\.so$" .a OUTPUT_VARIABLE archives)
    target_link_libraries(${target} PRIVATE
      "$<IF:$<BOOL:$<TARGET_PROPERTY:KPERF_SELF_CONTAINED>>,${archives},PkgConfig::${package}>")
  endforeach()
endfunction()

# kp_build_in(target LABEL NAME...): links to KPERF_LABEL_LIBRARY, or else the first NAME found.
#
# Each shared library slows the start of the host and of every supervisor, so this takes an archive if
# there is one. It is not for what reads a profiled process's files, which updates must reach.
function(kp_build_in target label)
  set(names ${ARGN})
  if(KPERF_STATIC)
    list(TRANSFORM names REPLACE ".+" "lib\\0.a")
    list(APPEND names ${ARGN})
  endif()
  find_library(KPERF_${label}_LIBRARY NAMES ${names} NO_CACHE REQUIRED)
  target_link_libraries(${target} PRIVATE ${KPERF_${label}_LIBRARY})
endfunction()
