# nnplay.wasm, which is the C API and nothing else, and the ES module that wraps it.

add_executable(nnplay_wasm layouts.cpp)
target_link_libraries(nnplay_wasm PRIVATE nnplay_static)
set_target_properties(nnplay_wasm PROPERTIES OUTPUT_NAME nnplay SUFFIX .wasm
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The vector set leaves the portable kernels only what is rare.
get_target_property(portable nnplay_kernels_portable SOURCES)
set_property(SOURCE ${portable} TARGET_DIRECTORY nnplay_kernels_portable
             APPEND PROPERTY COMPILE_OPTIONS -Os)
# Half of the build's time would go to these.
target_precompile_headers(nnplay_player PRIVATE <chrono> <functional> <span>
                          [["schema/nnplay_generated.h"]])
if(TARGET nnplay_kernels_simd128)
  target_precompile_headers(nnplay_kernels_simd128 PRIVATE <algorithm> <xsimd/xsimd.hpp>)
  # -O3 copies loops for each of their conditions, and gains nothing.
  target_compile_options(nnplay_kernels_simd128 PRIVATE -O2)
endif()

# It exports what the module calls.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS nnplay.mjs)
file(READ nnplay.mjs module)
string(REGEX MATCHALL "api\\.[a-z][a-z_]+\\(" exports "${module}")
list(TRANSFORM exports REPLACE "api\\.(.*)\\(" "_\\1")
list(REMOVE_DUPLICATES exports)
list(JOIN exports "," exports)
target_link_options(nnplay_wasm PRIVATE --no-entry -sEXPORTED_FUNCTIONS=${exports}
                    LINKER:--strip-all,--compress-relocations,--stack-first)
# Its higher levels take longer, and give no smaller file.
execute_process(COMMAND ${EMSCRIPTEN_ROOT_PATH}/em-config BINARYEN_ROOT OUTPUT_VARIABLE binaryen
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(module_file $<TARGET_FILE:nnplay_wasm>)
add_custom_command(TARGET nnplay_wasm POST_BUILD VERBATIM
                   COMMAND ${binaryen}/bin/wasm-opt -O1 --reorder-functions ${module_file}
                           -o ${module_file})

foreach(file nnplay.mjs nnplay.d.mts)
  configure_file(${file} ${PROJECT_BINARY_DIR}/${file} COPYONLY)
endforeach()
configure_file(../examples/web/faces.html ${PROJECT_BINARY_DIR}/faces.html COPYONLY)
