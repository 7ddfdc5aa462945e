// Reads a constant matrix a panel of columns at a time.
//
// That suits the cache whichever way the matrix lies, and lets a loop over a panel's columns, which
// are a layer's filters, run in vectors.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "converter/ir/graph/tensor.h"
#include "converter/ir/program/view.h"
#include "schema/panels.h"

/// Goes before a loop over a panel's columns. GCC would unroll it first, and then fail to
/// vectorise.
#define NNP_ACROSS_COLUMNS _Pragma("GCC unroll 1")

namespace nnplay::converter {

/// One number for each column of a panel.
template <class T>
using PanelRow = std::array<T, NNP_PANEL_WIDTH>;

/// Float32 elements of a tensor, by their offsets in it.
struct StridedMatrix {
  int64_t first = 0;
  std::vector<int64_t> rows;
  int64_t columns = 0;
  int64_t column_stride = 0;
};

/// Static weights [outputs, terms...], as a matrix with a column for each output.
StridedMatrix filters_as_columns(const View& weights);

/// Writes the columns from `column` on as rows of `width`, with zeros past the matrix's last.
void copy_panel(const Tensor& tensor, const StridedMatrix& matrix, int64_t column, int64_t width,
                float* to);

class PanelReader {
 public:
  PanelReader(const Tensor& tensor, StridedMatrix matrix);

  /// The rows of the panel that starts at `column`, until the next call.
  std::span<PanelRow<float>> read(int64_t column);

 private:
  const Tensor& tensor_;
  StridedMatrix matrix_;
  std::vector<PanelRow<float>> panel_;
};

}  // namespace nnplay::converter
