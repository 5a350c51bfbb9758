cmake_minimum_required(VERSION 3.21)
project(fuse CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
option(ENABLE_TEST "Build the tests" OFF)
set(ASCEND_INSTALL_PATH "" CACHE PATH "The toolkit, if there is one")
set(ASCEND_3RD_LIB_PATH "" CACHE PATH "Where to look for GoogleTest first")

add_library(fuse_chain STATIC src/chain.cpp)
target_include_directories(fuse_chain PUBLIC include)

add_library(fuse_emit SHARED src/emit.cpp)
target_link_libraries(fuse_emit PUBLIC fuse_chain)
target_compile_definitions(fuse_emit PRIVATE TOOLKIT="${ASCEND_INSTALL_PATH}")

if(EXISTS ${PROJECT_SOURCE_DIR}/src/v35)
  add_library(fuse_v35 STATIC src/v35/emit.cpp)
  target_link_libraries(fuse_v35 PUBLIC fuse_emit)
endif()

if(ENABLE_TEST)
  enable_testing()
  find_package(GTest REQUIRED CONFIG HINTS ${ASCEND_3RD_LIB_PATH})
  add_subdirectory(tests)
  add_subdirectory(pairs)
endif()
