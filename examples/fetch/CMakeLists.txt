# A project that downloads nnplay and builds its player, with nothing installed beforehand but
# FlatBuffers and xsimd:  cmake -S . -B build -DREPOSITORY=URL -DTAG=main && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(fetching LANGUAGES C CXX)

include(FetchContent)
FetchContent_Declare(nnplay GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${TAG})
FetchContent_MakeAvailable(nnplay)

add_executable(play-cpp ../play.cpp)
target_link_libraries(play-cpp PRIVATE nnplay::nnplay)

add_executable(play-c ../play.c)
target_link_libraries(play-c PRIVATE nnplay::nnplay)
