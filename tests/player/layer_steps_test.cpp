// The Conv, MatMul and PackMatrix steps on strided operands, against plain formulas in double.
#include <cmath>
#include <limits>
#include <numeric>

#include "schema/winograd.h"
#include "tests/kernels/kernel_sets.h"
#include "tests/kernels/layer_reference.h"
#include "tests/player/step_rig.h"

namespace nnplay::test {
namespace {

using Sizes = std::vector<int64_t>;

/// Not fused by the kernels, so the steps have to apply it.
constexpr nnp_activation kUnfused = {NNP_Elu, 0.25F, 0};

/// An array with `gap` unused elements after each item along `gapped_axis`.
struct Array {
  explicit Array(const Sizes& extents, int64_t gap = 0, size_t gapped_axis = 0)
      : extents(extents), strides(extents.size(), 1), data(lay_out(gap, gapped_axis), kUntouched) {}

  int64_t lay_out(int64_t gap, size_t gapped_axis) {
    for (size_t axis = extents.size() - 1; axis-- > 0;) {
      strides[axis] = strides[axis + 1] * extents[axis + 1] + (axis == gapped_axis ? gap : 0);
    }
    return strides[0] * extents[0];
  }

  float& at(const Sizes& index) const {
    return data[std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0})];
  }

  player::Tensor in(StepRig& rig) const { return rig.tensor(data.data(), extents, strides); }

  Sizes extents;
  Sizes strides;
  Guarded<float> data;
};

template <class Visit>
void for_each_index(const Sizes& extents, const Visit& visit) {
  if (std::ranges::count(extents, 0) > 0) return;
  Sizes index(extents.size());
  for (size_t axis = extents.size(); axis > 0;) {
    visit(index);
    for (axis = extents.size(); axis > 0 && ++index[axis - 1] == extents[axis - 1]; --axis) {
      index[axis - 1] = 0;
    }
  }
}

std::unique_ptr<schema::Activation> in_schema(const nnp_activation& activation) {
  return std::make_unique<schema::Activation>(static_cast<schema::MapOp>(activation.function),
                                              activation.alpha, activation.beta);
}

class LayerSteps : public KernelTest {
 protected:
  void SetUp() override {
    ASSERT_TRUE(kernels().product && kernels().depthwise && kernels().map)
        << "a family of kernels was not linked in from the static library";
  }

  /// Runs `compute(threads)` with several splits. Each must give the same bits, which are near
  /// `expected(index)` in the elements of y and untouched between them.
  template <class Compute, class Expected>
  static void check(const Array& y, const Compute& compute, const Expected& expected) {
    compute(1);
    const std::vector<float> serial(y.data.begin(), y.data.end());
    double worst = 0;
    for_each_index(y.extents, [&](const Sizes& index) {
      const double error = std::abs(y.at(index) - expected(index));
      if (std::isnan(error) || error > worst) worst = error;
      y.at(index) = kUntouched;
    });
    EXPECT_LT(worst, 5e-5);
    EXPECT_EQ(std::ranges::count(y.data, kUntouched), y.data.size());
    for (const int threads : {2, 3}) {
      std::ranges::fill(y.data, kUntouched);
      compute(threads);
      EXPECT_TRUE(std::ranges::equal(y.data, serial)) << threads << " threads";
    }
  }
};

struct ConvCase {
  const char* name;
  Sizes x;
  Sizes y;
  /// Taps, stride, dilation and padding, for w, then h, then d.
  std::vector<std::array<int, 4>> window;
  int groups = 1;
  bool depthwise = false;
};

