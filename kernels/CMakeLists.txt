# One object library per instruction set. simd/ is compiled into each set but the portable one.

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

add_library(nnplay_kernels INTERFACE)
target_sources(nnplay_kernels INTERFACE $<TARGET_OBJECTS:nnplay_kernels_portable>)

# An inline function that was compiled for one set must never be merged with another file's copy,
# or an older CPU would run it. So the set becomes one object, with only its tables global.
function(nnplay_seal sealed objects table)
  if(WIN32)
    # The first link leaves an undefined twin of each symbol that it merged, which the final one
    # would bind to anybody's copy; a second resolves them. New flags make a COMDAT section ordinary.
    set(link_again COMMAND ${CMAKE_LINKER} -r -o ${sealed}.again ${sealed}
                   COMMAND ${CMAKE_COMMAND} -E rename ${sealed}.again ${sealed})
    set(unshare --set-section-flags=.text$*=alloc,load,readonly,code
                --set-section-flags=.[prx]data$*=alloc,load,readonly,data
                --set-section-flags=.data$*=alloc,load,data)
  else()
    set(link_again)
    set(unshare --remove-section=.group)
  endif()
  add_custom_command(
    OUTPUT ${sealed}
    COMMAND ${CMAKE_LINKER} -r -o ${sealed}
            "$<FILTER:$<TARGET_OBJECTS:${objects}>,EXCLUDE,cmake_pch>"
    ${link_again}
    COMMAND ${CMAKE_OBJCOPY} ${unshare} --keep-global-symbol=${table}
            --keep-global-symbol=${table}_dot ${sealed}
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM
    COMMENT "Sealing ${table}")
endfunction()

# Adds the table nnp_kernels_<name>, and with DOT also nnp_kernels_<name>_dot, from the sources in
# FOLDERS but for those of simd/ that start as in WITHOUT, compiled with OPTIONS.
function(nnplay_add_kernel_set name)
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

  if(EMSCRIPTEN)
    # The whole module is compiled for this set.
    target_sources(nnplay_kernels INTERFACE $<TARGET_OBJECTS:${objects}>)
    return()
  endif()
  set(sealed ${CMAKE_CURRENT_BINARY_DIR}/${name}${CMAKE_CXX_OUTPUT_EXTENSION})
  nnplay_seal(${sealed} ${objects} ${table})
  add_library(${objects}_sealed STATIC ${sealed})
  set_target_properties(${objects}_sealed PROPERTIES LINKER_LANGUAGE CXX)
  target_sources(nnplay_kernels INTERFACE ${sealed})
  add_dependencies(nnplay_kernels ${objects}_sealed)
endfunction()

if(NOT NNPLAY_VECTOR_KERNELS)
  message(STATUS "Building with the portable kernels only")
elseif(EMSCRIPTEN)
  nnplay_add_kernel_set(simd128 FOLDERS simd128 simd)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  nnplay_add_kernel_set(avx2 DOT FOLDERS avx2 x86 simd OPTIONS -mavx2 -mfma -mf16c)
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
  if(NNPLAY_HAS_TUNE_CTRL)
    target_compile_options(nnplay_kernels_avx512 PRIVATE ${spill_to_stack})
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  nnplay_add_kernel_set(neon DOT FOLDERS neon simd)
  # GCC takes several times longer over xsimd's NEON headers than over a kernel.
  target_precompile_headers(nnplay_kernels_neon PRIVATE
                            "$<$<CXX_COMPILER_ID:GNU>:<xsimd/xsimd.hpp$<ANGLE-R>>")
endif()
