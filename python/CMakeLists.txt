# The Python package. A wheel installs it; any other build stages it in <build>/python, from where it
# can be imported.

if(NOT NNPLAY_BUILD_TOOLS)
  message(FATAL_ERROR "NNPLAY_BUILD_PYTHON needs NNPLAY_BUILD_TOOLS")
endif()

if(NOT SKBUILD AND NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python's headers are missing. Run scripts/setup, or install python3-dev.")
endif()
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import nanobind, numpy; print(nanobind.cmake_dir(), numpy.get_include(), sep=';', end='')"
  OUTPUT_VARIABLE folders ERROR_QUIET)
if(NOT folders)
  message(FATAL_ERROR "${Python_EXECUTABLE} lacks nanobind or NumPy. Run scripts/venv.")
endif()
list(POP_FRONT folders nanobind_ROOT numpy_include)
find_package(nanobind CONFIG REQUIRED)

nnplay_sources(sources core)
nanobind_add_module(nnplay_python NB_DOMAIN nnplay NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP ${sources})
nnplay_compile_by_folder(nnplay_python)
target_compile_options(nanobind-static PRIVATE -w)
target_include_directories(nnplay_python SYSTEM PRIVATE ${numpy_include})
target_link_libraries(nnplay_python PRIVATE nnplay_commands)
# Other packages in the process have their own copies of fmt and the like.
target_link_options(nnplay_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)

set(stage ${CMAKE_CURRENT_BINARY_DIR}/nnplay)
set_target_properties(nnplay_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${stage})
file(MAKE_DIRECTORY ${stage})
file(GLOB package_files CONFIGURE_DEPENDS nnplay/*.py nnplay/*.pyi nnplay/py.typed)
foreach(file ${package_files} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${stage}/${name} SYMBOLIC)
endforeach()
