# One object library per instruction set. simd/ is compiled into each set but the portable one.

include(../cmake/Isolate.cmake)

# With a sanitizer's checks in every unrolled loop, the kernels would take many minutes to compile.
if(NNPLAY_SANITIZE)
  set(optimised -O1)
else()
  set(optimised -O3)
endif()
# No exception passes through a kernel. A debugger finds its frames in the debug information.
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" AND NOT NNPLAY_SANITIZE)
  list(APPEND optimised -fno-asynchronous-unwind-tables -fno-unwind-tables)
endif()

nnplay_sources(portable_sources portable)
add_library(nnplay_kernels_portable OBJECT ${portable_sources})
# Constants are folded on these kernels, and must not depend on the host's FMA.
target_compile_options(nnplay_kernels_portable PRIVATE ${optimised} -pedantic -ffp-contract=off)

if(NOT NNPLAY_SANITIZE)
  # Only the layers' tiles gain from -O3, which doubles the others.
  # A loop's last few elements are not worth a second, narrower vector loop.
  set(vectorised -fvect-cost-model=dynamic --param=vect-epilogues-nomask=0)
  set(plain_loops ${portable_sources})
  list(FILTER plain_loops EXCLUDE REGEX "/(depthwise|integer|product)\\.c$")
  set_source_files_properties(${plain_loops} PROPERTIES COMPILE_OPTIONS
                              "-O2;$<$<C_COMPILER_ID:GNU>:${vectorised}>")
endif()
if(NNPLAY_KERNELS AND NOT "portable" IN_LIST NNPLAY_KERNELS)
  # What is left of them serves a vector set's rare cases, but for the copies.
  list(FILTER portable_sources EXCLUDE REGEX "/copy\\.c$")
  set_source_files_properties(${portable_sources} PROPERTIES COMPILE_OPTIONS -Os)
endif()

add_library(nnplay_cpu_features OBJECT cpu_features.cpp)

add_library(nnplay_kernels INTERFACE)
target_sources(nnplay_kernels INTERFACE $<TARGET_OBJECTS:nnplay_kernels_portable>
               $<TARGET_OBJECTS:nnplay_cpu_features>)

# Adds the table nnp_kernels_<name>, and with DOT also nnp_kernels_<name>_dot, from the sources in
# FOLDERS but for those of simd/ that start as in WITHOUT, compiled with OPTIONS.
function(nnplay_add_kernel_set name)
  if(NNPLAY_KERNELS AND NOT name IN_LIST NNPLAY_KERNELS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 set "DOT" "" "FOLDERS;WITHOUT;OPTIONS")
  set(objects nnplay_kernels_${name})
  set(table nnp_kernels_${name})
  find_path(NNPLAY_XSIMD_INCLUDE xsimd/xsimd.hpp REQUIRED)
  nnplay_sources(sources ${set_FOLDERS})
  foreach(file ${set_WITHOUT})
    list(FILTER sources EXCLUDE REGEX "/kernels/simd/${file}")
  endforeach()
  add_library(${objects} OBJECT ${sources})
  # Their loops wait for memory or are unrolled by hand, so -O3 would only make them larger.
  list(FILTER sources INCLUDE REGEX "/simd/(typed/|map|product/plain_product)")
  if(NOT NNPLAY_SANITIZE)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O2)
  endif()
  target_include_directories(${objects} SYSTEM PRIVATE ${NNPLAY_XSIMD_INCLUDE})
  target_compile_options(${objects} PRIVATE ${optimised} ${set_OPTIONS} -ffp-contract=off
                         -fno-exceptions -fno-math-errno)
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND NOT NNPLAY_SANITIZE)
    # Clang's `flatten` goes only one call deep, and a call that is left puts the sums in memory.
    target_compile_options(${objects} PRIVATE "SHELL:-mllvm -inline-threshold=5000")
    # The loops that gain from unrolling ask for it. The others would only grow.
    target_compile_options(${objects} PRIVATE "SHELL:-mllvm -unroll-runtime=false")
  endif()
  target_compile_definitions(${objects} PRIVATE NNP_ISA=${name} NNP_ISA_NAME="${name}"
                             NNP_ISA_TABLE=${table})
  if(set_DOT)
    target_compile_definitions(${objects} PRIVATE NNP_ISA_DOT_TABLE=${table}_dot)
  endif()

  if(NNPLAY_SEAL_KERNELS)
    nnplay_seal(${objects} ${name})
  elseif(set_OPTIONS)
    nnplay_keep_apart_by_name(${objects} ${name})
  else()
    # It is compiled for the same CPUs as everything else.
    target_sources(nnplay_kernels INTERFACE $<TARGET_OBJECTS:${objects}>)
  endif()
endfunction()

if(NOT NNPLAY_VECTOR_KERNELS)
  message(STATUS "Building with the portable kernels only")
elseif(EMSCRIPTEN)
  nnplay_add_kernel_set(simd128 FOLDERS simd128 simd)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # The sources choose their vectors by the compiler's macros, which -march=native would widen.
  nnplay_add_kernel_set(avx2 DOT FOLDERS avx2 x86 simd OPTIONS -mavx2 -mfma -mf16c -mno-avx512f)
  nnplay_add_kernel_set(
    avx512 DOT
    FOLDERS avx512 x86 simd
    WITHOUT small_transpose copy pool signal product/pack product/thin_product typed/ # see borrowed.cpp
    OPTIONS -mavx512f -mavx512cd -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c
            # GCC 12 warns of its own intrinsics' undefined operands.
            "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
  # GCC would keep pointers in the spare vector registers. To read one back waits behind a tile's
  # multiplications, which costs a shallow layer up to 8%.
  include(CheckCXXCompilerFlag)
  set(spill_to_stack "-mtune-ctrl=^inter_unit_moves_to_vec,^inter_unit_moves_from_vec")
  check_cxx_compiler_flag(${spill_to_stack} NNPLAY_HAS_TUNE_CTRL)
  if(NNPLAY_HAS_TUNE_CTRL AND TARGET nnplay_kernels_avx512)
    target_compile_options(nnplay_kernels_avx512 PRIVATE ${spill_to_stack})
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  nnplay_add_kernel_set(neon DOT FOLDERS neon simd)
  # GCC takes several times longer over xsimd's NEON headers than over a kernel.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND TARGET nnplay_kernels_neon)
    target_precompile_headers(nnplay_kernels_neon PRIVATE <xsimd/xsimd.hpp>)
  endif()
endif()

foreach(name ${NNPLAY_KERNELS})
  if(NOT TARGET nnplay_kernels_${name})
    message(FATAL_ERROR "NNPLAY_KERNELS: there is no kernel set \"${name}\" for "
                        "${CMAKE_SYSTEM_PROCESSOR}. docs/platforms.md lists them.")
  endif()
endforeach()
