# Cross-builds for 64-bit Windows with Debian's g++-mingw-w64-x86-64-posix. See docs/platforms.md.

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
# With its other model of threads, GCC 12 has no std::thread.
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)

# FlatBuffers and xsimd are only headers, so the host's serve. They get a folder to themselves,
# since in /usr/include Linux's headers would hide MinGW's.
set(host_headers ${CMAKE_BINARY_DIR}/host-headers)
file(MAKE_DIRECTORY ${host_headers}/include)
foreach(library flatbuffers xsimd)
  file(CREATE_LINK /usr/include/${library} ${host_headers}/include/${library} SYMBOLIC)
endforeach()

list(APPEND CMAKE_FIND_ROOT_PATH /usr/x86_64-w64-mingw32 ${host_headers})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

set(CMAKE_CROSSCOMPILING_EMULATOR wine)
