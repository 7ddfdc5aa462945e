// Random chains of every kind of layer, against the same layers as steps of their own.
#include <deque>

#include "schema/panels.h"
#include "tests/player/step_rig.h"

namespace nnplay::test {
namespace {

struct Picture {
  Picture(int64_t n, int64_t h, int64_t w, int64_t c)
      : n(n), h(h), w(w), c(c), data(n * h * w * c) {}

  player::Tensor in(StepRig& rig) const {
    return rig.tensor(data.data(), {n, 1, h, w, c}, {h * w * c, 0, w * c, c, 1});
  }

  int64_t n, h, w, c;
  Guarded<float> data;
};

enum class LinkKind { Pointwise, Direct, Grouped, Winograd, Depthwise, Pool };

class Chains : public KernelTest {
 protected:
  void begin(int64_t n, int64_t h, int64_t w, int64_t c) {
    chain_.links.clear();
    pictures_.clear();
    constants_.clear();
    arguments_.clear();
    randomise(pictures_.emplace_back(n, h, w, c).data);
  }

  int pick(std::initializer_list<int> values) { return values.begin()[random_() % values.size()]; }

  /// Adds a link, and computes its result by a step of its own.
  void add(LinkKind kind) {
    using enum LinkKind;
    const Picture& x = pictures_.back();
    if (!chain_.links.empty()) arguments_.insert(arguments_.end(), {x.h, x.w, x.c});
    const int taps = kind == Pointwise ? 1 : pick({2, 3, 3, 5});
    const int stride = kind == Pointwise ? 1 : pick({1, 1, 2, 3});
    const int dilation = stride == 1 ? pick({1, 1, 2}) : 1;
    const int padding = taps / 2 * dilation;
    const auto reduced = [&](int64_t size) {
      return (size + 2 * padding - (taps - 1) * dilation - 1) / stride + 1;
    };
    const int64_t groups = kind == Grouped && x.c % 2 == 0 ? 2 : 1;
    const int64_t channels = kind >= Depthwise ? x.c : groups * pick({3, 16, 36, 52});
    const Picture& y = pictures_.emplace_back(x.n, reduced(x.h), reduced(x.w), channels);
    const std::vector<schema::WindowAxis> window = {
        {1, 1, 1}, {taps, stride, dilation}, {taps, stride, dilation}};
    std::vector<int64_t> paddings = {0, padding, padding};

    schema::LinkT& link = *chain_.links.emplace_back(std::make_unique<schema::LinkT>());
    std::unique_ptr<StepRig> rig;
    if (kind == Pool) {
      link.pool = std::make_unique<schema::PoolT>();
      link.pool->op = pick({0, 1}) == 0 ? schema::PoolOp::Max : schema::PoolOp::Average;
      link.pool->window = window;
      paddings.insert(paddings.end(), {0, padding, padding});
      rig = std::make_unique<StepRig>(*link.pool, kernels());
      rig->reads = {x.in(*rig)};
    } else {
      schema::ConvT& conv = *(link.conv = std::make_unique<schema::ConvT>());
      conv.window = window;
      conv.groups = static_cast<int32_t>(groups);
      const auto function = pick({0, 1}) == 0 ? schema::MapOp::Clamp : schema::MapOp::Tanh;
      conv.activation = std::make_unique<schema::Activation>(function, -1, 1);
      int64_t depth = int64_t{taps} * taps * (kind == Depthwise ? 1 : x.c / groups);
      if (kind == Depthwise) conv.algorithm = schema::ConvAlgorithm::Depthwise;
      if (kind == Winograd) {
        conv.allows_winograd = true;
      }
      rig = std::make_unique<StepRig>(conv, kernels());
      rig->reads = {x.in(*rig)};
      for (const int64_t rows : {depth, int64_t{1}}) {
        const int64_t size = groups * rows * nnp_padded_columns(channels / groups);
        const float scale = 1 / std::sqrt(static_cast<float>(depth));
        randomise(constants_.emplace_back(size), -scale, scale);
        rig->reads.push_back(rig->tensor(constants_.back().data(), {size}, {1}));
      }
    }
    link.reads = rig->reads.size() - 1;
    link.arguments = paddings.size();
    arguments_.insert(arguments_.end(), paddings.begin(), paddings.end());
    rig->arguments = paddings;
    rig->writes = {y.in(*rig)};
    rig->bind_and_run();
  }

