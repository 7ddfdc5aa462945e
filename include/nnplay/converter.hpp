// nnplay's converter: compiles an ONNX model into a .nnp file. Link nnplay::converter.
//
//   nnplay::convert("model.onnx", "model.nnp");
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnplay/nnplay.h"

namespace nnplay {

// From nnplay.hpp.
class Model;
class TensorView;

namespace converter {
struct OnnxModel;
}

/// The model or the options cannot be converted. The message gives the cause and the remedy.
class ConvertError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The options are wrong, whatever the model: a value is malformed, or lacks another that it needs.
class OptionError : public ConvertError {
 public:
  using ConvertError::ConvertError;
};

/// Inputs of the ONNX model, by name, that decide a rank, an axis or the length of a list.
struct InputNeeds {
  /// To be frozen, with ConvertOptions::constants.
  std::set<std::string> values;
  /// To be fixed, with ConvertOptions::shapes. For one that declares no rank, that is enough.
  std::set<std::string> shapes;
};

/// The model cannot be converted until more is known of its inputs. It tells of the first node that
/// is in the way, so the next attempt may ask for more. If it names no input, none was found.
class NeedsInputs : public ConvertError {
 public:
  NeedsInputs(const std::string& message, InputNeeds needs)
      : ConvertError(message), needs_(std::move(needs)) {}

  const InputNeeds& needs() const { return needs_; }

 private:
  InputNeeds needs_;
};

/// Where an ONNX model is. A path converts to one, and so do bytes.
class OnnxSource {
 public:
  /// A file, by its UTF-8 path.
  template <std::convertible_to<std::string> Path>
  OnnxSource(const Path& path) : name_(path) {}
  /// A file's bytes, which are borrowed for the call. They can have no external data.
  OnnxSource(std::span<const std::byte> bytes) : bytes_(bytes) {}
  OnnxSource(const std::vector<std::byte>& bytes) : bytes_(bytes) {}
  /// For Graph.
  explicit OnnxSource(std::shared_ptr<const converter::OnnxModel> model)
      : model_(std::move(model)) {}

  /// The path, or what messages say in its place.
  const std::string& name() const { return name_; }
  const std::optional<std::span<const std::byte>>& bytes() const { return bytes_; }
  const converter::OnnxModel* model() const { return model_.get(); }

 private:
  std::string name_ = "<memory>";
  std::optional<std::span<const std::byte>> bytes_;
  std::shared_ptr<const converter::OnnxModel> model_;
};

/// A dense, row-major tensor that owns its data.
struct Array {
  nnp_type type = NNP_FLOAT32;
  std::vector<int64_t> shape;
  std::vector<std::byte> data;

