// A planned program as a FlatBuffer.
#pragma once

#include <vector>

#include "converter/ir/program/interface.h"
#include "converter/ir/program/program.h"

namespace nnplay::converter {

struct Serialized {
  /// Padded to the file's alignment.
  std::vector<std::byte> program;
  /// The buffers that make up the weights section, each padded likewise. They are in the order of
  /// their first use, so that a run reads the file from front to back.
  std::vector<const Buffer*> weights;
};

Serialized serialize(const Program& program, const Interface& interface);

int64_t aligned_size(int64_t bytes);

}  // namespace nnplay::converter
