# Redefines add_test, so that ctest starts each test through a wrapper. _add_test is the original.
# HARNESS_WRAPPER holds the wrapper's words as quoted CMake code. The test's arguments are passed on as code
# too, since a list would split one that has a semicolon, and drop an empty one.
cmake_policy(VERSION 3.18)
function(add_test name)
  set(code "_add_test(\"\${name}\" ${HARNESS_WRAPPER}")
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE 1 ${last})
    string(APPEND code " \"\${ARGV${index}}\"")
  endforeach()
  # A program's path may be relative to the test's directory, and the wrapper may run in another.
  if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/${ARGV1}" AND NOT IS_DIRECTORY "${CMAKE_CURRENT_LIST_DIR}/${ARGV1}")
    set(ARGV1 "${CMAKE_CURRENT_LIST_DIR}/${ARGV1}")
  endif()
  if(ARGV1 STREQUAL "NOT_AVAILABLE")
    _add_test("${name}" NOT_AVAILABLE)
  else()
    cmake_language(EVAL CODE "${code})")
  endif()
endfunction()
