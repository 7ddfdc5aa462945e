// --pixels nv12 and i420: frames of YUV 4:2:0, as cameras and video decoders give them.
#pragma once

#include "converter/ir/builder/builder.h"
#include "converter/ir/program/interface.h"

namespace nnplay::converter {

/// Adds an input of uint8 frames, [batch, height * 3 / 2, width, 1], for `pictures` of [batch,
/// height, width]. Returns them as float32 RGB from 0 to 255, resized if the port has a fit.
Value add_frame_input(Graph& graph, const Shape& pictures, Port& port);

}  // namespace nnplay::converter
