// Pool, Reduce, Softmax and Gather in one program, bound again by the player as its sizes change.
#include <cmath>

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

TEST(StepChain, FollowsChangingSizesAndRecoversFromABadIndex) {
  Player player(classifier().load());
  for (const int64_t width : {5, 100'001, 1, 300}) {
    std::vector<float> x(width * 3);
    for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 3 + 1) * std::sin(i);
    double means[3] = {};
    for (size_t i = 0; i < x.size(); ++i) {
      means[i % 3] += std::max<double>(x[i], x[i + 3 < x.size() ? i + 3 : i]) / width;
    }
    const double total = std::exp(means[0]) + std::exp(means[1]) + std::exp(means[2]);

    const auto pick = [&](int64_t index) {
      player.run({TensorView(x, {width, 3}), TensorView(std::vector{index}, {1})});
      return output_of<float>(player)[0];
    };
    EXPECT_TRUE(fails(NNP_INVALID_INPUT, "index 3 is out of range for an axis of extent 3",
                      [&] { pick(3); }));
    EXPECT_NEAR(pick(0), std::exp(means[0]) / total, 1e-6);
    EXPECT_NEAR(pick(-1), std::exp(means[2]) / total, 1e-6);
  }
}

}  // namespace
}  // namespace nnplay::test
