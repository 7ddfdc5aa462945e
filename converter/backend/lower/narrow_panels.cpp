#include "converter/backend/lower/narrow_panels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "converter/backend/lower/lowering.h"
#include "converter/base/progress.h"
#include "kernels/portable/conversions.h"
#include "schema/q_blocks.h"
#include "schema/words.h"

namespace nnplay::converter {
namespace {

nnp_weight_format narrowest_type(const Tensor& codes) {
  if (codes.type() == ElementType::F16) return NNP_WEIGHTS_FLOAT16;
  if (codes.type() == ElementType::BF16) return NNP_WEIGHTS_BFLOAT16;
  if (codes.type() == ElementType::I16) return NNP_WEIGHTS_INT16;
  const auto* code = reinterpret_cast<const int8_t*>(codes.bytes().data());
  for (const int8_t* end = code + codes.count(); code != end; ++code) {
    if (*code < -8 || *code > 7) return NNP_WEIGHTS_INT8;
  }
  return NNP_WEIGHTS_INT4;
}

}  // namespace

NarrowPanels::NarrowPanels(NarrowTensor source, Offsets codes)
    : source_(std::move(source)), codes_(std::move(codes)) {}

std::optional<NarrowPanels> NarrowPanels::of(const NarrowTensor& source, const View& matrices,
                                             int batch_axes) {
  if (element_count(matrices.shape) == 0) return std::nullopt;
  const int last = matrices.rank() - 1;
  Offsets offsets{element_offsets(matrices, 0, batch_axes),
                  element_offsets(matrices, batch_axes, last),
                  element_offsets(matrices, last, last + 1)};
  for (int64_t& row : offsets.rows) row += matrices.offset.value();
  const int64_t wide_bytes = std::ssize(offsets.rows) * int64_t{sizeof(float)} *
                             nnp_padded_columns(std::ssize(offsets.columns));

  NarrowPanels panels(source, std::move(offsets));
  if (!panels.parameters_add_up()) return std::nullopt;
  panels.scales_ = panels.offsets_in(source.scales);
  panels.zeros_ = panels.offsets_in(source.zeros);
  panels.row_scales_ = panels.offsets_in(source.row_scales);
  if (std::ranges::max(panels.row_scales_.columns) > 0) return std::nullopt;
  panels.choose_format();
  if (nnp_blocks_fit(&panels.format_, std::ssize(panels.codes_.rows)) == 0) return std::nullopt;
  if (panels.matrix_elements() * size_of(panels.type()) >= wide_bytes) return std::nullopt;
  return panels;
}

/// A parameter's position is a sum as a code's is, unless the parts carry from one of the source's
/// axes into the next, or share the axis that is cut into blocks.
bool NarrowPanels::parameters_add_up() const {
  const bool varies = source_.scales.count() > 1 || source_.zeros.count() > 1;
  const std::vector<int64_t>& shape = source_.codes.shape();
  int64_t stride = 1;
  for (int axis = static_cast<int>(shape.size()) - 1; varies && axis >= 0; --axis) {
    int64_t reach = 0;
    int moving = 0;
    for (const std::vector<int64_t>* part : codes_.all()) {
      int64_t furthest = 0;
      for (const int64_t offset : *part) {
        if (offset < 0) return false;
        furthest = std::max(furthest, offset / stride % shape[axis]);
      }
      reach += furthest;
      moving += furthest > 0 ? 1 : 0;
    }
    const bool in_blocks = axis == source_.blocks.axis && source_.blocks.block > 1;
    if (reach >= shape[axis] || (in_blocks && moving > 1)) return false;
    stride *= shape[axis];
  }
  return true;
}

NarrowPanels::Offsets NarrowPanels::offsets_in(const Tensor& parameters) const {
  Offsets offsets = codes_;
  for (std::vector<int64_t>* part : {&offsets.matrices, &offsets.rows, &offsets.columns}) {
    for (int64_t& offset : *part) offset = source_.parameter_index(parameters, offset);
  }
  return offsets;
}

void NarrowPanels::choose_format() {
  const int64_t k = std::ssize(codes_.rows);
  int64_t block = 0;
  for (int64_t row = 1; row < k; ++row) {
    if (scales_.rows[row] != scales_.rows[row - 1] || zeros_.rows[row] != zeros_.rows[row - 1]) {
      block = std::gcd(block, row);
    }
  }
  format_ = {.type = narrowest_type(source_.codes), .block = block > 0 ? block : k};
  for (int64_t i = 0; source_.has_zeros() && i < source_.zeros.count(); ++i) {
    if (source_.zeros.at<float>(i) != 0) format_.has_zeros = 1;
  }
  if (source_.blocks.takes_bytes && block % NNP_Q_BLOCK == 0) try_q_format();
}

void NarrowPanels::try_q_format() {
  const std::optional<float> unit = source_.q_unit();
  if (!unit) return;
  format_.type = format_.type == NNP_WEIGHTS_INT4 ? NNP_WEIGHTS_Q4 : NNP_WEIGHTS_Q8;
  format_.block = NNP_Q_BLOCK;
  format_.unit = *unit;
}

ElementType NarrowPanels::type() const {
  return static_cast<ElementType>(nnp_traits_of(format_.type).element_type);
}

int64_t NarrowPanels::matrix_elements() const {
  const int64_t k = std::ssize(codes_.rows);
  return (nnp_narrow_panels_bytes(&format_, k, std::ssize(codes_.columns)) +
          nnp_row_scales_bytes(&format_, k)) /
         size_of(type());
}

void NarrowPanels::write_row(const int64_t* columns, int64_t count, int64_t offset,
                             uint8_t* to) const {
  const auto* codes = reinterpret_cast<const uint8_t*>(source_.codes.bytes().data());
  for (int64_t j = 0; j < count; ++j) {
    const int64_t at = offset + columns[j];
    const int64_t pair = j % NNP_NARROW_PAIRS;
    const int64_t half = j / NNP_NARROW_PAIRS;
    switch (format_.type) {
      case NNP_WEIGHTS_FLOAT16: std::memcpy(to + 2 * j, codes + 2 * at, 2); break;
      case NNP_WEIGHTS_BFLOAT16: std::memcpy(to + 4 * pair + 2 * half, codes + 2 * at, 2); break;
      case NNP_WEIGHTS_INT8: to[j] = codes[at]; break;
      case NNP_WEIGHTS_INT4: to[pair] |= (codes[at] & 15) << (4 * half); break;
      case NNP_WEIGHTS_INT16: std::memcpy(to + 4 * j, codes + 2 * at, 2); break;
      default: break;  // `narrowest_type` chooses no other
    }
  }
}

void NarrowPanels::write_q_block(size_t matrix, int64_t column, int64_t first, uint8_t* to) const {
  const int64_t count = std::min<int64_t>(NNP_PANEL_WIDTH, std::ssize(codes_.columns) - column);
  const auto write_parameters = [&](const Tensor& tensor, const Offsets& in, float unit) {
    for (int64_t j = 0; j < count; ++j) {
      const uint16_t half = nnp_to_f16(
          tensor.at<float>(in.matrices[matrix] + in.rows[first] + in.columns[column + j]) / unit);
      std::memcpy(to + j * sizeof half, &half, sizeof half);
    }
    to += NNP_Q_SCALE_BYTES;
  };
  write_parameters(source_.scales, scales_, format_.unit);
  if (format_.has_zeros != 0) write_parameters(source_.zeros, zeros_, 1);
  const int64_t rows = std::min(format_.block, std::ssize(codes_.rows) - first);
  const auto* codes =
      reinterpret_cast<const int8_t*>(source_.codes.bytes().data()) + codes_.matrices[matrix];
  for (int64_t row = 0; row < NNP_Q_BLOCK; ++row) {
    const nnp_q_place place = nnp_q_place_of(format_.type, row);
    uint8_t* line = to + place.line + place.shift / 8;
    for (int64_t j = 0; j < count; ++j) {
      const int code =
          row < rows ? codes[codes_.rows[first + row] + codes_.columns[column + j]] : 0;
      line[j * NNP_Q_LINE_ROWS] |= (code + place.offset) << (place.shift % 8);
    }
  }
}

void NarrowPanels::write_block(size_t matrix, int64_t column, int64_t first, uint8_t* to) const {
  if (nnp_is_q(format_.type) != 0) return write_q_block(matrix, column, first, to);
  const int64_t count = std::min<int64_t>(NNP_PANEL_WIDTH, std::ssize(codes_.columns) - column);
  const auto write_parameters = [&](const Tensor& tensor, const Offsets& in, uint8_t* line) {
    for (int64_t j = 0; j < count; ++j) {
      const int64_t at = in.matrices[matrix] + in.rows[first] + in.columns[column + j];
      const float value = tensor.type() == ElementType::None ? 1 : tensor.at<float>(at);
      std::memcpy(line + j * sizeof value, &value, sizeof value);
    }
  };
  if (nnp_traits_of(format_.type).has_scales != 0) write_parameters(source_.scales, scales_, to);
  if (format_.has_zeros != 0) write_parameters(source_.zeros, zeros_, to + NNP_NARROW_SCALE_BYTES);
  const int64_t rows = std::min(format_.block, std::ssize(codes_.rows) - first);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t place = source_.has_words() ? nnp_word_offset(row, 0)
                                              : nnp_narrow_header_bytes(&format_) +
                                                    row * nnp_narrow_row_bytes(format_.type);
    write_row(&codes_.columns[column], count, codes_.matrices[matrix] + codes_.rows[first + row],
              to + place);
  }
  if (source_.has_words()) nnp_write_pair_sums(to, rows);
}

void NarrowPanels::operator()(std::byte* to) const {
  auto* panel = reinterpret_cast<uint8_t*>(to);
  const int64_t k = std::ssize(codes_.rows);
  for (size_t matrix = 0; matrix < codes_.matrices.size(); ++matrix) {
    for (int64_t column = 0; column < std::ssize(codes_.columns); column += NNP_PANEL_WIDTH) {
      ProgressInForce::heartbeat();
      for (int64_t row = 0; row < k; row += format_.block) {
        write_block(matrix, column, row, panel + nnp_narrow_panel_bytes(&format_, row));
      }
      panel += nnp_narrow_panel_bytes(&format_, k);
    }
    for (int64_t row = 0; source_.has_words() && row < k; ++row) {
      const auto scale =
          source_.row_scales.at<float>(row_scales_.matrices[matrix] + row_scales_.rows[row]);
      std::memcpy(panel + row * sizeof scale, &scale, sizeof scale);
    }
    panel += nnp_row_scales_bytes(&format_, k);
  }
}

}  // namespace nnplay::converter
