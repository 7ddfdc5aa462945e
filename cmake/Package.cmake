# What `cpack` makes of the installed tree: a tarball, and a .deb where Debian's tools are at hand.

set(CPACK_GENERATOR TGZ)
find_program(NNPLAY_SHLIBDEPS dpkg-shlibdeps)
if(NNPLAY_SHLIBDEPS AND NOT CMAKE_CROSSCOMPILING)
  list(APPEND CPACK_GENERATOR DEB)
endif()

string(TOLOWER "${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" platform)
set(CPACK_PACKAGE_FILE_NAME nnplay-${PROJECT_VERSION}-${platform})
set(CPACK_PACKAGE_VENDOR "The nnplay authors")
set(CPACK_PACKAGE_CONTACT "The nnplay authors" CACHE STRING "Who maintains the packages")
set(CPACK_PACKAGE_DESCRIPTION
    "A converter compiles an ONNX model into one file, which a small library loads
and runs. This package has the tools, the libraries and their headers.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
# `git archive` makes a better one: CPack's would take in every build folder.
set(CPACK_SOURCE_GENERATOR "")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
if(TARGET nnplay_converter)
  # Only a program that links the converter needs it.
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libfmt-dev)
endif()

include(CPack)
