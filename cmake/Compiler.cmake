# Language levels, warnings and helpers that every target of the project shares.

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Kernels ask for -O3 themselves. Elsewhere it only makes the library larger and the build longer.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# A project that adds this one often names no build type, and does not mean "slow" by that.
add_compile_options($<$<CONFIG:>:-O2>)
add_compile_definitions($<$<CONFIG:>:NDEBUG>)

find_program(NNPLAY_CCACHE ccache)
if(PROJECT_IS_TOP_LEVEL AND NNPLAY_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER ${NNPLAY_CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${NNPLAY_CCACHE})
endif()

# Designated initialisers leave fields to their defaults on purpose, and extents are signed while
# the standard containers' sizes are not.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                    -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports these falsely inside std::string, std::vector and std::optional.
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict;-Wno-maybe-uninitialized;-Wno-array-bounds>"
    "$<$<COMPILE_LANGUAGE:CXX>:-Wno-stringop-overflow;-Wno-stringop-overread>")
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Where every CPU has FMA, compilers fuse at will, and a coordinate would round otherwise.
  add_compile_options(-ffp-contract=off $<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # This GCC spills AVX's vectors with aligned moves, to a stack that it aligns only to 16 bytes.
  add_compile_options(-Wa,-muse-unaligned-vector-move)
endif()
if(MINGW)
  # So that nothing needs MinGW's own DLLs beside it.
  add_link_options(-static)
endif()
if(NNPLAY_WERROR)
  add_compile_options(-Werror)
endif()

# Internal headers are included by their path from the root: "kernels/kernels.h".
include_directories(${PROJECT_SOURCE_DIR})

# Sets `variable` to the C and C++ sources under the given folders. Of subfolders posix/,
# windows/ and emscripten/, it takes the target's.
function(nnplay_sources variable)
  set(sources)
  foreach(folder ${ARGN})
    file(GLOB_RECURSE found CONFIGURE_DEPENDS ${folder}/*.c ${folder}/*.cpp)
    list(APPEND sources ${found})
  endforeach()
  if(WIN32)
    list(FILTER sources EXCLUDE REGEX "/(posix|emscripten)/[^/]*$")
  elseif(EMSCRIPTEN)
    list(FILTER sources EXCLUDE REGEX "/(posix|windows)/[^/]*$")
  else()
    list(FILTER sources EXCLUDE REGEX "/(windows|emscripten)/[^/]*$")
  endif()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Compiles each folder of the target's C++ as one unit, but for the files in ARGN. Most of a unit's
# time goes to the standard headers, so this builds and lints several times faster. Its price is that
# a file's private names must differ from those of its neighbours.
function(nnplay_compile_by_folder target)
  if(NOT NNPLAY_UNITY)
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE relative)
    if(NOT relative IN_LIST ARGN)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  set_target_properties(
    ${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()
