// Packs a view of narrow weights into the panels of schema/narrow_panels.h.
#pragma once

#include <array>
#include <optional>

#include "converter/ir/builder/narrow_tensor.h"
#include "converter/ir/program/view.h"
#include "schema/narrow_panels.h"

namespace nnplay::converter {

class NarrowPanels {
 public:
  /// For a static view [batch..., rows..., columns]. Nothing if its scales do not run in blocks
  /// along the rows, or if the panels would be no smaller than float32 ones.
  static std::optional<NarrowPanels> of(const NarrowTensor& source, const View& matrices,
                                        int batch_axes);

  /// Of the step's operand.
  ElementType type() const;
  int64_t matrix_elements() const;
  const nnp_packing& packing() const { return format_; }

  /// Writes all the matrices into zeroed memory.
  void operator()(std::byte* to) const;

 private:
  /// An element's position is the sum of one entry from each.
  struct Offsets {
    std::vector<int64_t> matrices;
    std::vector<int64_t> rows;
    std::vector<int64_t> columns;

    std::array<const std::vector<int64_t>*, 3> all() const { return {&matrices, &rows, &columns}; }
  };

  NarrowPanels(NarrowTensor source, Offsets codes);

  bool parameters_add_up() const;
  Offsets offsets_in(const Tensor& parameters) const;
  void choose_format();
  /// Changes the format to Q4 or Q8, if the blocks and their parameters suit that.
  void try_q_format();
  void write_q_block(size_t matrix, int64_t column, int64_t first, uint8_t* to) const;
  void write_block(size_t matrix, int64_t column, int64_t first, uint8_t* to) const;
  void write_row(const int64_t* columns, int64_t count, int64_t offset, uint8_t* to) const;

  NarrowTensor source_;
  Offsets codes_;
  Offsets scales_;
  Offsets zeros_;
  Offsets row_scales_;
  nnp_packing format_{};
};

}  // namespace nnplay::converter
