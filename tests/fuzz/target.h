// What a fuzz target defines. libFuzzer calls it (fuzzer.cpp), and so does a replay (replay.cpp).
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

namespace nnplay::fuzz {

using Bytes = std::vector<std::byte>;

/// Whether the file went all the way through. To refuse it is as good: a finding is a crash, a
/// hang, a sanitizer's report, an exception that escapes, or a call of `found`.
bool try_file(std::span<const std::byte> file);

[[noreturn]] inline void found(std::string_view fault, std::string_view detail = "") {
  std::fprintf(stderr, "finding: %.*s%.*s\n", static_cast<int>(fault.size()), fault.data(),
               static_cast<int>(detail.size()), detail.data());
  std::abort();
}

}  // namespace nnplay::fuzz
