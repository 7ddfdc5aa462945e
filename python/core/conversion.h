// Runs the converter for Python.
#pragma once

#include <functional>

#include "nnplay/converter.hpp"
#include "python/core/bindings.h"

namespace nnplay::python {

/// Stands in for a Python exception on its way through the converter, which must not mistake it for
/// a failure of its own.
struct Abandoned {};

/// From what nnplay._conversion.path_or_bytes returns. Bytes are borrowed.
OnnxSource onnx_source(nb::handle path_or_bytes);

/// Lets `work` convert with these options, without the GIL, and returns its summary as a dict.
/// `options` is what nnplay._options.normalise returns. Signal handlers run meanwhile.
nb::dict convert_with(const nb::dict& options,
                      const std::function<ConvertSummary(const ConvertOptions&)>& work);

/// The two ways in which some source becomes a file. Both are called without the GIL.
struct Compiler {
  std::function<ConvertSummary(const std::string& path, const ConvertOptions&)> to_file;
  std::function<std::vector<std::byte>(const ConvertOptions&, ConvertSummary*)> to_memory;
};

/// Compiles to `output`, or in memory, and returns a _core.Model and the summary as a dict.
nb::tuple compile(const Compiler& compiler, const std::optional<std::filesystem::path>& output,
                  const nb::dict& options);

}  // namespace nnplay::python
