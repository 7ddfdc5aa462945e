# The oneDNN plug-in: a module that libnnplay loads, and a static library that a program registers.

# oneDNN's own CMake package is not used, since Debian's asks for OpenCL's headers.
find_path(NNPLAY_DNNL_INCLUDE oneapi/dnnl/dnnl_config.h)
find_library(NNPLAY_DNNL_LIBRARY dnnl)
set(usable OFF)
if(NNPLAY_DNNL_INCLUDE AND NNPLAY_DNNL_LIBRARY AND NOT WIN32)
  # Under its other runtimes, oneDNN cannot be kept on the calling thread.
  file(STRINGS ${NNPLAY_DNNL_INCLUDE}/oneapi/dnnl/dnnl_config.h runtime
       REGEX "define DNNL_CPU_RUNTIME DNNL_RUNTIME_(OMP|SEQ)")
  if(runtime)
    set(usable ON)
  endif()
endif()

option(NNPLAY_BUILD_ONEDNN "Build the oneDNN plug-in" ${usable})
if(NOT NNPLAY_BUILD_ONEDNN)
  message(STATUS "Building without the oneDNN plug-in")
  return()
elseif(NOT usable)
  message(FATAL_ERROR "The plug-in needs oneDNN 2.6 or later, built for OpenMP or sequential, "
                      "and not Windows. Install libdnnl-dev, or pass -DNNPLAY_BUILD_ONEDNN=OFF.")
endif()

nnplay_sources(sources .)
add_library(nnplay_kernels_onednn OBJECT ${sources})
target_include_directories(nnplay_kernels_onednn SYSTEM PRIVATE ${NNPLAY_DNNL_INCLUDE})

find_package(Threads REQUIRED)
add_library(nnplay_onednn MODULE $<TARGET_OBJECTS:nnplay_kernels_onednn>)
add_library(nnplay_onednn_static STATIC $<TARGET_OBJECTS:nnplay_kernels_onednn>)
add_library(nnplay::nnplay_onednn_static ALIAS nnplay_onednn_static)
foreach(library nnplay_onednn nnplay_onednn_static)
  target_link_libraries(${library} PRIVATE ${NNPLAY_DNNL_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(nnplay_onednn_static PROPERTIES OUTPUT_NAME nnplay_onednn)
set_target_properties(nnplay_onednn PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  target_link_options(nnplay_onednn PRIVATE
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/exports.map")
endif()
# Whoever builds the player gets the plug-in beside it.
add_dependencies(nnplay nnplay_onednn)
