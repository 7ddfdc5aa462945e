// The integer step against its formula. It must give the very bits, on every kernel set.
#include <cmath>
#include <numeric>

#include "schema/integer_panels.h"
#include "tests/player/lone_step.h"

namespace nnplay::test {
namespace {

using enum ElementType;
using player::Tensor;
using schema::Headroom;
using schema::MapOp;

struct Layer {
  int64_t images = 1;
  int64_t height = 1;
  int64_t width = 1;
  /// Of one group.
  int64_t channels = 8;
  int64_t outputs = 16;
  int64_t groups = 1;
  bool depthwise = false;
  schema::WindowAxis window{1, 1, 1};
  int64_t padding = 0;
  /// Unused elements after each pixel, in every image.
  int64_t gap = 0;
  Headroom headroom = Headroom::None;
  /// Whether parts of each panel have more headroom than that, and an operand says which.
  bool uneven = false;
  ElementType x = U8;
  ElementType y = U8;
  ElementType residual = None;
  bool bias = false;
  bool weight_zeros = false;
  bool x_scale = false;
  schema::Activation activation{MapOp::Identity, 0, 0};
  float y_scale = 1;
  /// Whether bytes and weights all lie at the ends of their ranges.
  bool extreme = false;
  int threads = 1;
};

uint8_t to_byte(float steps, int zero) {
  return static_cast<uint8_t>(std::clamp<double>(std::nearbyint(steps) + zero, 0, 255));
}

/// The operands of one layer, in plain form and as the step takes them.
class Trial {
 public:
  Trial(const Layer& layer, const nnp_kernels& kernels, std::mt19937& random)
      : layer_(layer), random_(random), bench_(kernels, layer.threads) {
    const auto fit = [&](int64_t extent) {
      const int64_t span = (layer.window.taps() - 1) * layer.window.dilation() + 1;
      return (std::max(extent + 2 * layer.padding, span) - span) / layer.window.stride() + 1;
    };
    x_ = image(layer.x, layer.height, layer.width, layer.groups * layer.channels);
    y_ = image(layer.y, fit(layer.height), fit(layer.width), columns());
    if (layer.residual != None)
      residual_ = image(layer.residual, y_.extent[2], y_.extent[3], columns());
    draw_headrooms();
    for (int64_t column = 0; column < columns(); ++column) add_column(column);
    bench_.reads = operands();
    bench_.writes = {y_};
    bench_.arguments = {0, layer.padding, layer.padding};
  }

  void check() {
    flatbuffers::FlatBufferBuilder table;
    const schema::IntegerLayerT object = operation();
    table.Finish(schema::IntegerLayer::Pack(table, &object));
    bench_.run(*player::contract<schema::IntegerLayer>().make(
        *flatbuffers::GetRoot<schema::IntegerLayer>(table.GetBufferPointer())));
    for (int64_t i = 0; i < y_.elements(); ++i)
      ASSERT_EQ(get(y_, i), expected(i)) << "element " << i;
  }

 private:
  static constexpr float kResidualScale = 0.37F;
  static constexpr float kXScale = 0.81F;

  int64_t columns() const { return layer_.groups * layer_.outputs; }
  int64_t terms() const { return layer_.channels * layer_.window.taps() * layer_.window.taps(); }
  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }
  int pick(int low, int high) {
    return layer_.extreme ? (between(0, 7) > 0 ? high : low) : between(low, high);
  }

  template <class T>
  T& at(const Tensor& x, int64_t index) {
    return *reinterpret_cast<T*>(&bench_.memory(x)[LoneStep::position(x, index)]);
  }
  double get(const Tensor& x, int64_t index) {
    if (x.type == F32) return at<float>(x, index);
    return x.type == U8 ? at<uint8_t>(x, index) : at<int32_t>(x, index);
  }

  Tensor image(ElementType type, int64_t height, int64_t width, int64_t channels) {
    const int64_t pitch = channels + layer_.gap;
    const Tensor x = bench_.allocate(
        type, {layer_.images, 1, height, width, channels},
        {height * (width * pitch + layer_.gap), 0, width * pitch + layer_.gap, pitch, 1});
    for (int64_t i = 0; i < x.elements(); ++i) {
      if (type == U8) at<uint8_t>(x, i) = pick(0, 255);
      if (type == F32) at<float>(x, i) = static_cast<float>(pick(-300, 900)) / 7;
    }
    return x;
  }

  int64_t panels() const { return (layer_.outputs + NNP_PANEL_WIDTH - 1) / NNP_PANEL_WIDTH; }
  int64_t panel_headrooms() const { return nnp_padded_terms(terms()) / NNP_TERM_MULTIPLE; }