const std::vector<ConvCase>& conv_cases() {
  static const std::vector<ConvCase> cases = {
      {"first layer", {2, 1, 25, 27, 3}, {2, 1, 13, 14, 20}, {{7, 2, 1, 3}, {7, 2, 1, 3}}},
      {"run per tap", {1, 1, 3, 4, 100}, {1, 1, 3, 4, 75}, {{3, 1, 1, 1}, {3, 1, 1, 1}}},
      {"several bands", {1, 1, 14, 700, 4}, {1, 1, 13, 699, 1}, {{2, 1, 1, 0}, {3, 1, 2, 1}}},
      {"band of many images", {90, 1, 2, 2, 2}, {90, 1, 2, 2, 3}, {{3, 1, 1, 1}, {2, 3, 1, 1}}},
      {"thin", {1, 1, 6, 7, 19}, {1, 1, 6, 7, 2}, {{3, 1, 1, 1}, {3, 1, 1, 1}}},
      {"thin on a band", {1, 1, 6, 7, 8}, {1, 1, 6, 7, 1}, {{3, 1, 1, 1}, {3, 1, 1, 1}}},
      {"pointwise", {2, 1, 9, 17, 58}, {2, 1, 9, 17, 58}, {}},
      {"strided pointwise", {1, 1, 7, 7, 9}, {1, 1, 4, 4, 8}, {{1, 2, 1, 0}, {1, 2, 1, 0}}},
      {"grouped pointwise", {1, 1, 5, 5, 12}, {1, 1, 5, 5, 30}, {}, 3},
      {"grouped, dilated", {1, 1, 8, 9, 6}, {1, 1, 8, 9, 10}, {{3, 1, 2, 2}, {2, 1, 3, 1}}, 2},
      {"1-D", {3, 1, 1, 300, 1}, {3, 1, 1, 58, 5}, {{16, 5, 1, 0}}},
      {"3-D", {1, 4, 5, 4, 2}, {1, 2, 5, 4, 3}, {{3, 1, 1, 1}, {3, 1, 1, 1}, {3, 2, 1, 1}}},
      {"negative padding", {1, 1, 8, 8, 4}, {1, 1, 3, 6, 4}, {{3, 1, 1, -2}, {2, 1, 1, -3}}},
      {"window wider than x", {1, 1, 2, 2, 3}, {1, 1, 2, 16, 4}, {{5, 1, 1, 9}, {3, 1, 1, 1}}},
      {"no channels", {1, 1, 3, 3, 0}, {1, 1, 3, 3, 5}, {{3, 1, 1, 1}}},
      {"padding alone", {1, 1, 3, 0, 2}, {1, 1, 3, 2, 5}, {{3, 1, 1, 2}}},
      {"no batch", {0, 1, 3, 3, 2}, {0, 1, 3, 3, 5}, {{3, 1, 1, 1}}},
      {"depthwise", {2, 1, 19, 21, 43}, {2, 1, 19, 21, 43}, {{3, 1, 1, 1}, {3, 1, 1, 1}}, 43, true},
      {"depthwise by 2", {1, 1, 9, 9, 8}, {1, 1, 5, 5, 8}, {{5, 2, 1, 2}, {5, 2, 1, 2}}, 8, true},
      {"depthwise 3-D",
       {1, 3, 4, 9, 5},
       {1, 3, 2, 9, 5},
       {{2, 1, 3, 1}, {2, 1, 1, -1}, {3, 1, 1, 1}},
       5,
       true},
  };
  return cases;
}

/// A case with its operands.
struct ConvProblem {
  ConvProblem(const ConvCase& conv, int64_t gap, size_t gapped_axis)
      : conv(conv),
        matrices(conv.depthwise ? 1 : conv.groups),
        inputs(conv.x[4] / conv.groups),
        columns(conv.y[4] / matrices),
        depth(axis(0)[0] * axis(1)[0] * axis(2)[0] * inputs),
        x(conv.x, gap, gapped_axis),
        weights({matrices * depth * padded(columns)}),
        bias({matrices * padded(columns)}),
        residual(conv.y, 2 * gap, 3),
        y(conv.y, gap, gapped_axis) {
    for (int i = 0; i < 3; ++i) operation.window.emplace_back(axis(i)[0], axis(i)[1], axis(i)[2]);
    operation.groups = conv.groups;
    if (conv.depthwise) operation.algorithm = schema::ConvAlgorithm::Depthwise;
  }

  /// For d, h and w.
  std::array<int, 4> axis(size_t i) const {
    return 2 - i < conv.window.size() ? conv.window[2 - i] : std::array{1, 1, 1, 0};
  }

  void attach(StepRig& rig) const {
    rig.reads = {x.in(rig), weights.in(rig), bias.in(rig), residual.in(rig)};
    rig.writes = {y.in(rig)};
    rig.arguments = {axis(0)[3], axis(1)[3], axis(2)[3]};
  }

