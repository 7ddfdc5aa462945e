#include "converter/import/ops/registry.h"

#include <map>

namespace nnplay::converter {

extern const Family kElementwiseOperators;
extern const Family kShapeOperators;
extern const Family kReductionOperators;
extern const Family kLayerOperators;
extern const Family kNormalizationOperators;
extern const Family kIndexingOperators;
extern const Family kSelectionOperators;
extern const Family kAlgebraOperators;
extern const Family kResamplingOperators;
extern const Family kSignalOperators;
extern const Family kRecurrentOperators;
extern const Family kAttentionOperators;
extern const Family kQuantizedOperators;
extern const Family kLossOperators;
extern const Family kRandomOperators;
extern const Family kNgramOperators;
extern const Family kControlFlowOperators;
extern const Family kSequenceOperators;
extern const Family kMicrosoftAttentionOperators;
extern const Family kMicrosoftLayerOperators;
extern const Family kMicrosoftQuantizedOperators;
extern const Family kPreviewAttentionOperators;

std::span<const Family* const> operator_families() {
  static constexpr const Family* kFamilies[] = {
      &kElementwiseOperators,
      &kShapeOperators,
      &kReductionOperators,
      &kLayerOperators,
      &kNormalizationOperators,
      &kIndexingOperators,
      &kSelectionOperators,
      &kAlgebraOperators,
      &kResamplingOperators,
      &kSignalOperators,
      &kRecurrentOperators,
      &kAttentionOperators,
      &kQuantizedOperators,
      &kLossOperators,
      &kRandomOperators,
      &kNgramOperators,
      &kControlFlowOperators,
      &kSequenceOperators,
      &kMicrosoftAttentionOperators,
      &kMicrosoftLayerOperators,
      &kMicrosoftQuantizedOperators,
      &kPreviewAttentionOperators,
  };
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