  void draw_headrooms() {
    const int least = static_cast<int>(layer_.headroom);
    headrooms_ = bench_.allocate(U8, {layer_.groups * panels() * panel_headrooms()}, {1});
    for (int64_t i = 0; i < headrooms_.elements(); ++i)
      at<uint8_t>(headrooms_, i) = layer_.uneven ? between(least, NNP_QUAD_HEADROOM) : least;
  }

  void add_column(int64_t number) {
    const int64_t panel =
        number / layer_.outputs * panels() + number % layer_.outputs / NNP_PANEL_WIDTH;
    const int sign = between(0, 1) * 2 - 1;
    std::vector<int>& column = weights_.emplace_back(terms());
    for (int64_t k = 0; k < terms(); ++k) {
      // In an extreme trial, whole groups of weights are at the limit of their headroom.
      const int limit = NNP_HEADROOM_LIMIT >>
                        at<uint8_t>(headrooms_, panel * panel_headrooms() + k / NNP_TERM_MULTIPLE);
      column[k] = std::min(sign * pick(-limit, limit), 127);
    }
    const int most = NNP_HEADROOM_LIMIT >> static_cast<int>(layer_.headroom);
    weight_zeros_.push_back(layer_.weight_zeros ? between(-128, 127) : 0);
    offsets_.push_back(between(-20000, 20000));
    // Most results fall inside the bytes' range, and some far outside.
    const float spread = most * std::sqrt(terms() + 1.0F) * (layer_.x == F32 ? 0.5F : 1);
    scales_.push_back(between(0, 15) == 0 ? 3e6F
                                          : static_cast<float>(between(20, 200)) / 100 / spread);
    bias_.push_back(static_cast<float>(between(-999, 999)) / 30);
  }

  template <class T, class From>
  Tensor per_column(ElementType type, const std::vector<From>& values) {
    const int64_t width = layer_.depthwise ? columns() : layer_.outputs;
    const int64_t pitch = nnp_padded_columns(width);
    const Tensor packed = bench_.allocate(type, {columns() / width * pitch}, {1});
    for (int64_t i = 0; i < columns(); ++i)
      at<T>(packed, i / width * pitch + i % width) = values[i];
    return packed;
  }

  Tensor packed_weights() {
    const int64_t n = layer_.depthwise ? columns() : layer_.outputs;
    const int64_t depth = layer_.depthwise ? terms() : nnp_padded_terms(terms());
    const int64_t size = columns() / n * nnp_padded_columns(n) * depth;
    const Tensor packed = bench_.allocate(layer_.depthwise ? I16 : I8, {size}, {1});
    for (int64_t column = 0; column < columns(); ++column) {
      const int64_t lane = column % n % NNP_PANEL_WIDTH;
      const int64_t width = nnp_panel_width(n, column % n - lane);
      const int64_t panel = (column / n * nnp_padded_columns(n) + column % n - lane) * depth;
      for (int64_t k = 0; k < terms(); ++k) {
        if (layer_.depthwise) {
          at<int16_t>(packed, panel + k * width + lane) =
              weights_[column][k] - weight_zeros_[column];
        } else {
          at<int8_t>(packed, panel + nnp_integer_position(k, lane, width)) = weights_[column][k];
        }
      }
    }
    return packed;
  }

  std::vector<Tensor> operands() {
    std::vector<int> sums;
    sums.reserve(weights_.size());
    for (const auto& column : weights_) sums.push_back(std::reduce(column.begin(), column.end()));
    const Tensor zero = bench_.allocate(U8, {}, {});
    const Tensor scale = bench_.allocate(F32, {}, {});
    at<uint8_t>(zero, 0) = x_zero_;
    at<float>(scale, 0) = kXScale;
    const bool takes_zeros = layer_.weight_zeros && !layer_.depthwise;
    return {x_,
            packed_weights(),
            layer_.bias ? per_column<float>(F32, bias_) : Tensor{},
            residual_,
            per_column<int32_t>(I32, sums),
            per_column<int32_t>(I32, offsets_),
            takes_zeros ? per_column<int32_t>(I32, weight_zeros_) : Tensor{},
            layer_.y != I32 ? per_column<float>(F32, scales_) : Tensor{},
            layer_.x == U8 ? zero : Tensor{},
            layer_.x_scale ? scale : Tensor{},
            layer_.uneven && !layer_.depthwise ? headrooms_ : Tensor{}};
  }

