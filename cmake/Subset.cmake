# Smaller players: with only some kernel sets, or only what certain files need.

if(NOT NNPLAY_VECTOR_KERNELS)
  if(NNPLAY_KERNELS AND NOT NNPLAY_KERNELS STREQUAL "portable")
    message(FATAL_ERROR "NNPLAY_KERNELS names a vector set, but NNPLAY_VECTOR_KERNELS is off")
  endif()
elseif(NNPLAY_KERNELS STREQUAL "portable")
  set(NNPLAY_VECTOR_KERNELS OFF)
endif()
if("avx512" IN_LIST NNPLAY_KERNELS)
  list(APPEND NNPLAY_KERNELS avx2) # from which it borrows
endif()

if(NOT NNPLAY_VECTOR_KERNELS)
  add_compile_definitions(NNP_PORTABLE_ONLY)
elseif(NNPLAY_KERNELS)
  if(NOT "avx512" IN_LIST NNPLAY_KERNELS)
    add_compile_definitions(NNP_WITHOUT_AVX512)
  endif()
  if(NOT "portable" IN_LIST NNPLAY_KERNELS)
    add_compile_definitions(NNP_WITHOUT_PORTABLE)
  endif()
endif()

# The converter works out constants with any step, on the portable kernels.
if((NNPLAY_BUILD_CONVERTER OR NNPLAY_BUILD_TESTS)
   AND (NNPLAY_ONLY_FOR OR (NNPLAY_KERNELS AND NOT "portable" IN_LIST NNPLAY_KERNELS)))
  message(FATAL_ERROR "The converter and the tests need every step, and portable among "
                      "NNPLAY_KERNELS. Build the small player alone, in a folder of its own.")
endif()

# Builds src/list_needs.cpp for the host, and asks it what the files need.
function(nnplay_build_only_for)
  if(CMAKE_CROSSCOMPILING)
    find_program(NNPLAY_HOST_CXX NAMES c++ g++ clang++ REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  else()
    set(NNPLAY_HOST_CXX ${CMAKE_CXX_COMPILER})
  endif()
  set(folder ${PROJECT_BINARY_DIR}/list_needs)
  file(GLOB schemas schema/*.fbs)
  file(GLOB sources src/list_needs.cpp src/load/needs.cpp src/load/sections.cpp src/base/*.cpp)
  execute_process(COMMAND ${NNPLAY_FLATC} --cpp --scoped-enums -o ${folder}/schema ${schemas}
                  COMMAND_ERROR_IS_FATAL ANY)
  execute_process(
    COMMAND ${NNPLAY_HOST_CXX} -std=c++20 "-DNNP_VERSION=\"${PROJECT_VERSION}\""
            -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
            -I${folder} -I${NNPLAY_FLATBUFFERS_INCLUDE} ${sources} -o ${folder}/list_needs
    COMMAND_ERROR_IS_FATAL ANY)

  set(files)
  foreach(file ${NNPLAY_ONLY_FOR})
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${CMAKE_SOURCE_DIR})
    list(APPEND files ${file})
  endforeach()
  execute_process(COMMAND ${folder}/list_needs ${files} OUTPUT_VARIABLE definitions
                  ERROR_VARIABLE error RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "NNPLAY_ONLY_FOR: ${error}")
  endif()
  add_compile_definitions(${definitions})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files} ${schemas} ${sources})
endfunction()

if(NNPLAY_ONLY_FOR)
  nnplay_build_only_for()
endif()
