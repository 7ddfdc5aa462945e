# Cross-builds with Zig's Clang for NNPLAY_TARGET, such as aarch64-macos, x86_64-linux-musl or
# x86_64-windows-gnu. See docs/platforms.md.

find_program(NNPLAY_ZIG NAMES zig python-zig REQUIRED NO_CMAKE_FIND_ROOT_PATH)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES NNPLAY_TARGET NNPLAY_ZIG)

if(NOT NNPLAY_TARGET MATCHES "^(x86_64|aarch64)-(linux|macos|windows)")
  message(FATAL_ERROR "Set NNPLAY_TARGET to x86_64 or aarch64, a hyphen, and linux-musl, linux-gnu, "
                      "macos or windows-gnu")
endif()
set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_MATCH_1})
if(CMAKE_MATCH_2 STREQUAL "linux")
  set(CMAKE_SYSTEM_NAME Linux)
elseif(CMAKE_MATCH_2 STREQUAL "macos")
  set(CMAKE_SYSTEM_NAME Darwin)
else()
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_CROSSCOMPILING_EMULATOR wine)
endif()

# CMake wants each tool to be a program of its own.
function(nnplay_zig_tool variable tool)
  set(script ${CMAKE_BINARY_DIR}/zig/zig-${tool})
  list(JOIN ARGN " " words)
  file(CONFIGURE OUTPUT ${script} CONTENT "#!/bin/sh\nexec '${NNPLAY_ZIG}' ${tool} ${words} \"$@\"\n")
  file(CHMOD ${script} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(${variable} ${script} CACHE FILEPATH "")
endfunction()
# Unless told, Zig adds debug information, and UBSan to unoptimised code.
set(flags -target ${NNPLAY_TARGET} -g0 -fno-sanitize=undefined)
nnplay_zig_tool(CMAKE_C_COMPILER cc ${flags})
# With C++20's modules on, Apple's math.h and this libc++ lose the macros of float.h between them.
nnplay_zig_tool(CMAKE_CXX_COMPILER c++ ${flags} -Xclang -fno-cxx-modules)
nnplay_zig_tool(CMAKE_AR ar)
nnplay_zig_tool(CMAKE_RANLIB ranlib)

set(NNPLAY_CCACHE OFF) # Zig has a cache of its own
set(NNPLAY_SEAL_KERNELS OFF CACHE BOOL "The host's ld and objcopy are not Zig's")
include(${CMAKE_CURRENT_LIST_DIR}/HostHeaders.cmake)
