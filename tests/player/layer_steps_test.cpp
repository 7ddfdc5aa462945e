// The Conv, MatMul and PackMatrix steps on strided operands, against plain formulas in double.
#include <cmath>
#include <limits>

#include "tests/player/conv_problem.h"

namespace nnplay::test {
namespace {

class LayerSteps : public LayerTest {};

const std::vector<ConvCase>& conv_cases() {
  static const std::vector<ConvCase> cases = {
      {"first layer", {2, 1, 25, 27, 3}, {2, 1, 13, 14, 20}, {{7, 2, 1, 3}, {7, 2, 1, 3}}},
      {"sliding", {3, 1, 9, 101, 3}, {3, 1, 5, 51, 24}, {{3, 2, 1, 1}, {3, 2, 1, 1}}},
      {"sliding in 3-D",
       {1, 2, 3, 60, 1},
       {1, 2, 2, 64, 8},
       {{3, 1, 1, 3}, {2, 1, 1, 0}, {3, 1, 1, 1}}},
      {"mostly padding", {2, 1, 13, 14, 33}, {2, 1, 13, 14, 41}, {{3, 1, 9, 9}, {3, 1, 6, 6}}},
      {"one pixel", {3, 1, 1, 1, 64}, {3, 1, 1, 1, 70}, {{3, 1, 1, 1}, {3, 1, 1, 1}}},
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
