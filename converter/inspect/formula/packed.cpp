// Matrices in the layouts of panels.h and narrow_panels.h.
#include <algorithm>

#include "converter/base/error.h"
#include "converter/inspect/formula/steps.h"
#include "schema/packing.h"
#include "schema/panels.h"

namespace nnplay::converter::formula {
namespace {

/// Where an element of a k x n matrix of float32 lies.
int64_t panel_position(int64_t k, int64_t n, int64_t row, int64_t column) {
  const int64_t lane = column % NNP_PANEL_WIDTH;
  const int64_t first = column - lane;
  return first * k + row * nnp_panel_width(n, first) + lane;
}

nnp_packing narrow_format(const Stage& stage, const Place& place, const MatrixSizes& sizes) {
  if (place.memory != schema::Memory::Weights) refuse("narrow weights must be constants");
  const auto from_end = [&](int count) {
    return stage.argument(operands::Argument{} + (stage.argument_count() - count));
  };
  nnp_packing packing = packing_of(sizes.packing, place.type, sizes.k, from_end);
  if (packing.type == NNP_WEIGHTS_INT16) {
    refuse("a layer that computes in integers has no formula; leave out --precision fast");
  }
  if (nnp_is_q(packing.type) != 0) {
    refuse(
        "a layer that computes in integers has no formula; leave out --quantize, or export the "
        "model without accuracy_level 4");
  }
  if (packing.type < NNP_WEIGHTS_FLOAT16 || packing.type > NNP_WEIGHTS_INT4) {
    refuse("weights in {} have no formula", nnp_traits_of(packing.type).name);
  }
  packing.block = std::max<int64_t>(packing.block, 1);
  return packing;
}

/// An element of the narrow panel that begins at this offset in the weights.
double narrow_weight(const Machine& machine, const nnp_packing& format, int64_t panel, int64_t row,
                     int64_t lane) {
  using enum ElementType;
  const int64_t block = panel + row / format.block * nnp_narrow_block_bytes(&format);
  const int64_t start = block + nnp_narrow_header_bytes(&format) +
                        row % format.block * nnp_narrow_row_bytes(format.type);
  const int64_t pair = lane % NNP_NARROW_PAIRS;
  const int64_t half = lane / NNP_NARROW_PAIRS;
  if (format.type == NNP_WEIGHTS_FLOAT16) return machine.weight(start + 2 * lane, F16);
  if (format.type == NNP_WEIGHTS_BFLOAT16) return machine.weight(start + 4 * pair + 2 * half, BF16);

  const auto nibble = [&] {
    const int bits = static_cast<int>(machine.weight(start + pair, U8)) >> (4 * half) & 15;
    return bits < 8 ? bits : bits - 16;
  };
  const double code = format.type == NNP_WEIGHTS_INT8 ? machine.weight(start + lane, I8) : nibble();
  const int64_t scale = block + 4 * lane;
  const double zero =
      format.has_zeros != 0 ? machine.weight(scale + NNP_NARROW_SCALE_BYTES, F32) : 0;
  return (code - zero) * machine.weight(scale, F32);
}

}  // namespace

Values read_packed(const Stage& stage, operands::Read index, const MatrixSizes& sizes) {
  const Place place = stage.source(index);
  Values matrices{.shape = place.shape};
  if (place) matrices.shape.pop_back();
  const size_t batch_axes = matrices.shape.size();
  matrices.shape.insert(matrices.shape.end(), {sizes.groups, sizes.k, sizes.n});
  const int64_t count = count_of(matrices.shape);
  stage.algebra.spend(static_cast<double>(count));

  for (int64_t i = 0; i < count; ++i) {
    Extents at = indices_of(i, matrices.shape);
    const int64_t group = at[batch_axes];
    const int64_t row = at[batch_axes + 1];
    const int64_t column = at[batch_axes + 2];
    at.resize(batch_axes);
    if (!place) {
      matrices.elements.push_back(stage.algebra.number(0));
    } else if (place.type == ElementType::F32) {
      at.push_back(group * sizes.k * nnp_padded_columns(sizes.n) +
                   panel_position(sizes.k, sizes.n, row, column));
      const Place element{place.memory, place.block, place.type, place.offset_of(at)};
      matrices.elements.push_back(stage.machine.load(element).at({}));
    } else {
      const nnp_packing format = narrow_format(stage, place, sizes);
      const int64_t panels = (sizes.n + NNP_PANEL_WIDTH - 1) / NNP_PANEL_WIDTH;
      const int64_t panel = place.offset_of(at) + (group * panels + column / NNP_PANEL_WIDTH) *
                                                      nnp_narrow_panel_bytes(&format, sizes.k);
      matrices.elements.push_back(stage.algebra.number(
          narrow_weight(stage.machine, format, panel, row, column % NNP_PANEL_WIDTH)));
    }
  }
  return matrices;
}

void play(const Stage& stage, const schema::PackMatrix& /*operation*/) {
  const Values b = stage.read_layer(operands::kX);
  const int64_t k = b.shape.at(b.shape.size() - 2);
  const int64_t n = b.shape.back();
  Expressions packed(count_of(stage.target().shape), stage.algebra.number(0));
  for (int64_t i = 0; i < std::ssize(b.elements); ++i) {
    const int64_t matrix = i / n / k * k * nnp_padded_columns(n);
    packed.at(matrix + panel_position(k, n, i / n % k, i % n)) = b.elements[i];
  }
  stage.write(packed);
}

}  // namespace nnplay::converter::formula
