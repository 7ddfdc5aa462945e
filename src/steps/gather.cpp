// The Gather step.
#include "src/steps/indexing.h"

namespace nnplay::player {
namespace {

class GatherStep final : public Step {
 public:
  void bind(Binder& binder) override {
    indexing_.bind(Indexing::Direction::Gather, binder.write(0), binder.read(1), binder.read(0),
                   binder.threads());
  }

  void run(const Frame& frame) override { indexing_.run(frame); }

  std::string describe() const override { return indexing_.moves_rows() ? "rows" : "elements"; }

 private:
  Indexing indexing_;
};

}  // namespace

template <>
std::unique_ptr<Step> make_step(const schema::Gather& /*operation*/) {
  return std::make_unique<GatherStep>();
}

}  // namespace nnplay::player
