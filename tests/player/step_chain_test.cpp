// Pool, Reduce, Softmax and Gather in one program, bound again by the player as its sizes change.
#include <barrier>
#include <cmath>
#include <random>
#include <thread>

#include "tests/player/allocations.h"
#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

using enum ElementType;

/// Takes a 1-D image x [width, 3] and an int64 `pick` [1]. y [1] is that entry of the softmax of
/// each channel's mean, after a pooling that takes the larger of each pixel and the next.
TestProgram classifier() {
  TestProgram p;
  const Register width = p.add_input("x", F32, {{1, 1 << 20}, {3, 3}})[0];
  p.add_input("pick", I64, {{1, 1}});
  const Register zero = p.number(0);
  const Register one = p.number(1);
  const Register three = p.number(3);
  const Register pooled = p.number(64);
  const auto arena = [&](const std::vector<Register>& extents, Register offset) {
    return p.operand(Memory::Arena, F32, extents, offset);
  };
  p.segment().arena_size = p.compute(RegisterOp::Add, pooled, p.times(width, 12));

  const std::vector<Register> image = {one, one, one, width, three};
  schema::PoolT pool;
  pool.window = {{1, 1, 1}, {1, 1, 1}, {2, 1, 1}};
  p.add_step(std::move(pool), {p.operand(Memory::Input, F32, image, zero)}, {arena(image, pooled)})
      .arguments = {zero, zero, zero, zero, zero, one};
  p.add_step(schema::ReduceT{{}, schema::ReduceOp::Mean, 0b01}, {arena({width, three}, pooled)},
             {arena({one, three}, zero)});
  const auto scores = arena({three}, p.number(16));
  p.add_step(schema::SoftmaxT(), {arena({three}, zero)}, {scores});
  p.add_step(schema::GatherT(), {scores, p.operand(Memory::Input, I64, {one}, zero, 1)},
             {arena({}, zero)});
  p.add_output("y", arena({one}, zero), {1});
  return p;
}

/// An input of the classifier, and its scores by the plain formulas.
struct Classified {
  explicit Classified(int64_t width) : x(width * 3) {
    for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 3 + 1) * std::sin(i);
    double means[3] = {};
    for (size_t i = 0; i < x.size(); ++i) {
      means[i % 3] += std::max<double>(x[i], x[i + 3 < x.size() ? i + 3 : i]) / width;
    }
    const double total = std::exp(means[0]) + std::exp(means[1]) + std::exp(means[2]);
    for (int i = 0; i < 3; ++i) scores[i] = std::exp(means[i]) / total;
  }

  float pick(Player& player, int64_t index) const {
    player.run({TensorView(x, {std::ssize(x) / 3, 3}), TensorView(std::array{index}, {1})});
    return player.output(0).values<float>()[0];
  }

  std::vector<float> x;
  double scores[3];
};

TEST(StepChain, FollowsChangingSizesAndRecoversFromABadIndex) {
  Player player(classifier().load());
  for (const int64_t width : {5, 100'001, 1, 300}) {
    const Classified image(width);
    EXPECT_TRUE(fails(NNP_INVALID_INPUT, "index 3 is out of range for an axis of extent 3",
                      [&] { image.pick(player, 3); }));
    EXPECT_NEAR(image.pick(player, 0), image.scores[0], 1e-6);
    EXPECT_NEAR(image.pick(player, -1), image.scores[2], 1e-6);
  }
}

TEST(StepChain, IsRightAndAllocatesNothingOver100000RunsOnEightThreads) {
  constexpr int kThreads = 8;
  constexpr int kRuns = 100'000;
  const Model model = classifier().load();
  std::vector<Classified> images;
  for (int64_t width = 1; width < 40; ++width) images.emplace_back(width);

  std::atomic<int> right = 0;
  std::barrier together(kThreads);
  const auto play = [&](int seed) {
    Player player(model);
    for (const Classified& image : images) image.pick(player, 0);
    together.arrive_and_wait();
    const int64_t allocations = allocation_count();
    const uint64_t held = player.memory_bytes();
    std::mt19937 random(seed);
    for (int run = 0; run < kRuns / kThreads; ++run) {
      const Classified& image = images[random() % images.size()];
      if (std::abs(image.pick(player, run % 3) - image.scores[run % 3]) < 1e-6) ++right;
    }
    EXPECT_EQ(allocation_count(), allocations);
    EXPECT_EQ(player.memory_bytes(), held);
  };
  std::array<std::thread, kThreads> threads;
  for (int i = 0; i < kThreads; ++i) threads[i] = std::thread(play, i);
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(right, kRuns);
}

}  // namespace
}  // namespace nnplay::test
