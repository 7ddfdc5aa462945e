// Programs of one step that is placed on oneDNN, and a fixture that registers the plug-in.
#pragma once

#include <random>

#include "tests/player/test_program.h"

namespace nnplay::test {

using Sizes = std::vector<int64_t>;

/// The step writes into an arena of random numbers, all of which is the program's output. So a
/// write that strays shows too.
class PlacedLayer {
 public:
  /// Random numbers in the weights, or in the arena, with a `gap` after each run of the last axis.
  schema::Operand array(Memory memory, const Sizes& extents, int64_t gap = 0) {
    Sizes strides(extents.size(), 1);
    for (size_t axis = extents.size() - 1; axis-- > 0;) {
      strides[axis] =
          strides[axis + 1] * extents[axis + 1] + (axis + 2 == extents.size() ? gap : 0);
    }
    return view(memory, extents, strides);
  }

  schema::Operand view(Memory memory, const Sizes& extents, const Sizes& strides,
                       ElementType type = ElementType::F32) {
    const size_t first_axis = p_.program.axes.size();
    int64_t floats = 1;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      p_.program.axes.emplace_back(p_.number(extents[axis]), p_.number(strides[axis]));
      floats += (extents[axis] - 1) * strides[axis];
    }
    std::vector<float>& data = memory == Memory::Weights ? weights : arena;
    const Register offset = p_.number(std::ssize(data) * 4);
    data.resize(data.size() + floats);
    for (float& value : std::span(data).last(floats)) value = uniform_(random_);
    return {memory, type,   static_cast<uint8_t>(extents.size()),
            0,      offset, static_cast<uint32_t>(first_axis)};
  }

  template <class Operation>
  void set_step(Operation operation, std::vector<schema::Operand> reads, schema::Operand y,
                const Sizes& arguments = {}) {
    const int64_t floats = std::ssize(arena);
    const auto shape = p_.add_input("arena", ElementType::F32, {{floats, floats}});
    const auto all = p_.operand(Memory::Arena, ElementType::F32, shape, p_.number(0));
    p_.segment().arena_size = p_.number(floats * 4);
    p_.add_step(schema::CopyT(), {p_.operand(Memory::Input, ElementType::F32, shape, p_.number(0))},
                {all});
    schema::StepT& step = p_.add_step(std::move(operation), std::move(reads), {y});
    for (const int64_t argument : arguments) step.arguments.push_back(p_.number(argument));
    p_.add_output("arena", all, {floats});
  }

  Model load(schema::Backend backend = schema::Backend::OneDnn) {
    const auto bytes = std::as_bytes(std::span(weights));
    p_.weights.assign(bytes.begin(), bytes.end());
    p_.segment().steps.back()->backend = backend;
    return p_.load();
  }

  std::vector<float> play(Player& player) const {
    player.run({TensorView(arena, {std::ssize(arena)})});
    return output_of<float>(player);
  }

  static std::string runs_on(Player& player) { return player.step_profile(1).backend; }

  std::vector<float> weights;
  std::vector<float> arena;

 private:
  TestProgram p_;
  std::mt19937 random_{1};
  std::uniform_real_distribution<float> uniform_{-1, 1};
};

class OneDnn : public testing::Test {
 protected:
  /// Elsewhere oneDNN may have nothing but its reference code, which the plug-in declines.
  void SetUp() override {
#if defined(NNP_TEST_ONEDNN) && defined(__x86_64__)
    plugin_ = nnp_onednn_plugin();
    ASSERT_EQ(plugin_ != nullptr, __builtin_cpu_supports("avx2") != 0);
    if (plugin_ == nullptr) GTEST_SKIP() << "the plug-in needs AVX2";
    register_onednn(plugin_);
#else
    GTEST_SKIP() << "needs a build with oneDNN, on x86";
#endif
  }
  void TearDown() override { register_onednn(nullptr); }

  const nnp_onednn* plugin_ = nullptr;
};

}  // namespace nnplay::test
