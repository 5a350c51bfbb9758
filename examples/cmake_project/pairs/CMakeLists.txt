# Two programs for each chain: NAME_codegen writes a kernel, and NAME_e2e is built from it and checks it.

foreach(stage codegen e2e)
  add_library(${stage} OBJECT EXCLUDE_FROM_ALL ${stage}.cpp)
  target_link_libraries(${stage} PUBLIC fuse_chain GTest::gtest_main)
endforeach()

function(add_pair chain suffix emitter library)
  set(kernel ${CMAKE_CURRENT_BINARY_DIR}/${chain}${suffix}_kernel.cpp)
  set(settings ${CMAKE_CURRENT_BINARY_DIR}/${chain}${suffix}_settings.cpp)
  configure_file(settings.cpp.in ${settings} @ONLY)
  add_executable(${chain}_codegen${suffix} EXCLUDE_FROM_ALL ${settings})
  target_link_libraries(${chain}_codegen${suffix} codegen ${library})

  set_source_files_properties(${kernel} PROPERTIES GENERATED ON)
  add_executable(${chain}_e2e${suffix} EXCLUDE_FROM_ALL ${kernel})
  target_link_libraries(${chain}_e2e${suffix} e2e)
endfunction()

# The manifest is the one list of chains.
set(manifest ${PROJECT_SOURCE_DIR}/suites/pairs.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manifest})
file(READ ${manifest} text)
string(REGEX REPLACE ".*\ncases:" "" text "${text}")
string(REGEX MATCHALL "\n  [a-z_]+" chains "${text}")
list(TRANSFORM chains STRIP)
foreach(chain ${chains})
  add_pair(${chain} "" emit fuse_emit)
  if(TARGET fuse_v35)
    add_pair(${chain} _v2 emit_v35 fuse_v35)
  endif()
endforeach()
