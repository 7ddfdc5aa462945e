# What `cmake --install` installs: libraries, headers, tools, a CMake package and a pkg-config file.
# The installed tree can be moved as a whole.

include(CMakePackageConfigHelpers)

set(headers include/nnplay/nnplay.h include/nnplay/layer.h include/nnplay/nnplay.hpp)
if(TARGET nnplay_converter)
  install(TARGETS nnplay_converter EXPORT nnplay-converter-targets)
  file(GLOB headers CONFIGURE_DEPENDS include/nnplay/*)
endif()
install(TARGETS nnplay nnplay_static EXPORT nnplay-targets)
if(TARGET nnplay_onednn)
  install(TARGETS nnplay_onednn LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(TARGETS nnplay_onednn_static EXPORT nnplay-targets)
endif()
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/nnplay)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/nnplay)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
foreach(tool nnplay_cli nnplay_bench)
  if(TARGET ${tool})
    set_target_properties(${tool} PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
    install(TARGETS ${tool})
  endif()
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/nnplay)
install(EXPORT nnplay-targets NAMESPACE nnplay:: DESTINATION ${package_folder})
if(TARGET nnplay_converter)
  install(EXPORT nnplay-converter-targets NAMESPACE nnplay:: DESTINATION ${package_folder})
endif()
configure_file(cmake/nnplay-config.cmake.in nnplay-config.cmake @ONLY)
write_basic_package_version_file(nnplay-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/nnplay-config.cmake
              ${PROJECT_BINARY_DIR}/nnplay-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM NNPLAY_CXX_RUNTIME PREPEND -l OUTPUT_VARIABLE private_libraries)
list(JOIN private_libraries " " private_libraries)
configure_file(cmake/nnplay.pc.in nnplay.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/nnplay.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Builds what is installed and no more, so that `cmake --install` can follow.
add_custom_target(nnplay_installed)
foreach(target nnplay nnplay_static nnplay_converter nnplay_onednn nnplay_onednn_static
               nnplay_onnxruntime nnplay_cli nnplay_bench)
  if(TARGET ${target})
    add_dependencies(nnplay_installed ${target})
  endif()
endforeach()
