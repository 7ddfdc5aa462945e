# What every target needs under Emscripten. web/ links the module.

set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
# The shared library is never built here, but CMake would make it a second libnnplay.a.
set_property(GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS TRUE)
add_compile_options(-msimd128 -fwasm-exceptions -sSUPPORT_LONGJMP=0)
# The module is downloaded. The vector kernels ask for speed themselves.
string(APPEND CMAKE_CXX_FLAGS_RELEASE " -Oz")
# Above -O1 the link would give wasm-opt flags that conda-forge's lacks, so web/ runs it.
string(APPEND CMAKE_EXE_LINKER_FLAGS_RELEASE " -O1")
# Up to 2 GiB, JavaScript gets every address as a positive number.
add_link_options(-fwasm-exceptions -sSUPPORT_LONGJMP=0 -sASSERTIONS=0 -sAUTO_NATIVE_LIBRARIES=0
                 -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=2GB -sSTACK_SIZE=1MB -sINITIAL_HEAP=1MB)

# FlatBuffers and xsimd are only headers, so the host's serve. They are linked into a folder of
# their own, since the host's C library lies beside them.
set(borrowed ${PROJECT_BINARY_DIR}/host_headers)
file(MAKE_DIRECTORY ${borrowed})
foreach(header flatbuffers/flatbuffers.h xsimd/arch/xsimd_wasm.hpp)
  string(REGEX MATCH "^[a-z]+" library ${header})
  string(TOUPPER ${library} name)
  find_path(NNPLAY_HOST_${name} ${header} PATHS ENV CONDA_PREFIX /usr /usr/local
            PATH_SUFFIXES include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  file(CREATE_LINK ${NNPLAY_HOST_${name}}/${library} ${borrowed}/${library} SYMBOLIC)
  set(NNPLAY_${name}_INCLUDE ${borrowed})
endforeach()
