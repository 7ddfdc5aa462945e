// --calibration DIR: a folder of samples.
#pragma once

#include <string>

#include "converter/user_input/model_input.h"

namespace nnplay {

/// The folder holds a tensor or a picture for each sample, or a folder for each with a file
/// NAME.npy (or a picture NAME.png) for each input. They are taken in the order of their names,
/// with numbers by their value. Anything else gets a notice, and a sample that does not fit an
/// error.
Samples samples_in_folder(const std::string& folder, Notify notify);

}  // namespace nnplay
