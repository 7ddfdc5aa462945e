// Compiles an ONNX model into standalone C, which needs no library. Link nnplay::converter.
//
//   nnplay::generate_c("model.onnx", "firmware/src", {.name = "net"});
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nnplay/converter.hpp"

namespace nnplay {

struct CodegenOptions {
  /// Names the files, and begins every symbol and macro.
  std::string name = "net";
  /// Adds NAME_main.c, a program that checks the network against the player's answers.
  bool self_test = false;
  /// The self-test's inputs, as consecutive frames. By default those of `conversion.calibration`,
  /// and without that they are made from a seed.
  Samples samples;
  /// Axes must be fixed; a fitted picture's or a stream's may be bounded. All layers are native.
  ConvertOptions conversion = {.optimize = Optimize::Size};
};

struct CodegenSummary {
  std::vector<std::string> files;
  /// The C declaration of NAME_run.
  std::string signature;
  /// Constant data, exactly.
  uint64_t weight_bytes = 0;
  /// A guess at the machine code, for a compiler that optimises for size. Without libm.
  uint64_t code_bytes = 0;
  /// The size of NAME_context, where each type is aligned to its own size.
  uint64_t ram_bytes = 0;
  /// A generous estimate for NAME_run. Without libm.
  uint64_t stack_bytes = 0;
  ConvertSummary conversion;
};

/// Why `name` cannot be CodegenOptions::name, or nothing if it can.
std::string objection_to_name(const std::string& name);

/// Writes NAME.h and NAME.c into `folder`, which is made if need be. Each is whole or absent, and
/// none is replaced until all are written. Paths are UTF-8. Throws ConvertError.
CodegenSummary generate_c(const OnnxSource& onnx, const std::string& folder,
                          const CodegenOptions& options = {});

}  // namespace nnplay
