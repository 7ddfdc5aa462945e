// Prints the definitions that build a player only for the given .nnp files. cmake/Subset.cmake
// compiles it for the host, since the player itself may be for another machine.
#include <fstream>
#include <iostream>
#include <vector>

#include "schema/fields.h"
#include "src/base/message.h"
#include "src/load/needs.h"
#include "src/load/sections.h"

namespace nnplay::player {
namespace {

std::vector<std::byte> read_file(const char* path) {
  std::ifstream stream(path, std::ios::binary | std::ios::ate);
  if (!stream) fail(NNP_IO_ERROR, "cannot open \"{}\"", {path});
  std::vector<std::byte> file(stream.tellg());
  stream.seekg(0).read(reinterpret_cast<char*>(file.data()), std::ssize(file));
  return file;
}

struct Needs {
  uint64_t kinds = 0;
  uint32_t parts = 0;

  void add_file(const char* path) {
    const std::vector<std::byte> file = read_file(path);
    const std::string name = formatted("\"{}\"", {path});
    const Sections sections = find_sections(file, read_header(file, file.size(), name), name);
    for (const schema::Segment* segment : *well_formed_program(sections.program).segments()) {
      for (const schema::Step* step : items(segment->steps())) add_step(*step);
    }
  }

  void add_step(const schema::Step& step) {
    require(step.operation() != nullptr && step.operation_type() <= schema::Operation::MAX,
            "a step must have a known operation");
    kinds |= uint64_t{1} << static_cast<int>(step.operation_type());
    parts |= parts_needed(step);
  }
};

}  // namespace
}  // namespace nnplay::player

// For the messages about a file from a later release.
const char* nnp_version() { return NNP_VERSION; }

int main(int count, char** arguments) try {
  nnplay::player::Needs needs;
  for (int i = 1; i < count; ++i) needs.add_file(arguments[i]);
  std::cout << "NNP_BUILT_KINDS=" << needs.kinds << ";NNP_BUILT_PARTS=" << needs.parts;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
