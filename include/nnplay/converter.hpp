// nnplay's converter: compiles an ONNX model into a .nnp file. Link nnplay::converter.
//
//   nnplay::convert("model.onnx", "model.nnp");
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "nnplay/nnplay.h"

namespace nnplay {

/// The model or the options cannot be converted. The message gives the cause and the remedy.
class ConvertError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A dense, row-major tensor that owns its data.
struct Array {
  nnp_type type = NNP_FLOAT32;
  std::vector<int64_t> shape;
  std::vector<std::byte> data;
};

/// The sizes that an axis may have. Equal ends fix it.
struct SizeRange {
  int64_t min = 0;
  int64_t max = std::numeric_limits<int64_t>::max();
};

/// Makes an input take uint8 [batch, height, width, channels] and normalises it in the model, as
/// (pixel - mean) / std. Both are on the scale 0 to 255, in RGB order, with one value or three.
struct ImageOptions {
  std::vector<float> mean = {0};
  std::vector<float> std = {1};
  /// What the caller passes. By default RGB, or grey if the network has one channel.
  nnp_pixels pixels = NNP_PIXELS_NONE;
  /// What the network was trained on: RGB or BGR.
  nnp_pixels model_order = NNP_PIXELS_RGB;
};

enum class Optimize {
  Speed,
  /// Never a weight layout larger than the original.
  Size,
  /// No passes: each operator runs as the model spells it.
  None
};

/// Every key is the name of a tensor of the ONNX model, unless it says otherwise.
struct ConvertOptions {
  /// Fixes or bounds the axes of inputs, in the ONNX model's own axis order.
  std::map<std::string, std::vector<SizeRange>> shapes;
  /// Fixes or bounds the inputs' axes that have these names.
  std::map<std::string, SizeRange> dims;
  /// Freezes inputs, which then leave the model's inputs. Values are converted to the input's type
  /// where that is exact, and a single value fills an input of fixed shape.
  std::map<std::string, Array> constants;
  /// Cuts the graph at these tensors. By default, the model's own outputs.
  std::vector<std::string> outputs;
  /// Inputs and outputs that the caller passes or gets channels-last.
  std::vector<std::string> channels_last;
  std::map<std::string, ImageOptions> images;
  /// Stored beside the ONNX model's own metadata, and over it.
  std::map<std::string, std::string> metadata;
  Optimize optimize = Optimize::Speed;
  /// Leaves out the nodes' names.
  bool strip = false;
  /// Told of each stage as it advances; `fraction` goes from 0 to 1.
  std::function<void(std::string_view stage, double fraction)> progress;
};

struct ConvertSummary {
  int64_t onnx_nodes = 0;
  int64_t steps = 0;
  uint64_t file_bytes = 0;
  uint64_t weight_bytes = 0;
  /// At the typical sizes of dynamic axes: the arena, and the largest sum of tensors alive at once,
  /// which no plan can beat.
  uint64_t arena_bytes = 0;
  uint64_t live_bytes = 0;
  /// How many rewrites each pass made.
  std::map<std::string, int64_t> rewrites;
  /// What the user should know, though the conversion succeeded.
  std::vector<std::string> notices;
};

/// Writes `nnp_path` whole or not at all. A process that has the old file mapped is not disturbed.
/// Paths are UTF-8. Throws ConvertError.
ConvertSummary convert(const std::string& onnx_path, const std::string& nnp_path,
                       const ConvertOptions& options = {});

/// The bytes of the file that `convert` would write.
std::vector<std::byte> convert_to_memory(const std::string& onnx_path,
                                         const ConvertOptions& options = {},
                                         ConvertSummary* summary = nullptr);

/// Reads a .pb file that holds one ONNX TensorProto. Throws ConvertError.
Array read_onnx_tensor(const std::string& path);

}  // namespace nnplay
