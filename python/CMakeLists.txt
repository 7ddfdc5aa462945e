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
  message(FATAL_ERROR "Python's headers are missing. Install them, as Debian's python3-dev.")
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
target_link_libraries(nnplay_python PRIVATE nnplay_converter)
add_dependencies(nnplay_python nnplay_cli nnplay_bench)
# Other packages in the process have their own copies of fmt and the like.
target_link_options(nnplay_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)

set(stage ${CMAKE_CURRENT_BINARY_DIR}/nnplay)
set_target_properties(nnplay_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${stage})
file(MAKE_DIRECTORY ${stage})
file(GLOB package_files CONFIGURE_DEPENDS nnplay/*.py nnplay/*.pyi nnplay/py.typed nnplay/_authoring
     nnplay/as_onnxruntime)
foreach(file ${package_files} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${PROJECT_SOURCE_DIR}/include)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${stage}/${name} SYMBOLIC)
endforeach()

# ---- What a wheel holds beside the Python files: the component "wheel" ----

set(libraries nnplay/${CMAKE_INSTALL_LIBDIR})
set(wheel COMPONENT wheel EXCLUDE_FROM_ALL)
set_target_properties(nnplay_python PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
if(SKBUILD)
  # A wheel has no links, so a second name for the library would be a second copy.
  set_target_properties(nnplay PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
endif()
install(TARGETS nnplay_python LIBRARY DESTINATION nnplay ${wheel})
install(TARGETS nnplay LIBRARY DESTINATION ${libraries} ${wheel} NAMELINK_SKIP)
install(TARGETS nnplay_cli nnplay_bench RUNTIME DESTINATION nnplay/${CMAKE_INSTALL_BINDIR} ${wheel})
install(FILES ../include/nnplay/nnplay.h ../include/nnplay/layer.h
        DESTINATION nnplay/include/nnplay ${wheel})
install(CODE "include([[${CMAKE_CURRENT_SOURCE_DIR}/Bundle.cmake]])
              nnplay_bundle([[$<TARGET_FILE:nnplay_cli>]] [[${libraries}]])" ${wheel})
