#include "converter/base/error.h"

#include "converter/base/invalid_model.h"

namespace nnplay::converter {

void throw_refusal(const std::string& message) { throw ConvertError(message); }
void throw_invalid(const std::string& message) { throw InvalidModel(message); }

}  // namespace nnplay::converter