  void attach(StepRig& rig, const Picture& y) const {
    rig.reads = {pictures_.front().in(rig)};
    for (const auto& each : constants_) {
      rig.reads.push_back(rig.tensor(each.data(), {std::ssize(each)}, {1}));
    }
    rig.writes = {y.in(rig)};
    rig.arguments = arguments_;
  }

  std::vector<float> run(int threads) const {
    const Picture& like = pictures_.back();
    const Picture y(like.n, like.h, like.w, like.c);
    StepRig rig(chain_, kernels(), threads);
    attach(rig, y);
    rig.bind_and_run();
    return {y.data.begin(), y.data.end()};
  }

  schema::ChainT chain_;
  std::deque<Picture> pictures_;
  std::deque<Guarded<float>> constants_;
  std::vector<int64_t> arguments_;
};

TEST_P(Chains, GiveWhatTheirLayersGiveOneByOneOnAnyThreads) {
  for (int trial = 0; trial < 48; ++trial) {
    SCOPED_TRACE(trial);
    // The tall and wide ones do not fit their buffers.
    trial % 4 == 0 ? begin(1, 37, 150, pick({3, 8}))
                   : begin(pick({1, 2}), pick({1, 9, 23}), pick({5, 41}), pick({3, 20}));
    // Half of them can be cut into slabs of channels.
    add(static_cast<LinkKind>(trial % 6));
    for (int links = pick({1, 2, 3}); links > 0; --links) {
      add(static_cast<LinkKind>(trial % 12 < 6 ? pick({4, 5}) : pick({0, 1, 2, 3, 4, 5})));
    }
    const std::vector<float> serial = run(1);
    for (size_t i = 0; i < serial.size(); ++i)
      ASSERT_NEAR(serial[i], pictures_.back().data[i], 2e-5) << i;
    EXPECT_EQ(run(2 + trial % 2), serial);
  }
}

TEST_P(Chains, RejectOperandsThatDoNotFit) {
  begin(1, 9, 9, 8);
  add(LinkKind::Pointwise);
  add(LinkKind::Depthwise);
  // The first layer's three paddings come before its result's h, w and c.
  const std::vector<void (*)(StepRig&)> faults = {
      [](StepRig& rig) { rig.arguments[0] = 1; },
      [](StepRig& rig) { rig.arguments[3] = -1; },
      [](StepRig& rig) { rig.arguments[4] = INT64_MAX / 2; },
      [](StepRig& rig) { rig.arguments[3] = 1 << 20; },
      [](StepRig& rig) { rig.arguments[5] += 16; },
      [](StepRig& rig) { rig.reads.resize(3); },
      [](StepRig& rig) { rig.reads[operands::kX].type = ElementType::U8; },
      [](StepRig& rig) { rig.writes[operands::kY].extent[1] = 2; },
  };
  for (size_t i = 0; i < faults.size(); ++i) {
    StepRig rig(chain_, kernels());
    attach(rig, pictures_.back());
    rig.bind();
    faults[i](rig);
    EXPECT_THROW(rig.bind(), player::Error) << "fault " << i;
  }
  chain_.links[0]->reads = 9;
  EXPECT_THROW(StepRig(chain_, kernels()), player::Error);
  chain_.links.erase(chain_.links.begin());
  EXPECT_THROW(StepRig(chain_, kernels()), player::Error);
}

NNP_TEST_EVERY_SET(Chains);

}  // namespace
}  // namespace nnplay::test
