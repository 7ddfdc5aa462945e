# libnnplay_onnxruntime.so: ONNX Runtime's C API, on our converter and player. It is built only where
# ONNX Runtime's own header is found.

find_path(NNPLAY_ONNXRUNTIME_INCLUDE onnxruntime_c_api.h
          HINTS ${PROJECT_SOURCE_DIR}/.onnxruntime/include $ENV{CONDA_PREFIX}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session
          DOC "The folder of onnxruntime_c_api.h, for libnnplay_onnxruntime.so")
if(NOT NNPLAY_ONNXRUNTIME_INCLUDE OR NOT CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  return()
endif()
set(header ${NNPLAY_ONNXRUNTIME_INCLUDE}/onnxruntime_c_api.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} version REGEX "^#define ORT_API_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
if(version LESS 24)
  message(STATUS "No libnnplay_onnxruntime.so: ${header} is older than ONNX Runtime 1.24")
  return()
endif()

# The names in each of the header's tables, so that a function that we lack can give its own.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -E -P -w -x c++ ${header}
                OUTPUT_VARIABLE declarations COMMAND_ERROR_IS_FATAL ANY)
set(lists "")
foreach(table OrtApi OrtCompileApi OrtEpApi OrtInteropApi OrtModelEditorApi)
  string(REGEX MATCH "struct ${table} {[^}]*" members "${declarations}")
  string(REGEX MATCHALL "\\( *\\* *[A-Z][A-Za-z0-9_]+\\)[ \n]*\\(" names "${members}")
  list(TRANSFORM names REPLACE "^[(* ]+([A-Za-z0-9_]+).*" "X(\\1)")
  list(JOIN names " " names)
  string(APPEND lists "#define NNP_FUNCTIONS_OF_${table}(X) ${names}\n")
endforeach()
file(CONFIGURE OUTPUT function_names.h CONTENT "${lists}")

# A client asks for the symbols of the very release that it was linked with. One without a version
# answers any such request, provided that the library lists that release.
set(versions "NNPLAY { local: _Z*; };\n")
foreach(minor RANGE 11 64)
  foreach(patch RANGE 9)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")

nnplay_sources(sources .)
add_library(nnplay_onnxruntime SHARED ${sources})
nnplay_compile_by_folder(nnplay_onnxruntime)
target_include_directories(nnplay_onnxruntime SYSTEM PRIVATE ${NNPLAY_ONNXRUNTIME_INCLUDE}
                           ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(nnplay_onnxruntime PRIVATE "NNP_VERSION=\"${PROJECT_VERSION}\"")
find_package(fmt REQUIRED)
# It holds the player, so that it can be copied or linked to anywhere. It is never unloaded, since
# its workers may outlive a client's handle.
add_dependencies(nnplay_onnxruntime nnplay_converter)
target_link_libraries(nnplay_onnxruntime PRIVATE $<TARGET_FILE:nnplay_converter> nnplay_static fmt::fmt)
target_link_options(nnplay_onnxruntime PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map
                    LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:-z,nodelete)
if(NNPLAY_INSTALL)
  install(TARGETS nnplay_onnxruntime LIBRARY)
endif()
