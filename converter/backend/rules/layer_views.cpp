#include "converter/backend/rules/layer_views.h"

namespace nnplay::converter {

std::unique_ptr<schema::Activation> activation_of(const Elementwise& function) {
  return std::make_unique<schema::Activation>(function.op, function.alpha, function.beta);
}

View with_image_axes(View view) {
  view = transposed(view, channels_last(view.rank()));
  const int missing = kImageAxes + 2 - view.rank();
  view.shape.insert(view.shape.begin() + 1, missing, 1);
  view.strides.insert(view.strides.begin() + 1, missing, 0);
  return view;
}

View as_image(Lowering& lowering, const View& view) {
  if (!view) return view;
  return with_image_axes(
      view.contiguous(1) ? view : lowering.copy_to_read(view, channels_last(view.rank())));
}

View allocate_image(Lowering& lowering, Value y) {
  return as_image(lowering, lowering.allocate(y, channels_last(y.rank())));
}

Window with_all_axes(Window window) {
  window.insert(window.begin(), kImageAxes - window.size(), WindowAxis{});
  return window;
}

std::vector<schema::WindowAxis> step_window(const Window& window) {
  std::vector<schema::WindowAxis> axes;
  for (const WindowAxis& axis : with_all_axes(window)) {
    axes.emplace_back(axis.taps, axis.stride, axis.dilation);
  }
  return axes;
}

std::vector<Dim> padding(const Window& window, Dim WindowAxis::* side) {
  std::vector<Dim> amounts;
  for (const WindowAxis& axis : with_all_axes(window)) amounts.push_back(axis.*side);
  return amounts;
}

View residual_of(Lowering& lowering, const Node& node) {
  const Value residual = node.input(kResidual);
  return residual ? broadcast_to(lowering.view(residual), node.output().shape()) : View{};
}

View filter_matrices(Lowering& lowering, const View& weights, int64_t groups) {
  const Shape grouped = joined({groups, floor_div(weights.shape[0], groups)},
                               part_of(weights.shape, 1, weights.rank()));
  const Order rows_then_columns =
      with_innermost(with_innermost(row_major(weights.rank() + 1), 2), 1);
  return transposed(lowering.with_shape(weights, grouped), rows_then_columns);
}

Step& emit_pool(Lowering& lowering, const Node& node, const Pool& op) {
  const View x = as_image(lowering, lowering.view(node.input(0)));
  schema::PoolT pool;
  pool.op = op.op;
  pool.window = step_window(op.window);
  Step& step = lowering.emit(std::move(pool), {x}, {allocate_image(lowering, node.output())});
  step.arguments = joined(padding(op.window, &WindowAxis::pad_before),
                          padding(op.window, &WindowAxis::pad_after));
  return step;
}

}  // namespace nnplay::converter
