// The Gather step.
#include "src/steps/contract.h"
#include "src/steps/index/indexing.h"
#include "src/steps/index/narrow_lookup.h"

namespace nnplay::player {
namespace {

class GatherStep final : public Step {
 public:
  explicit GatherStep(const schema::Gather& operation) : lookup_(operation.packing()) {}

  void bind(Binder& binder) override {
    widens_ = binder.write(operands::kY).type == ElementType::F32 &&
              binder.read(operands::gather::kData).type != ElementType::F32;
    if (widens_) return lookup_.bind(binder);
    indexing_.bind(Indexing::Direction::Gather, binder.write(operands::kY),
                   binder.read(operands::gather::kIndices), binder.read(operands::gather::kData),
                   binder.threads());
  }

  void run(const Frame& frame) override { widens_ ? lookup_.run(frame) : indexing_.run(frame); }

  [[gnu::cold]] std::string describe() const override {
    if (widens_) return lookup_.describe();
    return indexing_.moves_rows() ? "rows" : "elements";
  }

 private:
  bool widens_ = false;
  Indexing indexing_;
  NarrowLookup lookup_;
};

void check_enums(const schema::Gather& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.packing());
}

}  // namespace

template <>
Contract<schema::Gather> contract() {
  return {construct<GatherStep>, check_enums, bounded_by_memory};
}

}  // namespace nnplay::player
