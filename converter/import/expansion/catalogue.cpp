// The registry as the public API shows it.
#include "converter/import/expansion/registry.h"
#include "nnplay/converter.hpp"

namespace nnplay {

OperatorCatalogue operator_catalogue() {
  using namespace converter;
  OperatorCatalogue catalogue{kOldestOpset, kNewestOpset};
  for (const Family* family : operator_families()) {
    for (const Operator& op : family->operators) {
      catalogue.operators.push_back({std::string(family->title), std::string(family->domain),
                                     std::string(op.name), std::string(op.note)});
    }
  }
  return catalogue;
}

}  // namespace nnplay
