# Builds with Clang's sanitizers, for scripts/test-sanitized and for fuzzing.

set(NNPLAY_SANITIZE "" CACHE STRING "Sanitizers: address (with undefined behaviour) or thread")

# For the libraries that read untrusted files: coverage for a fuzzer to follow, and the checks of an
# index or an optional that stays inside its object, which ASan cannot make.
set(NNPLAY_FUZZ_OPTIONS)

if(NOT NNPLAY_SANITIZE)
  return()
elseif(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "NNPLAY_SANITIZE needs Clang. Configure with CC=clang CXX=clang++.")
elseif(NNPLAY_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  set(level -O1)
  # The sections that dead stripping needs do not survive the sealing of a kernel set.
  add_compile_options(-fno-sanitize-address-globals-dead-stripping)
  set(NNPLAY_FUZZ_OPTIONS -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS
                          -fno-sanitize-coverage=trace-cmp) # which would take half of the time
elseif(NNPLAY_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
  set(level -O0) # its few tests run in less time than optimising would take
  # Its operator new must win over the tests', whose shared counters would hide races.
  add_link_options(LINKER:--allow-multiple-definition)
else()
  message(FATAL_ERROR "NNPLAY_SANITIZE must be address or thread, not ${NNPLAY_SANITIZE}")
endif()

add_compile_options(${sanitizers} ${level} -gline-tables-only -fno-omit-frame-pointer)
add_link_options(${sanitizers})
