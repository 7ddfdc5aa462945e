#include "converter/ops/resize.h"

namespace nnplay::converter {
namespace {

constexpr Operator kOperators[] = {{"Resize", resize}, {"Upsample", resize}};

}  // namespace

extern const Family kResamplingOperators = {"Resampling", kOperators};

}  // namespace nnplay::converter
