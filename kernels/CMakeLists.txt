# One object library per instruction set. simd/ is compiled into each set but the portable one.

nnplay_sources(portable_sources portable)
add_library(nnplay_kernels_portable OBJECT ${portable_sources})
# Constants are folded on these kernels, and must not depend on the host's FMA.
target_compile_options(nnplay_kernels_portable PRIVATE -O3 -pedantic -ffp-contract=off)

add_library(nnplay_kernels INTERFACE)
target_sources(nnplay_kernels INTERFACE $<TARGET_OBJECTS:nnplay_kernels_portable>)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_path(NNPLAY_XSIMD_INCLUDE xsimd/xsimd.hpp REQUIRED)
  nnplay_sources(avx2_sources avx2 simd)
  add_library(nnplay_kernels_avx2 OBJECT ${avx2_sources})
  target_include_directories(nnplay_kernels_avx2 SYSTEM PRIVATE ${NNPLAY_XSIMD_INCLUDE})
  target_compile_options(nnplay_kernels_avx2 PRIVATE -O3 -mavx2 -mfma -mf16c -ffp-contract=off
                         -fno-exceptions -fno-math-errno)
  target_compile_definitions(nnplay_kernels_avx2 PRIVATE NNP_ISA=avx2)

  # An inline function that was compiled for AVX2 must never be merged with another file's copy,
  # or an older CPU would run it. So the set becomes one object in which only its table is global.
  set(sealed ${CMAKE_CURRENT_BINARY_DIR}/avx2${CMAKE_CXX_OUTPUT_EXTENSION})
  add_custom_command(
    OUTPUT ${sealed}
    COMMAND ${CMAKE_LINKER} -r --force-group-allocation -o ${sealed}
            $<TARGET_OBJECTS:nnplay_kernels_avx2>
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=nnp_kernels_avx2 ${sealed}
    DEPENDS nnplay_kernels_avx2 $<TARGET_OBJECTS:nnplay_kernels_avx2>
    COMMAND_EXPAND_LISTS
    COMMENT "Sealing the AVX2 kernels")
  add_library(nnplay_kernels_sealed STATIC ${sealed})
  set_target_properties(nnplay_kernels_sealed PROPERTIES LINKER_LANGUAGE CXX)
  target_sources(nnplay_kernels INTERFACE ${sealed})
  add_dependencies(nnplay_kernels nnplay_kernels_sealed)
endif()
