// The External step: a user's layer.
#include "src/step.h"

namespace nnplay::player {

template <>
std::unique_ptr<Step> make_step(const schema::External& operation) {
  throw Error(NNP_MISSING_LAYER, "the model needs the layer " + operation.name()->str());
}

}  // namespace nnplay::player
