#include "src/base/error.h"

namespace nnplay::player {

void reject_model(const char* rule) {
  throw Error(NNP_INVALID_MODEL, std::string("the model's program is invalid (") + rule +
                                     "); convert the model again");
}

}  // namespace nnplay::player
