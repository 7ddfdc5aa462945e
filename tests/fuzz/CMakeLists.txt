# Each target is built as replay-NAME, which every build tests on the corpus, and under ASan also as
# fuzz-NAME, which scripts/fuzz runs.

add_library(fuzz_play STATIC play.cpp ../layers/trial_layers.c)
add_library(fuzz_replay OBJECT replay.cpp)
target_link_libraries(fuzz_play PUBLIC nnplay)

function(nnplay_add_fuzz_target name)
  cmake_parse_arguments(PARSE_ARGV 1 with "" "" "VALID;SOURCES;LIBRARIES;MUTATOR;MUTATOR_LIBRARIES")
  add_library(fuzz_${name} OBJECT ${name}_target.cpp ${with_SOURCES})
  target_link_libraries(fuzz_${name} PUBLIC ${with_LIBRARIES})
  target_compile_options(fuzz_${name} PRIVATE ${NNPLAY_FUZZ_OPTIONS})

  add_executable(replay-${name})
  target_link_libraries(replay-${name} PRIVATE fuzz_replay fuzz_${name})
  file(GLOB findings CONFIGURE_DEPENDS corpus/${name}/findings/*)
  file(GLOB valid CONFIGURE_DEPENDS corpus/${name}/valid/* ${with_VALID})
  add_test(NAME replay-${name} COMMAND replay-${name} ${findings} --valid ${valid})
  set_tests_properties(replay-${name} PROPERTIES TIMEOUT 300)

  # Any build can name it, so that clang-tidy finds its files; only ASan's can link it.
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL fuzzer.cpp ${with_MUTATOR})
  target_link_libraries(fuzz-${name} PRIVATE fuzz_${name} ${with_MUTATOR_LIBRARIES})
  if(NNPLAY_SANITIZE)
    target_compile_options(fuzz-${name} PRIVATE -fno-sanitize=undefined)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()

nnplay_add_fuzz_target(nnp VALID ../format/golden/*.nnp LIBRARIES fuzz_play
                       MUTATOR nnp_mutator.cpp ../player/test_program.cpp
                       MUTATOR_LIBRARIES nnplay_schema GTest::gmock)

if(TARGET nnplay_converter)
  find_package(fmt REQUIRED)
  nnplay_add_fuzz_target(onnx LIBRARIES fuzz_play nnplay_converter nnplay_schema
                         MUTATOR onnx_mutator.cpp)
  if(TARGET nnplay_commands AND NOT NNPLAY_SANITIZE)
    nnplay_add_fuzz_target(npy LIBRARIES nnplay_converter)
  else() # the reader alone, without the rest of the converter
    set(from ${PROJECT_SOURCE_DIR}/converter/user_input)
    nnplay_add_fuzz_target(npy LIBRARIES nnplay fmt::fmt
                           SOURCES ${from}/npy.cpp ${from}/elements.cpp ${from}/text.cpp)
  endif()
endif()
