# Read after each project() command of a build under --cov. Options of the directory outlast a project that sets
# CMAKE_CXX_FLAGS itself.
if(HARNESS_PROJECT_INCLUDE)
  include("${HARNESS_PROJECT_INCLUDE}")
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${HARNESS_COVERAGE_FLAGS};-fprofile-update=prefer-atomic>")
add_link_options(--coverage)
