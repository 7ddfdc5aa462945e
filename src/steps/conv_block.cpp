#include "src/step.h"

namespace nnplay::player {

template <>
std::unique_ptr<Step> make_step(const schema::ConvBlock& /*operation*/) {
  reject_model("unknown step");
}

}  // namespace nnplay::player
