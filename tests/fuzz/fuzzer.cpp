// libFuzzer's way into a target.
#include <cstdint>

#include "tests/fuzz/target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  nnplay::fuzz::try_file(std::as_bytes(std::span(data, size)));
  return 0;
}