  schema::IntegerLayerT operation() const {
    schema::IntegerLayerT object;
    object.conv = std::make_unique<schema::ConvT>();
    object.conv->window = {{1, 1, 1}, layer_.window, layer_.window};
    object.conv->groups = static_cast<int32_t>(layer_.groups);
    if (layer_.depthwise) object.conv->algorithm = schema::ConvAlgorithm::Depthwise;
    object.conv->activation = std::make_unique<schema::Activation>(layer_.activation);
    object.headroom = layer_.headroom;
    object.residual = std::make_unique<schema::QuantParams>(kResidualScale, residual_zero_);
    object.y = std::make_unique<schema::QuantParams>(layer_.y_scale, y_zero_);
    return object;
  }

  /// The bytes of a pixel less their zero, and their scale.
  std::pair<std::vector<int>, float> centred(int64_t pixel, int64_t group) {
    std::vector<float> values(layer_.channels);
    const int64_t first = (pixel * layer_.groups + group) * layer_.channels;
    for (int64_t c = 0; c < layer_.channels; ++c)
      values[c] = static_cast<float>(get(x_, first + c));
    float scale = layer_.x_scale ? kXScale : 1;
    std::vector<int> steps(values.begin(), values.end());
    int zero = x_zero_;
    if (layer_.x == F32) {
      const float lowest = std::min(0.0F, std::ranges::min(values));
      scale = (std::max(0.0F, std::ranges::max(values)) / 2 - lowest / 2) / 127.5F;
      if (scale == 0) scale = 1;
      zero = to_byte(-lowest / scale, 0);
      for (int64_t c = 0; c < layer_.channels; ++c) steps[c] = to_byte(values[c] / scale, zero);
    }
    for (int& step : steps) step -= zero;
    return {steps, scale};
  }

  double expected(int64_t index) {
    const int64_t column = index % columns();
    const int64_t pixel = index / columns();
    const int64_t taps = layer_.window.taps();
    const auto input = [&](int64_t output, int64_t tap) {
      return output * layer_.window.stride() + tap * layer_.window.dilation() - layer_.padding;
    };
    int64_t sum = offsets_[column];
    float x_scale = layer_.x_scale ? kXScale : 1;
    for (int64_t tap = 0; tap < taps * taps; ++tap) {
      const int64_t h = input(pixel / y_.extent[3] % y_.extent[2], tap / taps);
      const int64_t w = input(pixel % y_.extent[3], tap % taps);
      if (h < 0 || h >= layer_.height || w < 0 || w >= layer_.width) continue;
      const int64_t n = pixel / y_.extent[3] / y_.extent[2];
      const auto [steps, scale] =
          centred((n * layer_.height + h) * layer_.width + w, column / layer_.outputs);
      x_scale = scale;
      for (int64_t c = 0; c < layer_.channels; ++c) {
        sum += int64_t{steps[c]} *
               (weights_[column][tap * layer_.channels + c] - weight_zeros_[column]);
      }
    }
    if (layer_.y == I32) return static_cast<double>(sum);

    // Volatile, lest a compiler fuse what the step must round twice.
    volatile float value = static_cast<float>(sum) * scales_[column] * x_scale;
    if (layer_.bias) value = value + bias_[column];
    if (residual_) {
      const auto stored = static_cast<float>(get(residual_, index));
      const volatile float residual =
          layer_.residual == U8 ? (stored - residual_zero_) * kResidualScale : stored;
      value = value + residual;
    }
    const schema::Activation& f = layer_.activation;
    if (f.op() == MapOp::Clamp) value = std::clamp<float>(+value, f.alpha(), f.beta());
    if (f.op() == MapOp::Abs) value = std::abs(value);
    return layer_.y == F32 ? value : to_byte(value / layer_.y_scale, y_zero_);
  }

  Layer layer_;
  std::mt19937& random_;
  LoneStep bench_;
  uint8_t x_zero_ = 255 * between(0, 2) / 2;
  uint8_t residual_zero_ = between(0, 255);
  uint8_t y_zero_ = between(0, 255);
  Tensor x_;
  Tensor y_;
  Tensor residual_;
  Tensor headrooms_;
  std::vector<std::vector<int>> weights_;
  std::vector<int> weight_zeros_;
  std::vector<int> offsets_;
  std::vector<float> scales_;
  std::vector<float> bias_;
};

class IntegerStep : public KernelTest {
 protected:
  template <class T>
  T any_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  bool one_in(unsigned count) { return random_() % count == 0; }

