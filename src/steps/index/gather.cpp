// The Gather step.
#include "src/steps/index/indexing.h"
#include "src/steps/index/narrow_lookup.h"

namespace nnplay::player {
namespace {

class GatherStep final : public Step {
 public:
  void bind(Binder& binder) override {
    widens_ = binder.write(0).type == ElementType::F32 && binder.read(0).type != ElementType::F32;
    if (widens_) return lookup_.bind(binder);
    indexing_.bind(Indexing::Direction::Gather, binder.write(0), binder.read(1), binder.read(0),
                   binder.threads());
  }

  void run(const Frame& frame) override { widens_ ? lookup_.run(frame) : indexing_.run(frame); }

  std::string describe() const override {
    if (widens_) return lookup_.describe();
    return indexing_.moves_rows() ? "rows" : "elements";
  }

 private:
  bool widens_ = false;
  Indexing indexing_;
  NarrowLookup lookup_;
};

}  // namespace

template <>
std::unique_ptr<Step> make_step(const schema::Gather& /*operation*/) {
  return std::make_unique<GatherStep>();
}

}  // namespace nnplay::player