  /// Valid as long as the array is unchanged.
  TensorView view() const;
};

/// One value of an option, and the name by which the tools and Python know it.
template <class Value>
struct Choice {
  std::string_view name;
  Value value;
};

/// The same for the options that make a model compact: `weights`, `quantization` and `precision`.
template <class Value>
struct CompactChoice {
  std::string_view name;
  Value value;
  /// Several times the error that it usually causes. See CompactTypes::tolerance.
  double tolerance;
};

/// The name of `value` in a table of choices, as in choice_name(kWeightsChoices, Weights::Int8).
/// Empty if it has none.
constexpr std::string_view choice_name(const auto& choices, auto value) {
  for (const auto& choice : choices) {
    if (choice.value == value) return choice.name;
  }
  return {};
}

/// The entry of this name in a table of choices, or null.
template <class Entry, size_t kCount>
constexpr const Entry* find_choice(const Entry (&choices)[kCount], std::string_view name) {
  for (const Entry& choice : choices) {
    if (choice.name == name) return &choice;
  }
  return nullptr;
}

/// The sizes that an axis may have. Equal ends fix it.
struct SizeRange {
  int64_t min = 0;
  int64_t max = std::numeric_limits<int64_t>::max();
};

inline constexpr Choice<nnp_pixels> kPixelsChoices[] = {
    {"rgb", NNP_PIXELS_RGB},   {"bgr", NNP_PIXELS_BGR},   {"rgba", NNP_PIXELS_RGBA},
    {"bgra", NNP_PIXELS_BGRA}, {"gray", NNP_PIXELS_GRAY}, {"nv12", NNP_PIXELS_NV12},
    {"i420", NNP_PIXELS_I420}};
inline constexpr Choice<nnp_yuv_matrix> kYuvMatrixChoices[] = {
    {"bt601", NNP_YUV_BT601}, {"bt709", NNP_YUV_BT709}, {"bt2020", NNP_YUV_BT2020}};
inline constexpr Choice<nnp_yuv_range> kYuvRangeChoices[] = {{"limited", NNP_YUV_LIMITED},
                                                             {"full", NNP_YUV_FULL}};
inline constexpr Choice<nnp_pixels> kModelOrderChoices[] = {kPixelsChoices[0], kPixelsChoices[1]};
inline constexpr Choice<nnp_fit> kFitChoices[] = {
    {"stretch", NNP_FIT_STRETCH}, {"crop", NNP_FIT_CROP}, {"letterbox", NNP_FIT_LETTERBOX}};

/// Makes an input take uint8 [batch, height, width, channels] and normalises it in the model, as
/// (pixel - mean) / std. Both are on the scale 0 to 255, in RGB order, with one value or three.
struct ImageOptions {
  std::vector<float> mean = {0};
  std::vector<float> std = {1};
  /// What the caller passes. By default RGB, or grey if the network has one channel.
  nnp_pixels pixels = NNP_PIXELS_NONE;
  /// What the network was trained on: RGB or BGR.
  nnp_pixels model_order = NNP_PIXELS_RGB;
  /// Takes pictures of any size, and brings them to the network's in the model. Their axes are
  /// named "picture_height" and "picture_width", which `dims` may fix or bound.
  nnp_fit fit = NNP_FIT_NONE;
  /// The colour around a letterbox, given as `mean` is.
  std::vector<float> border = {0};
  /// For NV12 and I420.
  nnp_yuv_matrix yuv_matrix = NNP_YUV_BT601;
  nnp_yuv_range yuv_range = NNP_YUV_LIMITED;
};

enum class Optimize {
  Speed,
  /// Never a weight layout larger than the original, but for padding outputs to a multiple of 8.
  Size,
  /// No passes: each operator runs as the model spells it.
  None
};
inline constexpr Choice<Optimize> kOptimizeChoices[] = {
    {"speed", Optimize::Speed}, {"size", Optimize::Size}, {"none", Optimize::None}};

/// Who runs the convolutions, matrix products and poolings.
enum class Backend {
  /// nnplay's own kernels where they are tuned, and oneDNN where it is faster.
  Auto,
  Native,
  /// oneDNN for all that it can run. Without its plug-in, the file plays on nnplay's own kernels.
  OneDnn
};
inline constexpr Choice<Backend> kBackendChoices[] = {
    {"auto", Backend::Auto}, {"native", Backend::Native}, {"onednn", Backend::OneDnn}};

/// How the weights of layers that compute in float32 are stored. They widen in registers.
enum class Weights {
  Float32,
  Float16,
  BFloat16,
  /// With a scale for each output channel.
  Int8,
  /// With a scale for each block of a channel.
  Int4
};
inline constexpr CompactChoice<Weights> kWeightsChoices[] = {{"f32", Weights::Float32, 0},
                                                             {"f16", Weights::Float16, 0.01},
                                                             {"bf16", Weights::BFloat16, 0.05},
                                                             {"int8", Weights::Int8, 0.15},
                                                             {"int4", Weights::Int4, 0.5}};

/// Which layers compute in integers.
enum class Quantization {
  None,
  /// Tensors stay bytes from layer to layer, with ranges that are measured on the samples.
  Int8,
  /// Matrix products measure the range of each row as they run.
  Dynamic
};
inline constexpr CompactChoice<Quantization> kQuantizationChoices[] = {
    {"int8", Quantization::Int8, 0.15}, {"dynamic", Quantization::Dynamic, 0.15}};

/// How precisely the layers that `quantization` leaves compute.
enum class Precision {
  Float32,
  /// Those that gain by it multiply 16-bit integers, which keeps about 12 bits of their results.
  Fast
};
inline constexpr CompactChoice<Precision> kPrecisionChoices[] = {{"float32", Precision::Float32, 0},
                                                                 {"fast", Precision::Fast, 0.01}};

/// One run's inputs, like those that the model will meet.
struct Sample {
  /// For messages: its file, say.
  std::string name;
  /// In the order of the converted model's inputs, and as that takes them.
  std::vector<Array> inputs;
};

/// Gives the sample of this number, or nothing past the last. `model` tells what the inputs are.
/// The converter goes through the samples several times, always in order, and holds one at a time.
using Samples = std::function<std::optional<Sample>(const Model& model, size_t index)>;

/// An output that is kept as the next run's input. Both leave the model's interface.
struct StatePair {
  std::string input;
  std::string output;
};

/// What one conversion may spend, so that a small file cannot take the machine. Past a limit the
/// model is refused.
struct Limits {
  /// Nodes that are made, with functions inlined and loops unrolled. An operator makes a few.
  int64_t max_nodes = 2'000'000;
  /// Of one constant that the converter works out, beyond the size of those that it is made from.
  int64_t max_constant_bytes = int64_t{1} << 30;
  /// Of the arena at the smallest sizes that the model allows, and of each tensor of a fixed size.
  int64_t max_arena_bytes = int64_t{16} << 30;
  /// Of each run that the converter makes: to fold, calibrate, measure errors or verify.
  double max_run_seconds = 60;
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
  /// Each starts from zeros.
  std::vector<StatePair> states;
  /// Keeps the state of each recurrent layer that starts from a constant, and the history of each
  /// causal convolution and pooling, so that feeding a sequence in pieces equals feeding it whole.
  /// Refuses a model that looks across time in another way.
  bool stream = false;
  /// Stored beside the ONNX model's own metadata, and over it.
  std::map<std::string, std::string> metadata;
  Optimize optimize = Optimize::Speed;
  Weights weights = Weights::Float32;
  Quantization quantization = Quantization::None;
  Precision precision = Precision::Float32;
  /// Needed by Quantization::Int8 and `max_error`. Any compact type is measured on them.
  Samples calibration;
  /// The largest OutputError::error that is accepted on `calibration`. The most sensitive layers
  /// are kept out of `quantization` and `precision` to meet it. If it is not given, an error above
  /// 0.5 is refused.
  std::optional<double> max_error;
  Backend backend = Backend::Auto;
  /// Overrides `backend` for the ONNX nodes of these names.
  std::map<std::string, Backend> placements;
  /// ONNX files whose functions define operators that the model uses.
  std::vector<std::string> function_libraries;
  /// The user's kernels for operators that the model uses. See layer.h.
  std::vector<const nnp_layer*> layers;
  /// Leaves out the nodes' names.
  bool strip = false;
  Limits limits;
  /// Told of each stage as it advances; `fraction` goes from 0 to 1. It is told again many times a
  /// second while a stage takes long. What it throws ends the conversion.
  std::function<void(std::string_view stage, double fraction)> progress;
  /// Keeps a language model's key/value cache, mask and positions in the player. The file takes
  /// "input_ids" [batch, new], and its first output is the last position's logits.
  bool decoder = false;
  /// With `decoder`: it also takes "lengths" [batch], how many of each row's tokens are real.
  bool ragged = false;
};

/// Refuses options that no model could be converted with, as every conversion does first. Throws
/// ConvertError, which is an OptionError for a value that is malformed or lacks another.
void validate(const ConvertOptions& options);

/// An output against that of the float32 program, over all the samples.
struct OutputError {
  std::string name;
  /// The root mean square of the differences, over that of the float32 values: of the whole
  /// output, or of its worst part.
  double error = 0;
  /// The mean, over the samples, of the cosine between the two.
  double cosine = 1;
  /// If `error` is that of a part of another scale than the rest: which, as "4 to 83 along axis 1".
  std::string worst_part;
  /// That of the whole output.
  double overall_error = 0;
  /// The largest difference over the largest float32 value, in the worst sample. 0 for integers.
  double peak_error = 0;
};

/// A convolution or matrix product.
struct LayerReport {
  /// The first of its ONNX nodes.
  std::string node;
  /// What it became: "int8", "dynamic", "int16", "f32", or the type of its weights, as in "f16
  /// weights".
  std::string type;
  /// Why it does not compute in integers, if that was asked for.
  std::string reason;
  /// What its own rounding adds to its result, as a part of that result's root mean square.
  double error = 0;
};

/// What compact types have saved and cost.
struct CompactReport {
  /// The size of the file without them.
  uint64_t float_file_bytes = 0;
  /// How many samples the outputs were measured on. Without `calibration` they are made from a
  /// seed, which gives only a rough guide; or there are none, if the model refuses such inputs.
  int64_t samples = 0;
  bool seeded = false;
  std::vector<OutputError> outputs;
  /// The largest error first.
  std::vector<LayerReport> layers;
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
  /// If `weights`, `quantization` or `precision` asked for any.
  std::optional<CompactReport> compact;
  /// What the user should know, though the conversion succeeded.
  std::vector<std::string> notices;
  /// Whether all is float32, and Precision::Fast would make the model clearly faster.
  bool gains_by_fast_precision = false;
};

/// Writes `nnp_path` whole or not at all. A process that has the old file mapped is not disturbed.
/// Paths are UTF-8. Throws ConvertError.
ConvertSummary convert(const OnnxSource& onnx, const std::string& nnp_path,
                       const ConvertOptions& options = {});

/// The bytes of the file that `convert` would write.
std::vector<std::byte> convert_to_memory(const OnnxSource& onnx, const ConvertOptions& options = {},
                                         ConvertSummary* summary = nullptr);

/// Reads a .pb file that holds one ONNX TensorProto. Throws ConvertError.
Array read_onnx_tensor(const std::string& path);

// ---- Verifying a conversion ----

/// The compact types of a conversion, which its file records in its metadata.
struct CompactTypes {
  static constexpr const char* kMetadataKey = "nnplay.compact";