  /// Calls `visit(x, weight)` for each term of an output. x is 0 in the padding.
  template <class Visit>
  void for_each_term(const Sizes& at, const Visit& visit) const {
    const int64_t matrix = at[4] / columns;
    const int64_t column = at[4] % columns;
    const int64_t first_input = at[4] / (conv.y[4] / conv.groups) * inputs;
    const float* panels = weights.data.data() + matrix * depth * padded(columns);
    int64_t row = -inputs;
    for_each_index({axis(0)[0], axis(1)[0], axis(2)[0]}, [&](const Sizes& tap) {
      row += inputs;
      int64_t pixel = at[0] * x.strides[0] + first_input;
      bool inside = true;
      for (int i = 0; i < 3; ++i) {
        const auto [taps, stride, dilation, padding] = axis(i);
        const int64_t position = at[i + 1] * stride + tap[i] * dilation - padding;
        inside = inside && position >= 0 && position < conv.x[i + 1];
        pixel += position * x.strides[i + 1];
      }
      for (int64_t c = 0; c < inputs; ++c) {
        visit(inside ? double{x.data[pixel + c]} : 0,
              panels[packed_index(depth, columns, row + c, column)]);
      }
    });
  }

  double sum(const Sizes& at) const {
    double sum =
        double{bias.data[at[4] / columns * padded(columns) + at[4] % columns]} + residual.at(at);
    for_each_term(at, [&](double input, double weight) { sum += input * weight; });
    return sum;
  }

  const ConvCase& conv;
  int64_t matrices, inputs, columns, depth;
  Array x, weights, bias, residual, y;
  schema::ConvT operation;
};

TEST_P(LayerSteps, ConvMatchesTheFormulaOnDenseImagesAndOnSlices) {
  for (const ConvCase& conv : conv_cases()) {
    // Dense, a slice of the channels, and a slice of the width.
    for (const auto& [gap, gapped_axis] : {std::pair{0, 0}, {3, 3}, {5, 2}}) {
      SCOPED_TRACE(std::string(conv.name) + ", gap " + std::to_string(gap));
      ConvProblem problem(conv, gap, gapped_axis);
      for (auto* array : {&problem.x, &problem.weights, &problem.bias, &problem.residual}) {
        randomise(array->data);
      }
      const nnp_activation activation = gap == 0 ? nnp_activation{NNP_Clamp, -1, 6} : kUnfused;
      problem.operation.activation = in_schema(activation);
      const auto compute = [&](int threads) {
        StepRig rig(problem.operation, kernels(), threads);
        problem.attach(rig);
        rig.bind_and_run();
      };
      check(problem.y, compute,
            [&](const Sizes& at) { return activated(activation, problem.sum(at)); });
    }
  }
}

/// Writes the problem's weights as the slabs of a Winograd tile.
void transform_weights(const ConvProblem& problem, const winograd::Form& h, const winograd::Form& w,
                       const Array& slabs) {
  const auto down = winograd::matrices_of<double>(h);
  const auto across = winograd::matrices_of<double>(w);
  const int64_t inputs = problem.inputs;
  for_each_index({h.points(), w.points(), inputs, problem.columns}, [&](const Sizes& at) {
    double sum = 0;
    for (int tap = 0; tap < h.taps * w.taps; ++tap) {
      const int64_t row = tap * inputs + at[2];
      sum += down.filter[at[0]][tap / w.taps] * across.filter[at[1]][tap % w.taps] *
             problem.weights.data[packed_index(problem.depth, problem.columns, row, at[3])];
    }
    const int64_t slab = at[3] - at[3] % winograd::kSlabColumns;
    const int64_t columns = std::min(winograd::kSlabColumns, problem.columns - slab);
    const int64_t point = at[0] * w.points() + at[1];
    slabs.data[(slab * h.points() * w.points() + point * padded(columns)) * inputs +
               packed_index(inputs, columns, at[2], at[3] - slab)] = static_cast<float>(sum);
  });
}

