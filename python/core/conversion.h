// Runs the converter for Python.
#pragma once

#include <functional>

#include "nnplay/converter.hpp"
#include "python/core/bindings.h"

namespace nnplay::python {

/// From what nnplay._conversion.path_or_bytes returns. Bytes are borrowed.
OnnxSource onnx_source(nb::handle path_or_bytes);

/// The two ways in which some source becomes a file. Both are called without the GIL.
struct Compiler {
  std::function<ConvertSummary(const std::string& path, const ConvertOptions&)> to_file;
  std::function<std::vector<std::byte>(const ConvertOptions&, ConvertSummary*)> to_memory;
};

/// Compiles to `output`, or in memory, and returns a _core.Model and the summary as a dict.
/// `options` is what nnplay._options.normalise returns. Signal handlers run meanwhile.
nb::tuple compile(const Compiler& compiler, const std::optional<std::filesystem::path>& output,
                  const nb::dict& options);

}  // namespace nnplay::python
