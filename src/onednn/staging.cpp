#include "src/onednn/staging.h"

#include <algorithm>

#include "kernels/copy.h"
#include "schema/panels.h"

namespace nnplay::player::onednn {
namespace {

enum Side { kImage, kDense };

void copy_box(const nnp_kernels& kernels, const Box& box, const Tensor& image, Side source,
              const float* from, float* to) {
  const Side target = source == kImage ? kDense : kImage;
  Loops<2> loops;
  int64_t dense_stride = box.elements();
  for (int axis = 0; axis <= kChannels; ++axis) {
    dense_stride /= box.extent[axis];
    loops.push(box.extent[axis], {image.stride[axis], dense_stride});
  }
  const auto columns = loops.pop();
  const auto rows = loops.pop();
  const nnp_copy_block block = {.size = sizeof(float),
                                .rows = rows.extent,
                                .columns = columns.extent,
                                .x_row_stride = rows.stride[source],
                                .x_column_stride = columns.stride[source],
                                .y_row_stride = rows.stride[target],
                                .y_column_stride = columns.stride[target]};
  loops.for_each(0, loops.trips(), [&](const Loops<2>::Offsets& offsets) {
    kernels.copy->copy(&block, from + offsets[source], to + offsets[target]);
  });
}

}  // namespace

void gather(const nnp_kernels& kernels, const Box& box, const Tensor& image, const float* start,
            float* dense) {
  copy_box(kernels, box, image, kImage, start, dense);
}

void scatter(const nnp_kernels& kernels, const Box& box, const Tensor& image, const float* dense,
             float* start) {
  copy_box(kernels, box, image, kDense, dense, start);
}

void unpack(const nnp_kernels& kernels, const Layer& layer, const Box& y, int64_t rows,
            const float* packed, float* plain) {
  const int64_t matrix_columns = layer.y.extent[kChannels] / layer.matrices;
  nnp_copy_block panel = {.size = sizeof(float),
                          .rows = rows,
                          .x_column_stride = 1,
                          .y_row_stride = y.extent[kChannels],
                          .y_column_stride = 1};
  for (int64_t done = 0; done < y.extent[kChannels]; done += panel.columns) {
    const int64_t matrix = (y.first[kChannels] + done) / matrix_columns;
    const int64_t column = (y.first[kChannels] + done) % matrix_columns;
    panel.x_row_stride = nnp_panel_width(matrix_columns, column);
    panel.columns = std::min(panel.x_row_stride, matrix_columns - column);
    const int64_t start = (matrix * nnp_padded_columns(matrix_columns) + column) * rows;
    kernels.copy->copy(&panel, packed + start, plain + done);
  }
}

}  // namespace nnplay::player::onednn
