// What a session writes to ONNX Runtime's "optimized model file path".
//
// Programs give that file an ONNX name, and may open it again with any tool. So such a name never
// gets a .nnp file, and no other kind of file is replaced by one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nnplay/converter.hpp"

namespace nnplay::session {

/// Leaves at `path` what its name promises, and returns a warning unless that is the compiled
/// model. `sources` are the files of `onnx`, and `compiled` is null if there is no one program.
std::optional<std::string> write_optimized_file(const std::string& path, const OnnxSource& onnx,
                                                const std::vector<std::string>& sources,
                                                const Model* compiled);

}  // namespace nnplay::session