TEST_P(LayerSteps, WinogradMatchesTheFormulaInEveryForm) {
  constexpr int kCount = winograd::kForms.size();
  for (int i = 0; i < 2 * kCount; ++i) {
    SCOPED_TRACE(i);
    const winograd::Form& h = winograd::kForms[i % kCount];
    const winograd::Form& w = winograd::kForms[(i + 1 + i / kCount * 2) % kCount];
    // Several slabs and chunks of channels on a small image, or several blocks of a large one.
    const bool deep = i % 3 == 0;
    const Sizes y = deep ? Sizes{1, 1, 5, 7, 37 + i} : Sizes{2, 1, 19, 23, 1 + i};
    const ConvCase conv{"",
                        {y[0], 1, y[2] * h.stride, y[3] * w.stride + 1, deep ? 64 + i : 2 + i},
                        y,
                        {{w.taps, w.stride, 1, i % 4 - 1}, {h.taps, h.stride, 1, h.taps / 2}}};
    ConvProblem problem(conv, i % 2 * 3, 2 + i / 2 % 2);
    for (auto* array : {&problem.x, &problem.bias, &problem.residual}) randomise(array->data);
    const float scale = 1 / std::sqrt(static_cast<float>(problem.depth));
    randomise(problem.weights.data, -scale, scale);
    const Array slabs({problem.inputs * h.points() * w.points() * padded(y[4])});
    transform_weights(problem, h, w, slabs);

    const nnp_activation activation = i % 5 < 4 ? kFusedActivations[i % 5] : kUnfused;
    problem.operation.activation = in_schema(activation);
    problem.operation.algorithm = schema::ConvAlgorithm::Winograd;
    problem.operation.tile_height = h.outputs;
    problem.operation.tile_width = w.outputs;
    const auto compute = [&](int threads) {
      StepRig rig(problem.operation, kernels(), threads);
      problem.attach(rig);
      EXPECT_THROW(rig.bind(), player::Error) << "weights that are not transformed";
      rig.reads[operands::layer::kWeights] = slabs.in(rig);
      rig.bind_and_run();
    };
    check(problem.y, compute,
          [&](const Sizes& at) { return activated(activation, problem.sum(at)); });
  }
}

/// Scales regions of x to nothing and to next to nothing, and plants single values that would
/// spoil a tile.
void make_hard(const Array& x) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for_each_index(x.extents, [&](const Sizes& at) {
    if (at[2] < 9) x.at(at) *= at[3] < 11 ? 0 : 1e-5F;
  });
  int64_t column = 1;
  for (const float value : {1e9F, std::nanf(""), -kInfinity, 1e37F}) {
    x.at({0, 0, 12 + column % 5, column, column % x.extents[4]}) = value;
    column += 8;
  }
}

TEST_P(LayerSteps, WinogradThatIsGuardedKeepsEachOutputToItsOwnWindow) {
  constexpr int kCount = winograd::kForms.size();
  for (int i = 0; i < kCount; ++i) {
    SCOPED_TRACE(i);
    const winograd::Form& h = winograd::kForms[i];
    const winograd::Form& w = winograd::kForms[(i + i % 2) % kCount];
    const Sizes y = {1, 1, 20 / h.stride, 29 / w.stride, i % 4 == 0 ? 41 : 3 + i};
    const ConvCase conv{"",
                        {1, 1, 20, 29, 1 + 2 * i},
                        y,
                        {{w.taps, w.stride, 1, w.taps / 2}, {h.taps, h.stride, 1, i % 3}}};
    ConvProblem problem(conv, i % 2 * 3, 3);
    for (auto* array : {&problem.x, &problem.weights, &problem.bias, &problem.residual}) {
      randomise(array->data);
    }
    make_hard(problem.x);
    // Zeros, which only the list of faint taps can tell from rounding.
    std::vector<uint32_t> positions;
    for (uint32_t at = 5; at < problem.weights.extents[0]; at += 97) {
      problem.weights.data[at] = 0;
      positions.push_back(at);
    }
    std::vector<float> taps(positions.size());
    const Array slabs({problem.inputs * h.points() * w.points() * padded(y[4])});
    transform_weights(problem, h, w, slabs);
    problem.operation.algorithm = schema::ConvAlgorithm::Winograd;
    problem.operation.tile_height = h.outputs;
    problem.operation.tile_width = w.outputs;
    problem.operation.guarded = true;

    // The residual is y itself.
    for_each_index(y, [&](const Sizes& at) { problem.y.at(at) = problem.residual.at(at); });
    StepRig rig(problem.operation, kernels(), 1 + i % 3);
    problem.attach(rig);
    rig.reads[operands::layer::kWeights] = slabs.in(rig);
    rig.reads[operands::layer::kResidual] = rig.writes[operands::kY];
    rig.reads.push_back(rig.tensor(positions.data(), {std::ssize(taps)}, {1}, ElementType::U32));
    rig.reads.push_back(rig.tensor(taps.data(), {std::ssize(taps)}, {1}));
    rig.bind_and_run();

    int wrong = 0;
    for_each_index(y, [&](const Sizes& at) {
      double largest = 0;
      double weights = 0;
      problem.for_each_term(at, [&](double input, double weight) {
        largest = std::max(largest, std::abs(input));
        weights += std::abs(weight);
      });
      const double expected = problem.sum(at);
      const double found = problem.y.at(at);
      // Sums start from the bias, so each term rounds at its last place.
      const double rounding = largest == 0 ? 0 : 2.4e-7 * std::sqrt(problem.depth);
      const bool right = std::isfinite(expected)
                             ? std::abs(found - static_cast<float>(expected)) <=
                                   1e-4 * largest * weights + rounding
                             : found == expected || (std::isnan(found) && std::isnan(expected));
      if (!right && wrong++ == 0) {
        ADD_FAILURE() << found << " for " << expected << " at " << testing::PrintToString(at);
      }
    });
  }
}

