find_package(fmt REQUIRED)
find_path(NNPLAY_PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)

nnplay_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/user_input/[^/]*$")
add_library(nnplay_converter STATIC ${sources})
if(NNPLAY_BUILD_TOOLS)
  # Only the tools and Python call user_input/, so a program that links the installed library needs
  # none of the picture libraries.
  find_package(JPEG REQUIRED)
  find_package(PNG REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET GLOBAL libexif)
  nnplay_sources(sources user_input)
  target_sources(nnplay_converter PRIVATE ${sources})
  target_link_libraries(nnplay_converter PRIVATE "$<BUILD_INTERFACE:JPEG::JPEG;PNG::PNG;PkgConfig::EXIF>")
endif()
nnplay_compile_by_folder(nnplay_converter codegen/library.cpp codegen/external_step.cpp)
target_include_directories(nnplay_converter SYSTEM PRIVATE ${NNPLAY_PROTOZERO_INCLUDE})
target_link_libraries(nnplay_converter
                      PUBLIC nnplay
                      PRIVATE fmt::fmt $<BUILD_INTERFACE:nnplay_schema>)
target_compile_features(nnplay_converter PUBLIC cxx_std_20)
# A file must come out the same on every host.
target_compile_options(nnplay_converter PRIVATE -ffp-contract=off ${NNPLAY_FUZZ_OPTIONS})
set_target_properties(nnplay_converter PROPERTIES EXPORT_NAME converter)
add_library(nnplay::converter ALIAS nnplay_converter)

# Generated C is given copies of the portable kernels, so the converter carries their text.
file(GLOB kernel_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ../kernels/portable/*.[ch]
     ../kernels/portable/product/*.[ch] ../kernels/*.h ../schema/*panels.h ../schema/pairing.h
     ../schema/q_blocks.h ../schema/trees.h ../schema/words.h)
list(TRANSFORM kernel_files PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE kernel_paths)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/codegen/portable_kernels.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_files}" -DOUTPUT=${embedded} -P cmake/Embed.cmake
  DEPENDS ${kernel_paths} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Embedding the portable kernels"
  VERBATIM)
set_source_files_properties(codegen/library.cpp PROPERTIES OBJECT_DEPENDS ${embedded}
                            INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR})

# And of the headers that a user's layer includes.
set(layer_headers nnplay/layer.h nnplay/nnplay.h)
list(TRANSFORM layer_headers PREPEND ${PROJECT_SOURCE_DIR}/include/ OUTPUT_VARIABLE header_paths)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/codegen/layer_headers.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${layer_headers}" -DOUTPUT=${embedded}
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${header_paths} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/include
  COMMENT "Embedding the layers' headers"
  VERBATIM)
set_source_files_properties(codegen/external_step.cpp PROPERTIES OBJECT_DEPENDS ${embedded}
                            INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR})
