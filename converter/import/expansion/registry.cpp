#include "converter/import/expansion/registry.h"

#include <map>

namespace nnplay::converter {

// Each is defined beside its operators. docs/operators.md lists them in this order.
// clang-format off
#define NNP_FAMILIES(X) \
  X(Elementwise) X(Shape) X(Reduction) X(Layer) X(Normalization) X(Indexing) X(Selection) \
  X(Algebra) X(Resampling) X(Signal) X(Recurrent) X(Attention) X(Quantized) X(Packing) X(Loss) \
  X(Random) X(Ngram) X(ControlFlow) X(Sequence) X(Experimental) X(MicrosoftTensor) \
  X(MicrosoftAttention) X(MicrosoftLayer) X(MicrosoftQuantized) X(PreviewAttention) \
  X(Feature) X(LinearModel) X(Tree)
// clang-format on

#define NNP_DECLARE(Name) extern const Family k##Name##Operators;
NNP_FAMILIES(NNP_DECLARE)

std::span<const Family* const> operator_families() {
#define NNP_ADDRESS(Name) &k##Name##Operators,
  static constexpr const Family* kFamilies[] = {NNP_FAMILIES(NNP_ADDRESS)};
  return kFamilies;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  static const auto kIndex = [] {
    std::map<std::pair<std::string_view, std::string_view>, const Operator*> index;
    for (const Family* family : operator_families()) {
      for (const Operator& op : family->operators) index[{family->domain, op.name}] = &op;
    }
    return index;
  }();
  const auto found = kIndex.find({domain, name});
  return found == kIndex.end() ? nullptr : found->second;
}

}  // namespace nnplay::converter
