# The player, compiled once and linked as a shared and as a static library.

find_package(Threads REQUIRED)

nnplay_sources(sources .)
# cmake/Subset.cmake builds this program by itself. The target is for the linters.
add_library(nnplay_list_needs OBJECT EXCLUDE_FROM_ALL list_needs.cpp)
target_link_libraries(nnplay_list_needs PRIVATE nnplay_player)
list(FILTER sources EXCLUDE REGEX "/list_needs\\.cpp$")
# Only the shared library loads plug-ins.
set(shared_sources ${sources})
list(FILTER shared_sources INCLUDE REGEX "/loader\\.cpp$")
set(static_sources platform/no_loader.cpp)
list(FILTER sources EXCLUDE REGEX "/(no_)?loader\\.cpp$")
if(WIN32)
  # Exports are marked in the object, and a program would inherit them from the static library.
  list(APPEND shared_sources c_api.cpp)
  list(APPEND static_sources c_api.cpp)
  list(FILTER sources EXCLUDE REGEX "/c_api\\.cpp$")
endif()

add_library(nnplay_player OBJECT ${sources})
nnplay_compile_by_folder(nnplay_player c_api.cpp)
# These run once for a file, a player or a shape, so their size matters more than their speed.
set(cold_sources ${sources})
list(FILTER cold_sources INCLUDE REGEX "/(load|onednn)/[^/]*\\.cpp$")
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
if(NNPLAY_KERNELS OR NNPLAY_ONLY_FOR)
  # Whoever asks for a smaller player cares more for its size than for the steps' own loops.
  target_compile_options(nnplay_player PRIVATE $<$<CONFIG:Release,>:-Os>)
endif()
# The loops that matter are in the kernels, so nothing here is unrolled, and only loops are aligned.
target_compile_options(nnplay_player PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-unroll-loops>
                       "$<$<CXX_COMPILER_ID:GNU>:-fno-align-jumps;-fno-align-functions;-fno-tree-slp-vectorize>")
target_include_directories(nnplay_player PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(nnplay_player PUBLIC nnplay_schema)
target_compile_options(nnplay_player PRIVATE ${NNPLAY_FUZZ_OPTIONS})
set_source_files_properties(c_api.cpp list_needs.cpp PROPERTIES
                            COMPILE_DEFINITIONS "NNP_VERSION=\"${PROJECT_VERSION}\"")

add_library(nnplay SHARED $<TARGET_OBJECTS:nnplay_player> ${shared_sources})
add_library(nnplay_static STATIC $<TARGET_OBJECTS:nnplay_player> ${static_sources})
foreach(library nnplay nnplay_static)
  add_library(nnplay::${library} ALIAS ${library})
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:nnplay_kernels>
                        $<BUILD_INTERFACE:nnplay_schema> Threads::Threads)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  if(NNPLAY_PARENT_HAS_CXX)
    target_compile_features(${library} INTERFACE $<BUILD_INTERFACE:cxx_std_20>)
  endif()
endforeach()

target_compile_definitions(nnplay PRIVATE NNP_BUILDING)
target_link_libraries(nnplay PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(nnplay PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(nnplay PRIVATE "LINKER:--version-script=${exports}" LINKER:--gc-sections
                      LINKER:--as-needed)
  set_target_properties(nnplay PROPERTIES LINK_DEPENDS ${exports})
  # The tables of kernels are mostly pointers, whose relocations then take a bit each, not 24 bytes.
  include(CheckLinkerFlag)
  check_linker_flag(CXX "LINKER:-z,pack-relative-relocs,--fatal-warnings" NNPLAY_PACKS_RELOCATIONS)
  target_link_options(nnplay PRIVATE
                      $<$<BOOL:${NNPLAY_PACKS_RELOCATIONS}>:LINKER:-z,pack-relative-relocs>)
elseif(APPLE)
  target_link_options(nnplay PRIVATE LINKER:-dead_strip)
elseif(MINGW AND NOT NNPLAY_SEAL_KERNELS)
  target_link_options(nnplay PRIVATE LINKER:--gc-sections)
endif()

set_target_properties(nnplay_static PROPERTIES OUTPUT_NAME nnplay)
# A C program is linked without the C++ runtime unless it is told.
set(NNPLAY_CXX_RUNTIME ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER NNPLAY_CXX_RUNTIME INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
set(NNPLAY_CXX_RUNTIME ${NNPLAY_CXX_RUNTIME} PARENT_SCOPE)
target_link_libraries(nnplay_static INTERFACE "$<$<LINK_LANGUAGE:C>:${NNPLAY_CXX_RUNTIME}>")
