# nnplay-kernel-bench times the kernels alone. The scripts in this folder time whole models.

find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(STATUS "Google Benchmark is missing, so nnplay-kernel-bench is not built")
  return()
endif()

nnplay_sources(sources kernels)
add_executable(nnplay-kernel-bench ${sources})
target_link_libraries(nnplay-kernel-bench PRIVATE nnplay_kernels benchmark::benchmark_main)
