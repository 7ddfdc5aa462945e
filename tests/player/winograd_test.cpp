// Winograd's algorithm, in every plan that the cost model could choose, against plain formulas.
#include "src/steps/winograd/winograd.h"

#include "tests/player/conv_problem.h"

namespace nnplay::test {
namespace {

using winograd::Form;
using winograd::kForms;

/// Taps, stride and dilation.
constexpr std::array<int, 3> kAxes[] = {{1, 1, 1}, {2, 1, 1}, {3, 1, 1},  {3, 1, 1}, {3, 1, 2},
                                        {3, 1, 5}, {3, 2, 1}, {4, 1, 1},  {4, 2, 1}, {5, 1, 1},
                                        {5, 1, 3}, {5, 2, 1}, {7, 1, 1},  {7, 2, 1}, {7, 1, 2},
                                        {8, 4, 1}, {9, 3, 1}, {11, 1, 1}, {11, 1, 3}};

ConvSizes sizes_of(const ConvCase& conv) {
  const auto axis = [&](size_t i) {
    const auto [taps, stride, dilation, padding] = conv.window[i];
    return ConvSizes::Axis{taps, stride, dilation};
  };
  return {.d = axis(2), .h = axis(1), .w = axis(0)};
}

/// Writes the problem's weights as the slabs of a tile.
std::unique_ptr<Array> transformed(const ConvProblem& problem, const WinogradTile& tile) {
  const ConvSizes sizes = sizes_of(problem.conv);
  const Form& h = tile.h;
  const Form& w = tile.w;
  const winograd::Pieces lines(h, sizes.h);
  const winograd::Pieces columns(w, sizes.w);
  const auto down = winograd::matrices_of<double>(h);
  const auto across = winograd::matrices_of<double>(w);
  const int64_t inputs = problem.inputs;
  const int64_t depth = sizes.d.taps * lines.count * columns.count * inputs;
  auto slabs = std::make_unique<Array>(Sizes{tile.points() * depth * padded(problem.columns)});
  for_each_index({tile.points(), depth, problem.columns}, [&](const Sizes& at) {
    const int64_t segment = at[1] / inputs;
    double sum = 0;
    for (int tap = 0; tap < h.taps * w.taps; ++tap) {
      const int64_t line = lines.tap(segment / columns.count % lines.count, tap / w.taps);
      const int64_t column = columns.tap(segment % columns.count, tap % w.taps);
      if (line >= sizes.h.taps || column >= sizes.w.taps) continue;
      const int64_t plane = segment / columns.count / lines.count;
      const int64_t row =
          ((plane * sizes.h.taps + line) * sizes.w.taps + column) * inputs + at[1] % inputs;
      sum += down.filter[at[0] / w.points()][tap / w.taps] *
             across.filter[at[0] % w.points()][tap % w.taps] *
             problem.weights.data[packed_index(problem.depth, problem.columns, row, at[2])];
    }
    const int64_t slab = at[2] - at[2] % winograd::kSlabColumns;
    const int64_t width = std::min(winograd::kSlabColumns, problem.columns - slab);
    slabs->data[(slab * tile.points() + at[0] * padded(width)) * depth +
                packed_index(depth, width, at[1], at[2] - slab)] = static_cast<float>(sum);
  });
  return slabs;
}

/// Scales regions of x to nothing and to next to nothing, and plants single values that would
/// spoil a tile.
void make_hard(const Array& x) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Sizes& size = x.extents;
  for_each_index(size, [&](const Sizes& at) {
    if (at[2] <= size[2] / 3 && at[3] < size[3] * 2 / 3)
      x.at(at) *= at[3] < size[3] / 3 ? 0 : 1e-5F;
  });
  int64_t i = 1;
  for (const float value : {1e9F, std::nanf(""), -kInfinity, 1e37F}) {
    x.at({0, 0, size[2] - 1 - i % ((size[2] + 1) / 2), i % size[3], i % size[4]}) = value;
    i += 8;
  }
}

class Winograd : public LayerTest {
 protected:
  struct Trial {
    ConvCase conv;
    WinogradPlan plan;
  };

  int64_t below(size_t count) { return static_cast<int64_t>(random_() % count); }