TEST_P(LayerSteps, WinogradRejectsAnUnknownForm) {
  ConvProblem problem(conv_cases()[1], 0, 0);
  problem.operation.algorithm = schema::ConvAlgorithm::Winograd;
  problem.operation.tile_height = 2;
  for (const int width : {0, 1, 200}) {
    problem.operation.tile_width = width;
    EXPECT_THROW(StepRig(problem.operation, kernels()), player::Error) << width;
  }
}

TEST_P(LayerSteps, ConvRejectsOperandsThatDoNotFit) {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  const std::vector<void (*)(StepRig&)> faults = {
      [](StepRig& rig) { rig.reads[operands::kX].type = ElementType::F16; },
      [](StepRig& rig) { rig.reads[operands::kX].rank = 4; },
      [](StepRig& rig) { rig.reads[operands::kX].extent[0] = 1; },
      [](StepRig& rig) { rig.reads[operands::kX].extent[4] -= 1; },
      [](StepRig& rig) { rig.reads[operands::kX].stride[4] = 0; },
      [](StepRig& rig) { rig.reads[operands::layer::kWeights].extent[0] -= 1; },
      [](StepRig& rig) { rig.reads[operands::layer::kWeights].stride[0] = 0; },
      [](StepRig& rig) { rig.reads[operands::layer::kBias].extent[0] -= 1; },
      [](StepRig& rig) { rig.reads[operands::layer::kResidual].extent[3] -= 1; },
      [](StepRig& rig) { rig.writes[operands::kY].stride[4] = 2; },
      [](StepRig& rig) { rig.arguments[operands::window::kPadBefore + 2] = kHuge / 4; },
      [](StepRig& rig) { rig.arguments[operands::window::kPadBefore] = -kHuge - 1; },
  };
  for (const ConvCase& conv : conv_cases()) {
    if (conv.x[0] != 2) continue;
    const ConvProblem problem(conv, 0, 0);
    for (size_t i = 0; i < faults.size(); ++i) {
      StepRig rig(problem.operation, kernels());
      problem.attach(rig);
      rig.bind();
      faults[i](rig);
      EXPECT_THROW(rig.bind(), player::Error) << conv.name << ", fault " << i;
    }
  }
}

/// A depthwise case, whose x is made by a pointwise convolution.
struct BlockProblem {
  BlockProblem(const ConvCase& conv, int64_t gap, size_t gapped_axis)
      : first_case{"", {conv.x[0], 1, conv.x[2], conv.x[3], 5}, conv.x, {}},
        first(first_case, gap, gapped_axis),
        second(conv, gap, gapped_axis) {
    operation.depthwise = std::make_unique<schema::ConvT>(std::move(second.operation));
  }

