// The `integer` step: picks the algorithm that the converter chose.
#include "src/steps/conv/integer_layer.h"

#include "src/steps/contract.h"
#include "src/steps/conv/conv.h"

namespace nnplay::player {

namespace {

[[gnu::cold]] std::unique_ptr<Step> make_step(const schema::IntegerLayer& operation) {
  require(operation.conv()->groups() > 0, "a Conv must have a group");
  require(operation.headroom() <= schema::Headroom::MAX, "a headroom must be a known one");
  switch (operation.conv()->algorithm()) {
    case schema::ConvAlgorithm::Direct: return make_integer_product(operation);
    case schema::ConvAlgorithm::Depthwise: return make_integer_depthwise(operation);
    default: reject_model("an integer layer must be direct or depthwise");
  }
}

void check_enums(const schema::IntegerLayer& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.headroom(), "headroom");
  check_conv_enums(*operation.conv(), vocabulary);
}

}  // namespace

template <>
Contract<schema::IntegerLayer> contract() {
  return {make_step, check_enums, bounded_by_memory};
}

}  // namespace nnplay::player
