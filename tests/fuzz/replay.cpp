// Gives a target some files, without libFuzzer: replay-nnp FILE... [--valid FILE...]
//
// Those after --valid must be accepted. A stale corpus would be refused at once, and test nothing.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/fuzz/target.h"

namespace {

namespace fs = std::filesystem;

nnplay::fuzz::Bytes read(const fs::path& path) {
  nnplay::fuzz::Bytes file(fs::file_size(path));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(file.data()), std::ssize(file));
  return file;
}

bool replay(std::span<char*> paths, bool must_be_valid) {
  bool passed = true;
  for (const char* path : paths) {
    std::cout << path << ": " << std::flush;
    const bool accepted = nnplay::fuzz::try_file(read(path));
    std::cout << (accepted ? "accepted\n" : must_be_valid ? "WRONGLY refused\n" : "refused\n");
    passed &= accepted || !must_be_valid;
  }
  return passed;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): one that does is a finding.
int main(int count, char** arguments) {
  char** const end = arguments + count;
  char** const flag = std::find(arguments + 1, end, std::string_view("--valid"));
  replay({arguments + 1, flag}, false);
  return flag == end || (flag + 1 != end && replay({flag + 1, end}, true)) ? 0 : 1;
}