  void attach(StepRig& rig) const {
    second.attach(rig);
    rig.reads[operands::kX] = first.x.in(rig);
    rig.reads.push_back(first.weights.in(rig));
    rig.reads.push_back(first.bias.in(rig));
  }

  ConvCase first_case;
  ConvProblem first;
  ConvProblem second;
  schema::ConvBlockT operation;
};

TEST_P(LayerSteps, ConvBlockMatchesItsTwoLayers) {
  const ConvCase cases[] = {
      {"rolling", {2, 1, 23, 41, 36}, {2, 1, 23, 41, 36}, {{3, 1, 1, 1}, {3, 1, 1, 1}}, 36, true},
      {"by panels",
       {1, 1, 14, 14, 116},
       {1, 1, 7, 7, 116},
       {{5, 2, 1, 2}, {5, 2, 1, 2}},
       116,
       true},
      {"few channels", {1, 1, 9, 4, 3}, {1, 1, 9, 2, 3}, {{2, 1, 4, 3}, {3, 1, 1, 0}}, 3, true},
      {"all padding", {1, 1, 0, 6, 9}, {1, 1, 2, 6, 9}, {{3, 1, 1, 2}, {3, 1, 1, 1}}, 9, true}};
  for (const ConvCase& conv : cases) {
    for (const auto& [gap, gapped_axis] : {std::pair{0, 0}, {3, 3}, {5, 2}}) {
      SCOPED_TRACE(std::string(conv.name) + ", gap " + std::to_string(gap));
      BlockProblem problem(conv, gap, gapped_axis);
      const ConvProblem& first = problem.first;
      const ConvProblem& second = problem.second;
      for (const Array* array : {&first.x, &first.weights, &first.bias, &second.weights,
                                 &second.bias, &second.residual}) {
        randomise(array->data);
      }
      std::ranges::fill(first.residual.data, 0.0F);
      const nnp_activation between = gap == 0 ? nnp_activation{NNP_Clamp, -1, 6} : kUnfused;
      problem.operation.activation = in_schema(between);
      problem.operation.depthwise->activation = in_schema(kUnfused);
      for_each_index(conv.x, [&](const Sizes& at) {
        second.x.at(at) = static_cast<float>(activated(between, first.sum(at)));
      });
      const auto compute = [&](int threads) {
        StepRig rig(problem.operation, kernels(), threads);
        problem.attach(rig);
        rig.bind_and_run();
      };
      check(second.y, compute,
            [&](const Sizes& at) { return activated(kUnfused, second.sum(at)); });
    }
  }
}

TEST_P(LayerSteps, ConvBlockRejectsOperandsThatDoNotFit) {
  const std::vector<void (*)(StepRig&)> faults = {
      [](StepRig& rig) { rig.reads[operands::kX].extent[1] = 2; },
      [](StepRig& rig) { rig.reads[operands::kX].extent[4] += 1; },
      [](StepRig& rig) { rig.reads[operands::layer::kWeights].extent[0] -= 1; },
      [](StepRig& rig) { rig.reads[operands::conv_block::kPointwiseWeights].extent[0] -= 1; },
      [](StepRig& rig) {
        rig.reads[operands::conv_block::kPointwiseWeights].type = ElementType::F16;
      },
      [](StepRig& rig) { rig.reads[operands::conv_block::kPointwiseBias].extent[0] -= 1; },
      [](StepRig& rig) { rig.arguments[operands::window::kPadBefore] = 1; },
  };
  const ConvCase conv{"", {1, 1, 9, 9, 8}, {1, 1, 7, 7, 8}, {{3, 1, 1, 0}, {3, 1, 1, 0}}, 8, true};
  const BlockProblem problem(conv, 0, 0);
  for (size_t i = 0; i < faults.size(); ++i) {
    StepRig rig(problem.operation, kernels());
    problem.attach(rig);
    rig.bind();
    faults[i](rig);
    EXPECT_THROW(rig.bind(), player::Error) << "fault " << i;
  }
  problem.operation.depthwise->algorithm = schema::ConvAlgorithm::Direct;
  EXPECT_THROW(StepRig(problem.operation, kernels()), player::Error);
}

