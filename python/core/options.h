// Reads the dict that nnplay._options.normalise makes.
#pragma once

#include "nnplay/converter.hpp"
#include "python/core/bindings.h"

namespace nnplay::python {

/// All but the callbacks, `calibration` and `progress`.
ConvertOptions read_options(const nb::dict& given);

/// Opens the plug-ins at a list of paths.
std::vector<const nnp_layer*> read_plugins(nb::handle paths);

}  // namespace nnplay::python
