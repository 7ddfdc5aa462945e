// Decides which of a `map` step's tensors are staged, and stages them.
#include "src/steps/elementwise/map_slot.h"

#include "kernels/copy.h"

namespace nnplay::player {
namespace {

/// Below this many columns, starting a row costs a kernel about as much as running it.
constexpr int64_t kShortRow = 64;
/// A repeated row is staged only if it then serves this many tiles.
constexpr int64_t kFewestReuses = 3;

bool is_lane(ElementType type) { return lane_of(type) == type; }

/// Whether x has one value for each of many rows, which are so short that a copy can repeat it.
bool fills_short_rows(const Tensor& x) {
  constexpr int64_t kMostRepeats = 4;
  return is_lane(x.type) && size_of(x.type) == sizeof(float) && column_stride(x) == 0 &&
         row_stride(x) == 1 && column_count(x) <= kMostRepeats && row_count(x) >= kShortRow;
}

}  // namespace

bool MapSlot::stages_read(const Tensor& x) {
  return fills_short_rows(x) || !is_lane(x.type) ||
         (column_stride(x) != 0 && column_stride(x) != 1);
}

bool MapSlot::stages_write(const Tensor& y) { return !is_lane(y.type) || column_stride(y) != 1; }

bool MapSlot::may_repeat(const Tensor& x) {
  return player::row_stride(x) == 0 && column_stride(x) != 0 && column_count(x) < kShortRow;
}

MapSlot MapSlot::for_read(const Tensor& x, const Tiling& tiling) {
  const int size = size_of(x.type);
  const int64_t down = player::row_stride(x);
  const int64_t along = column_stride(x);
  if (may_repeat(x) && row_count(x) >= kFewestReuses * tiling.rows()) {
    return {Access::kRepeated, size, tiling.columns(), 1};
  }
  if (!stages_read(x)) return {Access::kInPlace, size, down, along};
  // What is constant along an axis stays so in the buffer.
  if (along == 0 && !fills_short_rows(x)) return {Access::kStaged, size, down == 0 ? 0 : 1, 0};
  return {Access::kStaged, size, down == 0 ? 0 : tiling.columns(), 1};
}

MapSlot MapSlot::for_write(const Tensor& y, const Tiling& tiling) {
  if (stages_write(y)) return {Access::kStaged, size_of(y.type), tiling.columns(), 1};
  return {Access::kInPlace, size_of(y.type), player::row_stride(y), 1};
}

MapSlot MapSlot::for_bytes(const Tensor& x) {
  return {Access::kInPlace, 1, player::row_stride(x), column_stride(x)};
}

MapSlot MapSlot::temporary(const Tiling& tiling) {
  return {Access::kTemporary, 0, tiling.columns(), 1};
}

void MapStager::load(const MapSlot& slot, const Tensor& x, const Tile& tile, const std::byte* from,
                     std::byte* buffer) const {
  const bool repeated = slot.access == MapSlot::Access::kRepeated;
  const nnp_copy_block block = {.size = slot.size,
                                .rows = repeated               ? tiling.rows()
                                        : slot.row_stride == 0 ? 1
                                                               : tile.rows,
                                .columns = slot.step == 0 ? 1 : tile.columns,
                                .x_row_stride = row_stride(x),
                                .x_column_stride = column_stride(x),
                                .y_row_stride = slot.row_stride,
                                .y_column_stride = 1};
  if (is_lane(x.type)) {
    kernels.copy->copy(&block, from, buffer);
    return;
  }
  const auto type = static_cast<nnp_element>(x.type);
  const int64_t count = (block.rows - 1) * slot.row_stride + block.columns;
  const bool whole_rows = block.columns == slot.row_stride;
  if (block.rows == 1 || (whole_rows && row_stride(x) == column_stride(x) * block.columns)) {
    kernels.map->to_lanes(type, from, column_stride(x), buffer, count);
    return;
  }
  kernels.copy->copy(&block, from, spare);
  kernels.map->to_lanes(type, spare, 1, buffer, count);
}

void MapStager::store(const Tensor& y, const Tile& tile, const std::byte* buffer,
                      std::byte* to) const {
  const nnp_copy_block block = {.size = size_of(y.type),
                                .rows = tile.rows,
                                .columns = tile.columns,
                                .x_row_stride = tiling.columns(),
                                .x_column_stride = 1,
                                .y_row_stride = row_stride(y),
                                .y_column_stride = column_stride(y)};
  if (is_lane(y.type)) {
    kernels.copy->copy(&block, buffer, to);
    return;
  }
  const auto type = static_cast<nnp_element>(y.type);
  const int64_t count = (tile.rows - 1) * tiling.columns() + tile.columns;
  const bool whole_rows = tile.columns == tiling.columns();
  if (tile.rows == 1 || (whole_rows && row_stride(y) == column_stride(y) * tile.columns)) {
    kernels.map->from_lanes(type, buffer, to, column_stride(y), count);
    return;
  }
  kernels.map->from_lanes(type, buffer, spare, 1, count);
  kernels.copy->copy(&block, spare, to);
}

}  // namespace nnplay::player
