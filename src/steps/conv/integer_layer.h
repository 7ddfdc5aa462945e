// The algorithms of the IntegerLayer step.
#pragma once

#include "src/steps/step.h"

namespace nnplay::player {

std::unique_ptr<Step> make_integer_product(const schema::IntegerLayer& operation);
std::unique_ptr<Step> make_integer_depthwise(const schema::IntegerLayer& operation);

}  // namespace nnplay::player
