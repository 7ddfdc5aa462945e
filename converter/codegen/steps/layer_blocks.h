// Walks the result of a product or a convolution in blocks, and finds what each reads of x.
//
// A convolution is a product whose rows are the pixels of y. A row that lies in x in one piece is
// read there. Any other is gathered into scratch, by loops whose bounds are the window's.
#pragma once

#include <array>
#include <functional>
#include <string>

#include "converter/codegen/steps/kernel_calls.h"

namespace nnplay::converter::codegen {

constexpr int kWindowAxes = 3;
constexpr std::array kAxisNames = {"d", "h", "w"};

struct Layer {
  Pointer x;
  Pointer weights;
  Pointer residual;
  Pointer y;
  /// Null for a MatMul, whose weights have the batch axes of y.
  const schema::ConvT* conv = nullptr;
  /// An expression for what lies outside x, if that is bytes.
  std::string outside = "0";
  /// A row is padded with that, to a multiple of this.
  int64_t term_multiple = 1;
  /// The scratch that the caller takes for each row of a block.
  Dim row_bytes;

  /// Reads the operands that all layers have in the same places.
  static Layer of(StepWriter& writer, const schema::ConvT* conv);

  bool is_depthwise() const;
  /// A depthwise layer counts as one.
  int64_t groups() const;
  /// Of a group.
  Dim columns() const;
  Dim terms() const;
};

/// Rows of y that are evenly spaced, and the columns of one group.
struct Block {
  /// These have the axes of `outer`, then the rows, then the columns of all groups.
  Pointer y;
  Pointer residual;
  Indices outer;
  /// Expressions.
  std::string first_row = "0";
  std::string first_column = "0";
  std::string rows;
  std::string group = "0";
  std::string weights;
  int64_t most_rows = 0;

  /// Of an element, counting from the block's corner.
  Indices indices(const std::string& row, const std::string& column) const;
  Dim row_stride(const Pointer& pointer) const;
};

using BlockRule = std::function<void(const Block&)>;

/// Where `rule` writes, the array `table` points to the rows of x for the block.
void for_each_block(StepWriter& writer, Layer layer, const BlockRule& rule);

/// For a depthwise layer, whose blocks are the lines of y. `rule` gets the members that
/// nnp_depthwise and nnp_integer_depthwise have in common.
void for_each_line(StepWriter& writer, const Layer& layer,
                   const std::function<void(const Block&, Fields)>& rule);

}  // namespace nnplay::converter::codegen
