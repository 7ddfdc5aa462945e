// Matrix products, convolutions and poolings.
#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include "converter/base/error.h"
#include "converter/inspect/formula/functions.h"
#include "converter/inspect/formula/steps.h"

namespace nnplay::converter::formula {
namespace {

constexpr uint32_t kWindowAxes = 3;
constexpr size_t kChannels = 4;

using Window = flatbuffers::Vector<const schema::WindowAxis*>;

Extents taps_of(const Window& window) {
  return {window[0]->taps(), window[1]->taps(), window[2]->taps()};
}

/// Three arguments in a row, as a window's paddings are.
Extents three_arguments(const Stage& stage, operands::Argument first) {
  return {stage.argument(first), stage.argument(first + 1), stage.argument(first + 2)};
}

/// The pixel of x that each tap reads for the element of y at `output`. It may lie outside x.
std::vector<Extents> tapped_pixels(const Stage& stage, const Window& window, const Extents& padding,
                                   const Extents& output) {
  const Extents taps = taps_of(window);
  stage.algebra.spend(static_cast<double>(count_of(taps)));
  std::vector<Extents> pixels(count_of(taps), output);
  for (int64_t i = 0; i < std::ssize(pixels); ++i) {
    const Extents tap = indices_of(i, taps);
    for (uint32_t axis = 0; axis < kWindowAxes; ++axis) {
      pixels[i][axis + 1] = output[axis + 1] * window[axis]->stride() +
                            tap[axis] * window[axis]->dilation() - padding[axis];
    }
  }
  return pixels;
}

bool lies_in(const Values& image, const Extents& pixel) {
  for (size_t axis = 1; axis <= kWindowAxes; ++axis) {
    if (pixel[axis] < 0 || pixel[axis] >= image.shape.at(axis)) return false;
  }
  return true;
}

/// Where a convolution's operands are in its step, which it may share with other layers.
struct ConvOperands {
  Extents padding;
  Extents shape;
  operands::Read weights = operands::layer::kWeights;
  /// How many of the weights, the bias and the residual it has, which follow each other.
  int reads = 3;

