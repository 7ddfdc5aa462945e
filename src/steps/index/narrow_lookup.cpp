#include "src/steps/index/narrow_lookup.h"

#include <algorithm>
#include <cstring>

#include "kernels/portable/conversions.h"
#include "schema/q_blocks.h"
#include "src/base/message.h"

namespace nnplay::player {
namespace {

/// The rows of a panel that are widened at once, on the stack.
constexpr int64_t kPieceRows = 32;
/// One core's time to bring in a row of a panel.
constexpr double kRowNs = 1.5;

void read_q_column(const nnp_narrow_weights& panel, int64_t column, int64_t count, float* y) {
  const nnp_packing& format = panel.format;
  const uint8_t* block = panel.panels;
  const auto parameter = [&](int64_t line) {
    uint16_t half = 0;
    std::memcpy(&half, block + line * NNP_Q_SCALE_BYTES + column * 2, sizeof half);
    return nnp_from_f16(half);
  };
  for (; count > 0; count -= NNP_Q_BLOCK, block += nnp_narrow_block_bytes(&format)) {
    const float scale = parameter(0) * format.unit;
    const float zero = format.has_zeros != 0 ? parameter(1) : 0;
    const uint8_t* codes = block + nnp_narrow_header_bytes(&format) + column * NNP_Q_LINE_ROWS;
    for (uint32_t row = 0; row < std::min<int64_t>(count, NNP_Q_BLOCK); ++row) {
      const nnp_q_place place = nnp_q_place_of(format.type, row);
      uint32_t word = 0;
      std::memcpy(&word, codes + place.line, sizeof word);
      *y++ = (static_cast<float>(static_cast<int32_t>(word >> place.shift & place.mask) -
                                 place.offset) -
              zero) *
             scale;
    }
  }
}

}  // namespace

void NarrowLookup::bind(Binder& binder) {
  const Tensor table = binder.read(operands::gather::kData);
  indices_ = binder.read(operands::gather::kIndices);
  y_ = binder.write(operands::kY);
  columns_ = binder.argument(operands::gather::kColumns);
  require(table.rank == 1 &&
              (indices_.type == ElementType::I32 || indices_.type == ElementType::I64) &&
              indices_.rank == 1 && y_.rank == 2 && y_.extent[0] == indices_.extent[0] &&
              y_.contiguous(1) && columns_ > 0,
          "a Gather of narrow weights must write a contiguous row for each index");
  table_.bind(binder, table, 1, y_.extent[1], columns_);
  require(table_.is_narrow(), "a Gather widens only narrow panels");
  split_ = Split(y_.extent[0], kRowNs * static_cast<double>(y_.extent[1]), binder.threads());
}

void NarrowLookup::run(const Frame& frame) const {
  for (int64_t row = 0; row < y_.extent[0]; ++row) {
    const int64_t given = index(frame, row);
    if (given >= -columns_ && given < columns_) continue;
    fail(NNP_INVALID_INPUT, "index {} is out of range for an axis of extent {}", {given, columns_});
  }
  frame.parallel_for(split_.tasks, [&](int64_t task, int) {
    for (int64_t row = split_.begin(task); row < split_.end(task); ++row) look_up(frame, row);
  });
}

void NarrowLookup::look_up(const Frame& frame, int64_t row) const {
  // Clamped, since a damaged file can lay y over the indices that were checked.
  const int64_t given = std::clamp(index(frame, row), -columns_, columns_ - 1);
  const int64_t column = given < 0 ? given + columns_ : given;
  const nnp_narrow_weights panel = table_.narrow_at(frame, {.column = column});
  float* y = frame.at<float>(y_.address) + row * y_.stride[0];
  if (nnp_is_q(panel.format.type) != 0)
    return read_q_column(panel, column % NNP_PANEL_WIDTH, y_.extent[1], y);
  float piece[kPieceRows][NNP_PANEL_WIDTH];
  for (int64_t first = 0; first < y_.extent[1]; first += kPieceRows) {
    const int64_t count = std::min(kPieceRows, y_.extent[1] - first);
    frame.kernels->product->widen(&panel, first, count, &piece[0][0]);
    for (int64_t i = 0; i < count; ++i) y[first + i] = piece[i][column % NNP_PANEL_WIDTH];
  }
}

}  // namespace nnplay::player
