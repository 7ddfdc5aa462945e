// nnplay's converter: compiles an ONNX model into a .nnp file. Link nnplay::converter.
//
//   nnplay::convert("model.onnx", "model.nnp");
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "nnplay/nnplay.h"

namespace nnplay {

// From nnplay.hpp.
class Model;
class TensorView;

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

/// Who runs the convolutions, matrix products and poolings.
enum class Backend {
  /// nnplay's own kernels where they are tuned, and oneDNN where it is faster.
  Auto,
  Native,
  /// oneDNN for all that it can run. Without its plug-in, the file plays on nnplay's own kernels.
  OneDnn
};

/// Every key is the name of a tensor of the ONNX model, unless it says otherwise.
struct ConvertOptions {
  /// Fixes or bounds the axes of inputs, in the ONNX model's own axis order.
  std::map<std::string, std::vector<SizeRange>> shapes;
  /// Fixes or bounds the inputs' axes that have these names.
  std::map<std::string, SizeRange> dims;
  /// Freezes inputs, which then leave the model's inputs. Values are rounded to a float input's
  /// type, and must fit any other exactly. A scalar fills the input, whose dynamic axes are then 1.
  std::map<std::string, Array> constants;
  /// Cuts the graph at these tensors. By default, the model's own outputs.
  std::vector<std::string> outputs;
  /// Inputs and outputs that the caller passes or gets channels-last.
  std::vector<std::string> channels_last;
  std::map<std::string, ImageOptions> images;
  /// Stored beside the ONNX model's own metadata, and over it.
  std::map<std::string, std::string> metadata;
  Optimize optimize = Optimize::Speed;
  Backend backend = Backend::Auto;
  /// Overrides `backend` for the ONNX nodes of these names.
  std::map<std::string, Backend> placements;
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

// ---- Verifying a conversion ----

struct VerifyOptions {
  /// What the program was converted with.
  ConvertOptions conversion;
  /// What outputs, or any other tensors of the ONNX model, should be.
  std::map<std::string, Array> expected;
  /// The largest Comparison::error that is no divergence. Integers of 32 bits or more must be
  /// equal.
  double tolerance = 1e-3;
  /// About how much is spent on tensors at a time. A model with more is gone through in rounds.
  uint64_t memory_bytes = uint64_t{1} << 30;
  uint32_t threads = 1;
};

/// One tensor of the ONNX model, against what it should be.
struct Comparison {
  std::string tensor;
  /// The name and operator of the node that computes it.
  std::string node;
  std::string op;
  std::vector<int64_t> shape;
  std::vector<int64_t> expected_shape;
  /// The largest difference; infinite if the shapes differ, or a NaN or an infinity is not matched.
  double difference = 0;
  /// That over the largest finite magnitude that is expected.
  double error = 0;
  bool diverges = false;
};

struct Verification {
  /// The program's outputs, against those of the unoptimised one on the portable kernels.
  std::vector<Comparison> outputs;
  /// Against VerifyOptions::expected, in the ONNX model's order.
  std::vector<Comparison> expected;
  /// The first tensor, in that order, in which a new conversion differs from the unoptimised one.
  /// Tensors that a fusion removes are not looked at, nor are those inside subgraphs and functions.
  std::optional<Comparison> first_divergence;
  /// How many were compared, up to and with that one.
  int64_t tensors_compared = 0;

  /// Whether `outputs` and `expected` agree. A divergence that reaches neither is no failure.
  bool passed() const;
};

/// Checks `program`, which was converted from the ONNX model, on inputs in the program's order.
/// Throws ConvertError, and Error if a run fails.
Verification verify(const std::string& onnx_path, const Model& program,
                    const std::vector<TensorView>& inputs, const VerifyOptions& options = {});

// ---- What can be converted ----

struct OperatorCatalogue {
  struct Entry {
    std::string family;
    /// Empty for the default domain.
    std::string domain;
    std::string name;
    /// Its limits, if it has any.
    std::string note;
  };
  /// Of the default domain.
  int64_t oldest_opset = 0;
  int64_t newest_opset = 0;
  /// A family at a time.
  std::vector<Entry> operators;
};

OperatorCatalogue operator_catalogue();

}  // namespace nnplay