TEST_P(LayerSteps, MatMulOnWhatPackMatrixWroteMatchesTheFormula) {
  // The batch, how many b there are, m, k, n and the gap between the matrices of a and y.
  constexpr int64_t kCases[][6] = {
      {3, 3, 11, 130, 3, 0}, {1, 1, 1, 300, 601, 0}, {3, 1, 37, 70, 45, 0},
      {3, 1, 37, 70, 45, 7}, {5, 5, 29, 64, 70, 0},  {4, 4, 1, 9, 8, 0},
      {2, 1, 3, 0, 5, 0},    {2, 2, 0, 4, 5, 0},     {1, 1, 9, 800, 100, 0}};
  for (const auto& sizes : kCases) {
    const int64_t batch = sizes[0], bs = sizes[1], m = sizes[2], k = sizes[3], n = sizes[4];
    SCOPED_TRACE(testing::PrintToString(sizes));
    Array a({batch, m, k}, sizes[5]), b({bs, n, k}), bias({padded(n)}), residual({n});
    const Array packed({bs, k * padded(n)}), y({batch, m, n}, sizes[5]);
    for (auto* array : {&a, &b, &bias, &residual}) randomise(array->data);
    schema::MatMulT operation;
    operation.activation = in_schema(kUnfused);

    const auto compute = [&](int threads) {
      StepRig pack(schema::PackMatrixT{}, kernels(), threads);
      pack.reads = {pack.tensor(b.data.data(), {bs, k, n}, {k * n, 1, k})};
      pack.writes = {packed.in(pack)};
      std::ranges::fill(packed.data, kUntouched);
      pack.bind_and_run();

      StepRig rig(operation, kernels(), threads);
      const int64_t size = packed.extents[1];
      rig.reads = {a.in(rig), rig.tensor(packed.data.data(), {batch, size}, {bs > 1 ? size : 0, 1}),
                   bias.in(rig), rig.tensor(residual.data.data(), y.extents, {0, 0, 1})};
      rig.writes = {y.in(rig)};
      rig.bind_and_run();
    };
    check(y, compute, [&](const Sizes& at) {
      const float* row = a.data.data() + at[0] * a.strides[0] + at[1] * k;
      const float* column = b.data.data() + (at[0] % bs * n + at[2]) * k;
      double sum = double{bias.data[at[2]]} + residual.data[at[2]];
      for (int64_t i = 0; i < k; ++i) sum += double{row[i]} * column[i];
      return activated(kUnfused, sum);
    });
  }
}

schema::MatMulT plain_matmul() {
  schema::MatMulT operation;
  operation.layout = schema::WeightLayout::Plain;
  return operation;
}

TEST_P(LayerSteps, PlainMatMulTakesAnyStrides) {
  Array a({2, 33, 21}), b({2, 45, 33});
  const Array y({2, 45, 21});
  randomise(a.data);
  randomise(b.data);
  const auto compute = [&](int threads) {
    StepRig rig(plain_matmul(), kernels(), threads);
    rig.reads = {rig.tensor(a.data.data(), {2, 21, 33}, {33 * 21, 1, 21}),
                 rig.tensor(b.data.data(), {2, 33, 45}, {45 * 33, 1, 33})};
    rig.writes = {rig.tensor(y.data.data(), {2, 21, 45}, {45 * 21, 1, 21})};
    rig.bind_and_run();
  };
  check(y, compute, [&](const Sizes& at) {
    double sum = 0;
    for (int64_t k = 0; k < 33; ++k)
      sum += double{a.at({at[0], k, at[2]})} * b.at({at[0], at[1], k});
    return sum;
  });
}

TEST_P(LayerSteps, PlainMatMulWrapsIntegers) {
  int32_t a[] = {std::numeric_limits<int32_t>::max(), -3};
  int32_t b[] = {2, 5};
  int32_t y = 0;
  StepRig rig(plain_matmul(), kernels());
  rig.reads = {rig.tensor(a, {1, 2}, {2, 1}, ElementType::I32),
               rig.tensor(b, {2, 1}, {1, 1}, ElementType::I32)};
  rig.writes = {rig.tensor(&y, {1, 1}, {1, 1}, ElementType::I32)};
  rig.bind_and_run();
  EXPECT_EQ(y, -2 - 15);
}

NNP_TEST_EVERY_SET(LayerSteps);

}  // namespace
}  // namespace nnplay::test