  Weights weights = Weights::Float32;
  Quantization quantization = Quantization::None;
  Precision precision = Precision::Float32;

  static CompactTypes of(const ConvertOptions& options) {
    return {options.weights, options.quantization, options.precision};
  }
  /// Those that `program` was converted with.
  static CompactTypes of(const Model& program);
  /// As the metadata spells them: "--quantize int8 --weights f16". Empty if all is float32.
  std::string flags() const;
  /// The VerifyOptions::tolerance that suits the coarsest of them.
  double tolerance() const;
};

struct VerifyOptions {
  /// What the program was converted with.
  ConvertOptions conversion;
  /// What outputs, or any other tensors of the ONNX model, should be.
  std::map<std::string, Array> expected;
  /// The largest Comparison::error that is no divergence. Integers of 32 bits or more must be
  /// equal. A compact program needs more: see CompactTypes::tolerance.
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

/// Where a NaN or an infinity arose.
struct Origin {
  std::string tensor;
  /// The name and operator of the node that made it; empty if the tensor is an input.
  std::string node;
  std::string op;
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
  /// If an output of either program holds a NaN: the first tensor from which one reaches it.
  std::optional<Origin> first_nan;
  /// The same for an infinity that `first_nan`'s node reads or, without a NaN, that an output
  /// holds.
  std::optional<Origin> first_infinity;

  /// Whether `outputs` and `expected` agree. A divergence that reaches neither is no failure.
  bool passed() const;
};

/// Checks `program`, which was converted from the ONNX model, on inputs in the program's order.
/// Throws ConvertError, and Error if a run fails.
Verification verify(const OnnxSource& onnx, const Model& program,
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
