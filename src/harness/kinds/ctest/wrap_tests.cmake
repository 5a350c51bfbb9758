# Has ctest start each test through HARNESS_WRAPPER, which holds CMake code for its words.
# The arguments go on as code too, since a list would split one with a semicolon and drop an empty one.
cmake_policy(VERSION 3.18)
function(add_test name)
  set(code "_add_test(\"\${name}\" ${HARNESS_WRAPPER}")
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE 1 ${last})
    string(APPEND code " \"\${ARGV${index}}\"")
  endforeach()
  # A program that is named from the test's directory may have to be found from another.
  if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/${ARGV1}" AND NOT IS_DIRECTORY "${CMAKE_CURRENT_LIST_DIR}/${ARGV1}")
    set(ARGV1 "${CMAKE_CURRENT_LIST_DIR}/${ARGV1}")
  endif()
  if(ARGV1 STREQUAL "NOT_AVAILABLE")
    _add_test("${name}" NOT_AVAILABLE)
  else()
    cmake_language(EVAL CODE "${code})")
  endif()
endfunction()
