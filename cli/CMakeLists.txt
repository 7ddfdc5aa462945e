# The command-line tools. All but their main files is one library, of which each links what it uses.

if(NOT NNPLAY_BUILD_CONVERTER)
  message(FATAL_ERROR "NNPLAY_BUILD_TOOLS needs NNPLAY_BUILD_CONVERTER; set both or neither")
endif()

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

nnplay_sources(sources commands console data diagram model options)
add_library(nnplay_commands STATIC ${sources})
nnplay_compile_by_folder(nnplay_commands console/parser.cpp diagram/html.cpp)
target_link_libraries(
  nnplay_commands
  PUBLIC nnplay nnplay_converter
  PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# Optimising CLI11's templates would take longer than all their calls ever will.
set_source_files_properties(console/parser.cpp PROPERTIES COMPILE_OPTIONS -O0)

# `inspect --html` writes its page from these.
file(GLOB page_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/diagram/page diagram/page/*)
list(TRANSFORM page_files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/diagram/page/ OUTPUT_VARIABLE page_paths)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/diagram/page.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=${embedded} -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${page_paths} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/diagram/page
  COMMENT "Embedding the page of inspect --html"
  VERBATIM)
# Without a target of its own, the file would wait for every library that the commands link.
add_custom_target(nnplay_page DEPENDS ${embedded})
add_dependencies(nnplay_commands nnplay_page)
set_source_files_properties(diagram/html.cpp PROPERTIES OBJECT_DEPENDS ${embedded}
                            INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR})

add_executable(nnplay_cli nnplay.cpp)
add_executable(nnplay_bench nnplay_bench.cpp)
set_target_properties(nnplay_cli PROPERTIES OUTPUT_NAME nnplay)
set_target_properties(nnplay_bench PROPERTIES OUTPUT_NAME nnplay-bench)
target_link_libraries(nnplay_cli PRIVATE nnplay_commands)
target_link_libraries(nnplay_bench PRIVATE nnplay_commands)
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  # A folder is one object, of which a tool may call little. Both tools go into the Python wheel.
  target_link_options(nnplay_cli PRIVATE LINKER:--gc-sections)
  target_link_options(nnplay_bench PRIVATE LINKER:--gc-sections)
endif()
