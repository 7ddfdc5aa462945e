# One GoogleTest program per folder. The tests that compare with ONNX Runtime are in Python.

if(CMAKE_CROSSCOMPILING)
  set(NNPLAY_GTEST_SOURCE /usr/src/googletest CACHE PATH "GoogleTest's sources, for a cross build")
  set(INSTALL_GTEST OFF)
  add_subdirectory(${NNPLAY_GTEST_SOURCE} googletest EXCLUDE_FROM_ALL)
  foreach(library gtest gtest_main gmock)
    target_compile_options(${library} PRIVATE -O0)
  endforeach()
else()
  find_package(GTest REQUIRED)
endif()

nnplay_sources(system_sources system)
add_library(test-system STATIC ${system_sources})

function(nnplay_add_tests folder)
  nnplay_sources(sources ${folder})
  if(NOT sources)
    return()
  endif()
  add_executable(test-${folder} ${sources})
  nnplay_compile_by_folder(test-${folder} player/posix/onednn_test.cpp)
  target_link_libraries(test-${folder} PRIVATE ${ARGN} test-system GTest::gtest_main GTest::gmock)
  # Optimising GoogleTest's macros takes far longer than it saves.
  if(CMAKE_CROSSCOMPILING OR NNPLAY_SANITIZE OR NOT folder STREQUAL "kernels")
    target_compile_options(test-${folder} PRIVATE -O0)
  endif()
  if(MINGW)
    target_compile_options(test-${folder} PRIVATE -Wa,-mbig-obj) # over 32,767 sections
  endif()
  if(NNPLAY_SANITIZE)
    target_compile_options(test-${folder} PRIVATE -fno-sanitize=undefined -g0) # likewise
  endif()
  add_test(NAME ${folder} COMMAND test-${folder} --gtest_brief=1)
endfunction()

nnplay_add_tests(kernels nnplay_kernels)
nnplay_add_tests(player nnplay_static nnplay_schema)
if(TARGET nnplay_onednn_static)
  target_link_libraries(test-player PRIVATE nnplay_onednn_static)
  set_source_files_properties(player/posix/onednn_test.cpp PROPERTIES
                              COMPILE_DEFINITIONS NNP_TEST_ONEDNN)
endif()
if(TARGET nnplay_converter)
  nnplay_add_tests(converter nnplay_converter nnplay_schema)
  target_sources(test-converter PRIVATE player/allocations.cpp)
endif()

add_executable(test-remote-player remote/remote_player.cpp layers/trial_layers.c)
target_link_libraries(test-remote-player PRIVATE nnplay test-system)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_executable(test-real-time state/real_time.cpp)
  target_link_libraries(test-real-time PRIVATE nnplay ${CMAKE_DL_LIBS})
  set_target_properties(test-real-time PROPERTIES ENABLE_EXPORTS ON)
  add_executable(test-starving host/starving.cpp player/allocations.cpp)
  target_link_libraries(test-starving PRIVATE nnplay_static test-system)
endif()

add_library(test-layers MODULE layers/trial_layers.c)
target_include_directories(test-layers PRIVATE ${PROJECT_SOURCE_DIR}/include)

if(WIN32)
  nnplay_add_tests(dll nnplay)
  add_dependencies(test-dll test-layers)
  target_compile_definitions(test-dll PRIVATE NNP_TEST_LAYERS="$<TARGET_FILE:test-layers>")
endif()

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(fuzz)
endif()
