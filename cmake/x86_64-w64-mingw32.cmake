# Cross-builds for 64-bit Windows with Debian's g++-mingw-w64-x86-64-posix. See docs/platforms.md.

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
# With its other model of threads, GCC 12 has no std::thread.
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)

list(APPEND CMAKE_FIND_ROOT_PATH /usr/x86_64-w64-mingw32)
include(${CMAKE_CURRENT_LIST_DIR}/HostHeaders.cmake)

set(CMAKE_CROSSCOMPILING_EMULATOR wine)
