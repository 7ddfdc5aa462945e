# One GoogleTest program per folder. The tests that compare with ONNX Runtime are in Python.

find_package(GTest REQUIRED)

function(nnplay_add_tests folder)
  nnplay_sources(sources ${folder})
  if(NOT sources)
    return()
  endif()
  add_executable(test-${folder} ${sources})
  target_link_libraries(test-${folder} PRIVATE ${ARGN} GTest::gtest_main GTest::gmock)
  # Optimising GoogleTest's macros takes far longer than it saves.
  if(NOT folder STREQUAL "kernels")
    target_compile_options(test-${folder} PRIVATE -O0)
  endif()
  add_test(NAME ${folder} COMMAND test-${folder} --gtest_brief=1)
endfunction()

nnplay_add_tests(kernels nnplay_kernels)
nnplay_add_tests(player nnplay_static nnplay_schema)
if(TARGET nnplay_onednn_static)
  target_link_libraries(test-player PRIVATE nnplay_onednn_static)
  set_source_files_properties(player/onednn_test.cpp PROPERTIES COMPILE_DEFINITIONS NNP_TEST_ONEDNN)
endif()
nnplay_add_tests(converter nnplay_converter nnplay_schema)
