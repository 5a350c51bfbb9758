# Adds the coverage flags to a build under --cov. CMake includes this file after each project() command.
# They are set as options of the directory, which still apply if the project overwrites CMAKE_CXX_FLAGS.
if(HARNESS_PROJECT_INCLUDE)
  include("${HARNESS_PROJECT_INCLUDE}")
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${HARNESS_COVERAGE_FLAGS};-fprofile-update=prefer-atomic>")
add_link_options(--coverage)
