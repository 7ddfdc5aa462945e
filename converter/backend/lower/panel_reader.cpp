#include "converter/backend/lower/panel_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "converter/backend/lower/lowering.h"
#include "converter/base/progress.h"

namespace nnplay::converter {

StridedMatrix filters_as_columns(const View& weights) {
  return {weights.offset.value(), element_offsets(weights, 1, weights.rank()),
          weights.shape[0].value(), weights.strides[0].value()};
}

void copy_panel(const Tensor& tensor, const StridedMatrix& matrix, int64_t column, int64_t width,
                float* to) {
  constexpr int64_t kSize = sizeof(float);
  const int64_t stride = matrix.column_stride * kSize;
  const std::byte* first = tensor.bytes().data() + matrix.first * kSize + column * stride;
  const int64_t used = std::min(width, matrix.columns - column);
  for (const int64_t row : matrix.rows) {
    const std::byte* from = first + row * kSize;
    if (used < NNP_PANEL_WIDTH) {
      for (int64_t j = 0; j < used; ++j) std::memcpy(to + j, from + j * stride, kSize);
      std::fill(to + used, to + width, 0);
    } else if (stride == kSize) {
      // The rows are too far apart for the CPU to foresee that the next panels will be read.
      __builtin_prefetch(from + 2 * sizeof(PanelRow<float>), 0, 2);
      std::memcpy(to, from, sizeof(PanelRow<float>));
    } else {
      for (int64_t j = 0; j < NNP_PANEL_WIDTH; ++j) std::memcpy(to + j, from + j * stride, kSize);
    }
    to += width;
  }
}

PanelReader::PanelReader(const Tensor& tensor, StridedMatrix matrix)
    : tensor_(tensor), matrix_(std::move(matrix)), panel_(matrix_.rows.size()) {}

std::span<PanelRow<float>> PanelReader::read(int64_t column) {
  ProgressInForce::heartbeat();
  copy_panel(tensor_, matrix_, column, NNP_PANEL_WIDTH, reinterpret_cast<float*>(panel_.data()));
  return panel_;
}

}  // namespace nnplay::converter