  /// Any ending, any gaps and any split.
  Layer any_layer() {
    Layer layer{.images = any_of({1, 1, 2}),
                .gap = any_of({0, 0, 3}),
                .headroom = any_of({Headroom::None, Headroom::Pairs, Headroom::Quads}),
                .uneven = one_in(2),
                .y = any_of({U8, U8, U8, F32, I32}),
                .weight_zeros = one_in(5),
                .extreme = one_in(3),
                .threads = any_of({1, 3})};
    if (layer.y == I32) return layer;
    layer.residual = any_of({None, None, U8, U8, F32});
    layer.bias = one_in(6);
    layer.x_scale = one_in(8);
    layer.y_scale = one_in(8) ? 0.7F : 1;
    layer.activation =
        any_of<schema::Activation>({{MapOp::Identity, 0, 0},
                                    {MapOp::Clamp, 0, INFINITY},
                                    {MapOp::Clamp, -20.5F, 41.5F},
                                    {one_in(2) ? MapOp::Abs : MapOp::Identity, 0, 0}});
    return layer;
  }

  void check(const Layer& layer, int trial) {
    SCOPED_TRACE(trial);
    Trial(layer, kernels(), random_).check();
  }
};

TEST_P(IntegerStep, MultipliesRowsOfEveryCountAndWidth) {
  for (int trial = 0; trial < 150 && !HasFailure(); ++trial) {
    Layer layer = any_layer();
    layer.width = 1 + trial % 27;
    layer.channels = any_of({1, 5, 8, 16, 24, 43, 72, 75});
    layer.outputs = any_of({1, 7, 8, 9, 16, 24, 30, 32, 40, 77});
    check(layer, trial);
  }
}

TEST_P(IntegerStep, KeepsLongSumsOfExtremeTermsExact) {
  for (const Headroom headroom : {Headroom::None, Headroom::Pairs, Headroom::Quads}) {
    check({.width = 7,
           .channels = 4104,
           .outputs = 24,
           .headroom = headroom,
           .y = I32,
           .extreme = true},
          static_cast<int>(headroom));
  }
}

TEST_P(IntegerStep, ConvolvesWithAnyWindowAndGroups) {
  for (int trial = 0; trial < 80 && !HasFailure(); ++trial) {
    Layer layer = any_layer();
    layer.height = any_of({1, 4, 7});
    layer.width = any_of({2, 5, 11});
    layer.channels = any_of({1, 3, 4, 8, 16});
    layer.outputs = any_of({3, 8, 17});
    layer.groups = any_of({1, 1, 2});
    layer.window = {any_of({1, 2, 3}), any_of({1, 2}), any_of({1, 1, 2})};
    layer.padding = any_of({0, 1, 2});
    check(layer, trial);
  }
}

TEST_P(IntegerStep, FiltersEachChannelAlone) {
  for (int trial = 0; trial < 100 && !HasFailure(); ++trial) {
    Layer layer = any_layer();
    layer.depthwise = true;
    layer.height = any_of({1, 3, 6});
    layer.width = any_of({2, 7, 14});
    layer.channels = layer.outputs = 1;
    layer.groups = any_of({3, 8, 16, 24, 37});
    layer.window = {any_of({2, 3, 3, 3, 5}), any_of({1, 1, 2}), any_of({1, 1, 1, 2})};
    layer.padding = any_of({0, 1, 2});
    check(layer, trial);
  }
}

TEST_P(IntegerStep, SplitsALargeDepthwiseLayerIntoPatches) {
  for (int trial = 0; trial < 4; ++trial) {
    check({.height = trial < 2 ? 19 : 2,
           .width = trial < 2 ? 12 : 115,
           .channels = 1,
           .outputs = 1,
           .groups = 75,
           .depthwise = true,
           .window = {3, 1, 1},
           .padding = 1,
           .y = trial % 2 == 0 ? U8 : F32,
           .residual = U8,
           .threads = 1 + trial / 2},
          trial);
  }
}

TEST_P(IntegerStep, GivesEachRowOfFloatsItsOwnCoding) {
  for (int trial = 0; trial < 40 && !HasFailure(); ++trial) {
    Layer layer = any_layer();
    layer.x = F32;
    layer.y = any_of({F32, F32, U8});
    layer.weight_zeros = layer.x_scale = false;
    layer.width = any_of({1, 2, 5, 13});
    layer.channels = any_of({1, 7, 32, 45});
    layer.outputs = any_of({5, 16, 72});
    check(layer, trial);
  }
}

TEST_P(IntegerStep, SplitsALargeLayerIntoBlocksAndTasks) {
  check({.height = 20, .width = 29, .channels = 64, .outputs = 24, .threads = 3}, 0);
  check({.width = 9, .channels = 512, .outputs = 300, .y = F32, .threads = 3}, 1);
}

NNP_TEST_EVERY_TABLE(IntegerStep);

}  // namespace
}  // namespace nnplay::test
