// The operands of a layer in the forms that its step takes, whether it computes in floats or not.
#pragma once

#include <memory>

#include "converter/backend/lower/lowering.h"

namespace nnplay::converter {

inline constexpr int kImageAxes = 3;

std::unique_ptr<schema::Activation> activation_of(const Elementwise& function);

/// [n, c, spatial...] as the steps' [n, d, h, w, c].
View with_image_axes(View view);
/// The same, with c contiguous.
View as_image(Lowering& lowering, const View& view);
View allocate_image(Lowering& lowering, Value y);

/// With an axis for each of d, h and w.
Window with_all_axes(Window window);
std::vector<schema::WindowAxis> step_window(const Window& window);
std::vector<Dim> padding(const Window& window, Dim WindowAxis::* side);

/// Broadcast to the layer's result; absent if it has none.
View residual_of(Lowering& lowering, const Node& node);
/// [outputs, channels, taps...] as [groups, taps..., channels, outputs].
View filter_matrices(Lowering& lowering, const View& weights, int64_t groups);

Step& emit_pool(Lowering& lowering, const Node& node, const Pool& op);

}  // namespace nnplay::converter