  operands::Read after_weights(int count) const {
    return operands::Read{count < reads ? weights + count : INT_MAX};
  }
};

Values convolve(const Stage& stage, const schema::Conv& operation, const Values& x,
                const ConvOperands& own) {
  if (operation.algorithm() == schema::ConvAlgorithm::Winograd) {
    refuse("Winograd's transformed weights have no formula; convert with --optimize size");
  }
  // Unless they are Direct, the weights are one matrix for all groups.
  const bool depthwise = operation.algorithm() != schema::ConvAlgorithm::Direct;
  const int64_t groups = depthwise ? 1 : operation.groups();
  const int64_t inputs = operation.algorithm() == schema::ConvAlgorithm::Depthwise
                             ? 1
                             : x.shape.at(kChannels) / operation.groups();
  const int64_t outputs = std::max<int64_t>(own.shape.at(kChannels) / groups, 1);
  const int64_t taps = count_of(taps_of(*operation.window()));
  const Values weights =
      read_packed(stage, own.weights, {groups, taps * inputs, outputs, operation.packing()});
  const Values bias = read_packed(stage, own.after_weights(1), {groups, 1, outputs});
  const Values residual = stage.read_layer(own.after_weights(2));

  Values y{.shape = own.shape};
  stage.algebra.spend(static_cast<double>(count_of(y.shape)));
  for (int64_t i = 0; i < count_of(y.shape); ++i) {
    const Extents at = indices_of(i, y.shape);
    const int64_t group = at[kChannels] / outputs;
    const int64_t column = at[kChannels] % outputs;
    std::vector<Extents> pixels = tapped_pixels(stage, *operation.window(), own.padding, at);
    Sum sum(stage.algebra);
    for (int64_t tap = 0; tap < taps; ++tap) {
      if (!lies_in(x, pixels[tap])) continue;
      for (int64_t input = 0; input < inputs; ++input) {
        pixels[tap][kChannels] = depthwise ? column ^ input : group * inputs + input;
        sum.add_product(x.at(pixels[tap]), weights.at({group, tap * inputs + input, column}));
      }
    }
    sum.add(bias.at({group, 0, column}));
    if (!residual.elements.empty()) sum.add(residual.at(at));
    y.elements.push_back(activate(stage.algebra, operation.activation(), sum.total()));
  }
  return y;
}

/// Names the results of a layer that the next in the same step reads.
Values handed_on(const Stage& stage, Values y) {
  for (const Expression element : y.elements) stage.algebra.name_terms(element);
  stage.algebra.begin_layer();
  return y;
}

ConvOperands own_operands(const Stage& stage) {
  return {three_arguments(stage, operands::window::kPadBefore), stage.target().shape};
}

}  // namespace

void play(const Stage& stage, const schema::MatMul& operation) {
  if (const ElementType type = stage.target().type; !is_float(type)) {
    refuse("a product of {} has no formula in real numbers", name_of(type));
  }
  const Values a = stage.read_layer(operands::kX);
  const Extents shape = stage.target().shape;
  const int64_t k = a.shape.back();
  const int64_t m = shape.at(shape.size() - 2);
  const int64_t n = shape.back();
  const Values b =
      operation.layout() == schema::WeightLayout::Plain
          ? stage.read_layer(operands::layer::kWeights)
          : read_packed(stage, operands::layer::kWeights, {1, k, n, operation.packing()});
  const Values bias = read_packed(stage, operands::layer::kBias, {1, 1, n});
  const Values residual = stage.read_layer(operands::layer::kResidual);

  int64_t position = 0;
  stage.generate([&](const Extents& at) {
    const int64_t row = position++ / n;
    const int64_t column = at.back();
    Sum sum(stage.algebra);
    for (int64_t i = 0; i < k; ++i) {
      sum.add_product(a.elements.at(row * k + i), b.elements.at((row / m * k + i) * n + column));
    }
    sum.add(bias.at({0, 0, column}));
    if (!residual.elements.empty()) sum.add(residual.at(at));
    return activate(stage.algebra, operation.activation(), sum.total());
  });
}

void play(const Stage& stage, const schema::Conv& operation) {
  stage.write(
      convolve(stage, operation, stage.read_layer(operands::kX), own_operands(stage)).elements);
}

void play(const Stage& stage, const schema::Chain& operation) {
  Values image = stage.read_layer(operands::kX);
  operands::Read read = operands::layer::kWeights;
  operands::Argument argument{};
  for (uint32_t i = 0; i < operation.links()->size(); ++i) {
    const schema::Link& link = *operation.links()->Get(i);
    if (link.conv() == nullptr)
      refuse("a chain with a pooling has no formula; convert with --optimize none");
    ConvOperands own{three_arguments(stage, argument), stage.target().shape, read, link.reads()};
    read = operands::Read{read + link.reads()};
    argument = argument + link.arguments();
    if (i + 1 == operation.links()->size())
      return stage.write(convolve(stage, *link.conv(), image, own).elements);
    std::ranges::copy(three_arguments(stage, argument), own.shape.end() - kWindowAxes);
    argument = argument + kWindowAxes;
    image = handed_on(stage, convolve(stage, *link.conv(), image, own));
  }
}

void play(const Stage& stage, const schema::ConvBlock& operation) {
  flatbuffers::FlatBufferBuilder pointwise;
  const std::vector<schema::WindowAxis> window(kWindowAxes, {1, 1, 1});
  pointwise.Finish(schema::CreateConvDirect(pointwise, &window, 1, schema::ConvAlgorithm::Direct,
                                            schema::WeightLayout::Panels16,
                                            operation.activation()));
  const Values x = stage.read_layer(operands::kX);
  ConvOperands first{{0, 0, 0}, x.shape, operands::conv_block::kPointwiseWeights, 2};
  first.shape.at(kChannels) = stage.target().shape.at(kChannels);
  const auto& table = *flatbuffers::GetRoot<schema::Conv>(pointwise.GetBufferPointer());
  const Values between = handed_on(stage, convolve(stage, table, x, first));
  stage.write(convolve(stage, *operation.depthwise(), between, own_operands(stage)).elements);
}

void play(const Stage& stage, const schema::Pool& operation) {
  using enum schema::PoolOp;
  if (stage.source(operands::kX).type != ElementType::F32) {
    refuse("a pooling of bytes has no formula; inspect the float model");
  }
  Algebra& algebra = stage.algebra;
  const Values x = stage.read_layer(operands::kX);
  const auto lies_before_end_of_padding = [&](const Extents& pixel) {
    return std::ranges::all_of(std::array{0U, 1U, 2U}, [&](uint32_t axis) {
      return pixel[axis + 1] <
             x.shape[axis + 1] + stage.argument(operands::window::kPadAfter + axis);
    });
  };
  stage.generate([&](const Extents& at) {
    const std::vector<Extents> pixels =
        tapped_pixels(stage, *operation.window(), own_operands(stage).padding, at);
    Expressions terms;
    for (const Extents& pixel : pixels) {
      if (lies_in(x, pixel)) terms.push_back(x.at(pixel));
    }
    if (operation.op() == Max) return extreme(algebra, "max", terms);
    if (operation.op() == Sum) return algebra.sum(terms);
    const int64_t divisor = operation.op() == Average
                                ? std::ssize(terms)
                                : std::ranges::count_if(pixels, lies_before_end_of_padding);
    return algebra.divide(algebra.sum(terms), algebra.number(static_cast<double>(divisor)));
  });
}

}  // namespace nnplay::converter::formula
