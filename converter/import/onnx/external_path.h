// Where a model's external data may lie.
#pragma once

#include <string>

namespace nnplay::converter {

/// The real path of the file that the model calls `location`. It must lie in or under the model's
/// folder, with all symbolic links followed. If the model is itself a link, the file may also lie
/// right beside its target, as it does in a Hugging Face cache.
std::string external_path(const std::string& model_path, std::string location);

}  // namespace nnplay::converter
