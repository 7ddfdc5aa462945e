// Puts the plug-in's problems into the terms of oneDNN, version 2 or 3. Failures are thrown.
#pragma once

#include <dnnl.hpp>

#include "kernels/onednn/plugin.h"

namespace nnplay::onednn {

const dnnl::engine& engine();

/// Whether a post-op computes this function, and lets NaN through as the format promises.
bool has_post_op(const nnp_activation& activation);

/// oneDNN's choice of code and of a layout for the weights. It takes its scratch from the caller.
dnnl::primitive_desc_base choose_primitive(const nnp_onednn_problem& problem);

dnnl::memory::desc plain_weights(const nnp_onednn_problem& problem);

}  // namespace nnplay::onednn
