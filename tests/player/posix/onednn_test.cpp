// Steps on oneDNN against the native ones, and what the plug-in does to the process around it.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <utility>

#include "kernels/onednn/plugin.h"
#include "tests/kernels/layer_reference.h"
#include "tests/player/placed_layer.h"

namespace nnplay::test {
namespace {

using enum schema::MapOp;
using schema::Activation;

/// Taps, stride, dilation and padding, for d, h and w.
using Window = std::array<std::array<int, 4>, 3>;
constexpr std::array kOne = {1, 1, 1, 0};
constexpr std::array kThree = {3, 1, 1, 1};

struct ConvCase {
  Sizes x;
  Sizes y;
  Window window = {kOne, kOne, kOne};
  int groups = 1;
  int64_t gap = 0;
  bool planar = false;
  Activation activation = {Clamp, -1, 6};
};

PlacedLayer conv_layer(const ConvCase& shape) {
  PlacedLayer layer;
  schema::ConvT conv;
  Sizes padding;
  int64_t depth = shape.x[4] / shape.groups;
  for (const auto [taps, stride, dilation, before] : shape.window) {
    conv.window.emplace_back(taps, stride, dilation);
    padding.push_back(before);
    depth *= taps;
  }
  const bool depthwise = shape.groups == shape.x[4] && shape.groups == shape.y[4];
  if (depthwise) conv.algorithm = schema::ConvAlgorithm::Depthwise;
  conv.groups = shape.groups;
  conv.activation = std::make_unique<Activation>(shape.activation);
  const int64_t matrices = depthwise ? 1 : shape.groups;
  const int64_t columns = matrices * padded(shape.y[4] / matrices);
  const auto x = shape.planar ? layer.view(Memory::Arena, shape.x,
                                           {0, 0, shape.x[3], 1, shape.x[2] * shape.x[3]})
                              : layer.array(Memory::Arena, shape.x, shape.gap);
  const auto weights = layer.array(Memory::Weights, {depth * columns});
  for (float& weight : layer.weights) weight /= std::sqrt(static_cast<float>(depth));
  const auto bias = layer.array(Memory::Weights, {columns});
  const auto y = layer.array(Memory::Arena, shape.y, shape.gap);
  const auto residual = shape.gap == 0 ? y : layer.array(Memory::Arena, shape.y, 1);
  layer.set_step(std::move(conv), {x, weights, bias, residual}, y, padding);
  return layer;
}

/// Large enough for several pieces.
PlacedLayer volume_layer() {
  return conv_layer({{1, 5, 12, 12, 24}, {1, 5, 12, 12, 40}, {kThree, kThree, kThree}});
}

/// Returns where the step ran.
std::string expect_native_answer(PlacedLayer layer) {
  Player native(layer.load(schema::Backend::Native));
  Player placed(layer.load());
  Player threaded(layer.load(), {.threads = 3});
  const std::vector<float> expected = layer.play(native);
  const std::vector<float> got = layer.play(placed);
  int64_t wrong = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == expected[i] || (std::isnan(got[i]) && std::isnan(expected[i]));
    wrong += !same && !(std::abs(got[i] - expected[i]) < 5e-5);
  }
  EXPECT_EQ(wrong, 0) << placed.step_profile(1).description;
  EXPECT_EQ(std::memcmp(layer.play(threaded).data(), got.data(), got.size() * sizeof(float)), 0);
  return PlacedLayer::runs_on(placed);
}

TEST_F(OneDnn, ConvolutionsMatchOnDenseImagesAndOnSlices) {
  const std::vector<ConvCase> cases = {
      {{2, 1, 45, 47, 3}, {2, 1, 23, 24, 72}, {kOne, {7, 2, 1, 3}, {7, 2, 1, 3}}},
      {{1, 1, 14, 14, 230}, {1, 1, 14, 14, 150}, {kOne, kThree, kThree}},
      {{2, 7, 11, 13, 20}, {2, 4, 11, 13, 35}, {{{3, 2, 1, 1}, kThree, kThree}}},
      {{1, 6, 20, 20, 1}, {1, 6, 20, 20, 8}, {kThree, kThree, kThree}},
      {{3, 1, 1, 3000, 17}, {3, 1, 1, 597, 64}, {kOne, kOne, {16, 5, 1, 0}}},
      {{90, 1, 3, 3, 64}, {90, 1, 3, 3, 24}, {kOne, kThree, kThree}},
      {{1, 4, 20, 20, 58}, {1, 4, 20, 20, 58}},
      {{1, 1, 8, 9, 6}, {1, 1, 8, 9, 10}, {kOne, {2, 1, 3, 1}, {3, 1, 2, 2}}, 2},
      {{1, 1, 8, 8, 4}, {1, 1, 3, 3, 4}, {kOne, {2, 1, 1, -3}, {3, 1, 1, -2}}},
      {{2, 1, 39, 41, 43}, {2, 1, 39, 41, 43}, {kOne, kThree, kThree}, 43},
      {{1, 3, 4, 9, 5}, {1, 3, 4, 9, 5}, {kThree, kThree, kThree}, 5},
      {{1, 1, 60, 60, 3}, {1, 1, 60, 60, 16}, {kOne, kThree, kThree}, 1, 0, true}};
  for (ConvCase conv : cases) {
    for (const int64_t gap : {0, 3}) {
      SCOPED_TRACE(testing::PrintToString(conv.x) + ", gap " + std::to_string(gap));
      conv.gap = gap;
      EXPECT_EQ(expect_native_answer(conv_layer(conv)), "onednn");
    }
  }
}

TEST_F(OneDnn, RandomWindowsMatchWhereverTheyRun) {
  std::mt19937 random(2);
  const auto draw = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  int placed = 0;
  for (int trial = 0; trial < 300; ++trial) {
    SCOPED_TRACE(trial);
    const int groups = trial % 3 == 0 ? draw(2, 9) : 1;
    const bool depthwise = trial % 6 == 0;
    ConvCase conv{{draw(1, 2), 1, 1, 1, groups * (depthwise ? 1 : draw(1, 18))}};
    conv.y = {conv.x[0], 1, 1, 1, groups * (depthwise ? 1 : draw(1, 18))};
    conv.groups = groups;
    conv.gap = draw(0, 1);
    for (int axis = draw(0, 2); axis < 3; ++axis) {
      const int taps = draw(1, 4), stride = draw(1, 3), dilation = draw(1, 3);
      const int span = (taps - 1) * dilation + 1;
      const int before = draw(-1, span - (trial % 10 != 0));
      conv.window[axis] = {taps, stride, dilation, before};
      conv.x[axis + 1] = draw(1, 11);
      const int64_t room = conv.x[axis + 1] + before + draw(-1, span - 1) - span;
      conv.y[axis + 1] = std::max<int64_t>(room, 0) / stride + 1;
    }
    placed += expect_native_answer(conv_layer(conv)) == "onednn";
  }
  EXPECT_GT(placed, 200);
}

TEST_F(OneDnn, ActivationsMatchAndLetNanThrough) {
  const std::vector<Activation> activations = {{Identity, 0, 0},
                                               {Clamp, 0, INFINITY},
                                               {LeakyRelu, 0.1F, 0},
                                               {LeakyRelu, 0, 0},
                                               {LeakyRelu, -2, 0},
                                               {Abs, 0, 0},
                                               {Affine, 2, -1},
                                               {Silu, 1.7F, 0},
                                               {Gelu, 0, 0},
                                               {GeluTanh, 0, 0},
                                               {HardSwish, 1.0F / 6, 0.5F},
                                               {HardSwish, 0.2F, 0.5F},
                                               {Sigmoid, 0, 0}};
  for (const Activation& activation : activations) {
    SCOPED_TRACE(schema::EnumNameMapOp(activation.op()));
    PlacedLayer layer =
        conv_layer({.x = {1, 1, 5, 5, 16}, .y = {1, 1, 5, 5, 19}, .activation = activation});
    layer.arena[20] = NAN;
    EXPECT_EQ(expect_native_answer(std::move(layer)), "onednn");
  }
}

TEST_F(OneDnn, ProductsMatchByConstantAndComputedMatrices) {
  for (const auto [m, k, n] : {std::array<int64_t, 3>{1, 70, 5}, {150, 400, 360}, {7, 1, 24}}) {
    for (const Memory memory : {Memory::Weights, Memory::Arena}) {
      for (const int64_t shared : {0, 1}) {
        PlacedLayer layer;
        const int64_t size = k * padded(n);
        const auto a = layer.array(Memory::Arena, {2, m, k}, 1 - shared);
        const auto b = layer.view(memory, {2, size}, {shared ? 0 : size, 1});
        for (float& value : layer.arena) value /= 4;
        const auto bias = layer.array(memory, {padded(n)});
        const auto residual = layer.view(Memory::Arena, {2, m, n}, {0, shared ? n : 0, 1});
        const auto y = layer.array(Memory::Arena, {2, m, n}, 1 - shared);
        schema::MatMulT product;
        product.activation = std::make_unique<Activation>(Gelu, 0, 0);
        layer.set_step(std::move(product), {a, b, bias, residual}, y);
        EXPECT_EQ(expect_native_answer(std::move(layer)), "onednn");
      }
    }
  }
}

TEST_F(OneDnn, PoolingsMatchOrAreDeclined) {
  using enum schema::PoolOp;
  for (const auto op : {Max, Average, AverageWithPadding, Sum}) {
    for (const int64_t after : {0, 1}) {
      for (const int depth : {1, 2}) {
        PlacedLayer layer;
        schema::PoolT pool;
        pool.op = op;
        pool.window = {{depth, depth, 1}, {3, 2, 1}, {3, 2, 1}};
        const auto x = layer.array(Memory::Arena, {2, depth * depth, 61, 61, 43}, after);
        const auto y = layer.array(Memory::Arena, {2, depth, 31, 31, 43});
        layer.set_step(std::move(pool), {x}, y, {0, 1, 1, 0, after, after});
        const bool declined = op == Sum || (op == AverageWithPadding && after == 0);
        EXPECT_EQ(expect_native_answer(std::move(layer)), declined ? "native" : "onednn");
      }
    }
  }
}

TEST_F(OneDnn, APoolingOfBytesIsDeclined) {
  PlacedLayer layer;
  schema::PoolT pool;
  pool.op = schema::PoolOp::Max;
  pool.window = {{1, 1, 1}, {2, 2, 1}, {2, 2, 1}};
  const auto x = layer.view(Memory::Arena, {1, 1, 8, 8, 16}, {0, 0, 128, 16, 1}, ElementType::U8);
  const auto y = layer.view(Memory::Arena, {1, 1, 4, 4, 16}, {0, 0, 64, 16, 1}, ElementType::U8);
  layer.set_step(std::move(pool), {x}, y, Sizes(6));
  Player player(layer.load());
  layer.play(player);
  EXPECT_EQ(PlacedLayer::runs_on(player), "native");
}

TEST_F(OneDnn, DenormalsAreFlushedOnEveryThread) {
  PlacedLayer layer = volume_layer();
  std::ranges::fill(layer.weights, 1e-20F);
  std::ranges::fill(std::span(layer.weights).last(40), 0);
  std::ranges::fill(layer.arena, 0);
  std::fill_n(layer.arena.begin(), 5 * 12 * 12 * 24, 1e-20F);
  Player player(layer.load(), {.threads = 2});
  EXPECT_TRUE(layer.play(player) == layer.arena);
}

TEST_F(OneDnn, ADamagedStepIsRefusedBeforeItGetsThere) {
  PlacedLayer layer;
  const auto a = layer.array(Memory::Arena, {4, 32});
  const auto too_few = layer.array(Memory::Weights, {32});
  layer.set_step(schema::MatMulT(), {a, too_few}, layer.array(Memory::Arena, {4, 16}));
  Player player(layer.load());
  EXPECT_TRUE(fails(NNP_INVALID_MODEL, "packed weights", [&] { layer.play(player); }));
}

TEST_F(OneDnn, NothingIsMadeInARunAndTrimmingFreesTheWeights) {
  static const nnp_onednn* real = plugin_;
  static int created, reordered;
  nnp_onednn counting = *real;
  counting.create = [](const nnp_onednn_problem* problem) {
    ++created;
    return real->create(problem);
  };
  counting.reorder = [](const nnp_onednn_primitive* primitive, const float* plain) {
    ++reordered;
    return real->reorder(primitive, plain);
  };
  register_onednn(&counting);
  PlacedLayer layer = volume_layer();
  Player player(layer.load());
  player.prepare({TensorView(layer.arena, {std::ssize(layer.arena)})});
  EXPECT_GT(std::exchange(created, 0), 0);
  EXPECT_GT(std::exchange(reordered, 0), 0);
  const std::vector<float> first = layer.play(player);
  EXPECT_EQ(created, 0);
  player.trim();
  EXPECT_EQ(player.memory_bytes(), 0);
  EXPECT_TRUE(layer.play(player) == first);
  EXPECT_GT(reordered, 0);
}

TEST_F(OneDnn, ItsCopyOfTheWeightsCountsAgainstTheMemoryLimit) {
  PlacedLayer layer;
  const auto a = layer.array(Memory::Arena, {4, 512});
  const auto b = layer.array(Memory::Weights, {512 * 512});
  layer.set_step(schema::MatMulT(), {a, b}, layer.array(Memory::Arena, {4, 512}));
  const uint64_t weight_bytes = layer.weights.size() * sizeof(float);
  Player unlimited(layer.load());
  layer.play(unlimited);
  ASSERT_EQ(layer.runs_on(unlimited), "onednn");
  EXPECT_GT(unlimited.memory_bytes(), weight_bytes);

  Player limited(layer.load(), {.memory_limit = weight_bytes});
  EXPECT_TRUE(fails(NNP_OUT_OF_MEMORY, "memory_limit", [&] { layer.play(limited); }));
  Player native(layer.load(schema::Backend::Native), {.memory_limit = weight_bytes});
  EXPECT_NO_THROW(layer.play(native));
}

TEST_F(OneDnn, StartsNoThreadAndLeavesTheCallersOpenMpCount) {
  const auto count = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_max_threads"));
  const auto set_count =
      reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  if (count == nullptr) GTEST_SKIP() << "this oneDNN has no OpenMP";
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  set_count(7);
  PlacedLayer layer = volume_layer();
  Player player(layer.load(), {.threads = 2});
  const auto before = threads();
  layer.play(player);
  EXPECT_LE(threads(), before);
  EXPECT_EQ(count(), 7);
}

TEST_F(OneDnn, AForkedChildRunsOldAndNewPlayers) {
  PlacedLayer layer = volume_layer();
  Player player(layer.load(), {.threads = 2});
  const std::vector<float> expected = layer.play(player);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    Player fresh(layer.load());
    _exit(layer.play(player) == expected && layer.play(fresh) == expected ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(WithoutOneDnn, APlacedStepRunsNatively) {
  EXPECT_STREQ(volume_layer().load().step(1).backend, "onednn");
  EXPECT_EQ(expect_native_answer(volume_layer()), "native");
}

TEST(WithoutOneDnn, APluginOfAnotherVersionIsRefused) {
  const nnp_onednn newer = {.version = NNP_ONEDNN_VERSION + 1};
  EXPECT_TRUE(fails(NNP_UNSUPPORTED, "version", [&] { register_onednn(&newer); }));
}

}  // namespace
}  // namespace nnplay::test