  /// A layer, and a plan that fits it. `number` says where the filters come from.
  Trial draw(int number) {
    const auto filters = static_cast<Filters>(number % 4);
    const bool fused = filters == Filters::Fused && kernels().product->transform_and_multiply;
    for (;;) {
      Trial trial{.plan = {{kForms[below(kForms.size())], kForms[below(kForms.size())]},
                           filters == Filters::Fused && !fused ? Filters::Streamed : filters}};
      // Each form has its turn with each source of filters.
      if (!fused)
        (number % 8 < 4 ? trial.plan.tile.h : trial.plan.tile.w) =
            kForms[number / 4 % kForms.size()];
      ConvCase& conv = trial.conv;
      for (int axis = 0; axis < 2; ++axis) {
        const auto [taps, stride, dilation] = kAxes[below(std::size(kAxes))];
        conv.window.push_back({taps, stride, dilation, taps / 2 * dilation + number % 3 - 1});
      }
      conv.window.push_back(number % 5 == 0 ? std::array{3, 1 + number % 2, 1, 1}
                                            : std::array{1, 1, 1, 0});
      // Several slabs and chunks of channels on a small image, or several blocks of a large one.
      const bool deep = fused || number % 7 == 2;
      ConvSizes sizes = sizes_of(conv);
      if (fused) sizes.d = {};
      if (fused) conv.window[2] = {1, 1, 1, 0};
      sizes.channels = deep ? 64 + below(50) : 1 + below(20);
      sizes.outputs = fused ? 32 + 32 * below(2) : deep ? 33 + below(20) : 1 + below(24);
      if (!winograd::fits(trial.plan.tile, sizes) ||
          (fused && !ConvCost(sizes, {.fuses = true}).can_fuse(trial.plan.tile)) ||
          sizes.d.taps * sizes.h.taps * sizes.w.taps > (deep ? 21 : 50)) {
        continue;
      }
      const int64_t planes = sizes.d.taps > 1 ? 3 : 1;
      conv.y = {deep || planes > 1 ? 1 : 2, planes, deep ? 5 : 9, deep ? 7 : 17, sizes.outputs};
      conv.x = {conv.y[0], planes, conv.y[2] * sizes.h.stride, conv.y[3] * sizes.w.stride + 1,
                sizes.channels};
      return trial;
    }
  }

  /// Runs the plan, which the step would not always choose.
  static void play(ConvProblem& problem, const WinogradPlan& plan, int threads,
                   bool residual_in_y = false) {
    const auto slabs = plan.filters == Filters::Stored ? transformed(problem, plan.tile) : nullptr;
    flatbuffers::FlatBufferBuilder table;
    table.Finish(schema::Conv::Pack(table, &problem.operation));
    player::WinogradConv step(*flatbuffers::GetRoot<schema::Conv>(table.GetBufferPointer()));
    step.set_plan(plan);
    StepBench bench(kernels(), threads);
    problem.attach(bench);
    if (residual_in_y) bench.reads[operands::layer::kResidual] = bench.writes[operands::kY];
    bench.reads.resize(operands::layer::kTransformed);
    if (slabs) bench.reads.push_back(slabs->in(bench));
    step.bind(bench);
    bench.play(step);
  }

  void fill(const ConvProblem& problem) {
    for (const auto* array : {&problem.x, &problem.bias, &problem.residual}) randomise(array->data);
    const float scale = 1 / std::sqrt(static_cast<float>(problem.depth));
    randomise(problem.weights.data, -scale, scale);
  }

  std::mt19937 random_{15};
};

TEST_P(Winograd, MatchesTheFormulaInEveryPlan) {
  for (int i = 0; i < 48; ++i) {
    SCOPED_TRACE(i);
    const Trial trial = draw(i);
    ConvProblem problem(trial.conv, int64_t{i} % 2 * 3, 2 + i / 2 % 2);
    fill(problem);
    const nnp_activation activation = i % 5 < 4 ? kFusedActivations[i % 5] : kUnfused;
    problem.operation.activation = in_schema(activation);
    check(
        problem.y, [&](int threads) { play(problem, trial.plan, threads); },
        [&](const Sizes& at) { return activated(activation, problem.sum(at)); });
  }
}

TEST_P(Winograd, KeepsEachOutputToItsOwnWindow) {
  for (int i = 0; i < 20; ++i) {
    SCOPED_TRACE(i);
    const Trial trial = draw(i);
    ConvProblem problem(trial.conv, int64_t{i} % 2 * 3, 3);
    fill(problem);
    make_hard(problem.x);
    for (int64_t at = 5; at < problem.weights.extents[0]; at += 97) problem.weights.data[at] = 0;
    const Sizes& y = trial.conv.y;
    for_each_index(y, [&](const Sizes& at) { problem.y.at(at) = problem.residual.at(at); });
    play(problem, trial.plan, 1 + i % 3, true);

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

TEST_P(Winograd, PlaysTheTransformedWeightsOfTheFirstRelease) {
  const ConvCase conv{
      "", {1, 1, 9, 12, 70}, {1, 1, 9, 6, 37}, {{3, 2, 1, 1}, {5, 1, 1, 2}, {1, 1, 1, 0}}};
  ConvProblem problem(conv, 0, 0);
  fill(problem);
  const auto slabs = transformed(problem, {{4, 5, 1}, {2, 3, 2}});
  problem.operation.algorithm = schema::ConvAlgorithm::Winograd;
  problem.operation.tile_height = 4;
  problem.operation.tile_width = 2;
  const auto compute = [&](int threads) {
    StepRig rig(problem.operation, kernels(), threads);
    problem.attach(rig);
    EXPECT_THROW(rig.bind(), player::Error) << "weights that are not transformed";
    rig.reads[operands::layer::kWeights] = slabs->in(rig);
    rig.bind_and_run();
  };
  check(problem.y, compute, [&](const Sizes& at) { return problem.sum(at); });

  for (const int width : {0, 1, 200}) {
    problem.operation.tile_width = width;
    EXPECT_THROW(StepRig(problem.operation, kernels()), player::Error) << width;
  }
}

NNP_TEST_EVERY_SET(Winograd);

}  // namespace
}  // namespace nnplay::test
