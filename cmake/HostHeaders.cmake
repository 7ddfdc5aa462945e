# For toolchain files whose target has another C library than the host. FlatBuffers and xsimd are only
# headers, so the host's serve. They get a folder to themselves, since the host's C headers lie
# beside them and would hide the target's.

set(NNPLAY_HOST_INCLUDE /usr/include CACHE PATH "Where the host has flatbuffers/ and xsimd/")
set(host_headers ${CMAKE_BINARY_DIR}/host-headers)
file(MAKE_DIRECTORY ${host_headers}/include)
foreach(library flatbuffers xsimd)
  file(CREATE_LINK ${NNPLAY_HOST_INCLUDE}/${library} ${host_headers}/include/${library} SYMBOLIC)
endforeach()

list(APPEND CMAKE_FIND_ROOT_PATH ${host_headers})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
