# Builds with nnplay, or by itself against an installed copy:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(nnplay_examples LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(nnplay REQUIRED)
endif()

add_executable(example-c play.c)
target_link_libraries(example-c PRIVATE nnplay::nnplay)

add_executable(example-cpp play.cpp)
target_link_libraries(example-cpp PRIVATE nnplay::nnplay)

add_executable(example-vad vad.cpp)
target_link_libraries(example-vad PRIVATE nnplay::nnplay)

# A plug-in needs nnplay's headers, and none of its libraries.
add_library(example-maxout MODULE layers/maxout.c)
target_include_directories(example-maxout
                           PRIVATE $<TARGET_PROPERTY:nnplay::nnplay,INTERFACE_INCLUDE_DIRECTORIES>)
