// The .nnp file: its header, its program and its weights.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "converter/ir/program/interface.h"
#include "converter/ir/program/program.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::converter {

struct FileSizes {
  uint64_t file_bytes = 0;
  uint64_t weight_bytes = 0;
};

/// Told the share of the weights that has been written.
using WriteProgress = std::function<void(double)>;

/// Writes beside `path` and then renames, so that the file is whole or absent, and a process that
/// has the old one mapped keeps it.
FileSizes write_file(const Program& program, const Interface& interface, const std::string& path,
                     const WriteProgress& progress);

/// Without packing any weight.
uint64_t file_size(const Program& program, const Interface& interface);

std::vector<std::byte> file_bytes(const Program& program, const Interface& interface,
                                  FileSizes* sizes = nullptr);

/// The same bytes, written straight into a loaded model's memory.
Model loaded_model(const Program& program, const Interface& interface, Model::Layers layers,
                   FileSizes& sizes);

}  // namespace nnplay::converter
