// How the layers that compute in integers are lowered, and their weights packed.
#include <algorithm>
#include <span>

#include "converter/backend/rules/layer_views.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/quantized_primitives.h"
#include "schema/integer_panels.h"

namespace nnplay::converter {
namespace {

using enum ElementType;

constexpr int kImageRank = 5;

/// Constant int8 matrices [groups, rows..., columns], read where they lie.
class Matrices {
 public:
  Matrices(const Lowering& lowering, const View& view)
      : codes_(*lowering.constant_under(view)),
        groups_(element_offsets(view, 0, 1)),
        rows_(element_offsets(view, 1, view.rank() - 1)),
        columns_(element_offsets(view, view.rank() - 1, view.rank())),
        start_(view.offset.value()) {}

  int64_t rows() const { return std::ssize(rows_); }
  int64_t columns() const { return std::ssize(columns_); }
  /// Of all groups, with the padding of each.
  int64_t padded_columns() const { return std::ssize(groups_) * nnp_padded_columns(columns()); }

  /// Calls `visit(group, column, codes)` for each column.
  template <class Visit>
  void for_each_column(const Visit& visit) const {
    std::vector<int8_t> codes(rows_.size());
    for (int64_t group = 0; group < std::ssize(groups_); ++group) {
      for (int64_t column = 0; column < columns(); ++column) {
        const int64_t first = start_ + groups_[group] + columns_[column];
        for (int64_t row = 0; row < rows(); ++row)
          codes[row] = codes_.at<int8_t>(first + rows_[row]);
        visit(group, column, codes);
      }
    }
  }

 private:
  Tensor codes_;
  std::vector<int64_t> groups_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
  int64_t start_;
};

/// Of NNP_TERM_MULTIPLE weights of a column, or the fewer that end it.
bool has_headroom(std::span<const int8_t> terms, nnp_headroom headroom) {
  int positive[NNP_TERM_MULTIPLE] = {};
  int negative[NNP_TERM_MULTIPLE] = {};
  int64_t row = 0;
  for (const int8_t term : terms) {
    int& sum = (term > 0 ? positive : negative)[nnp_headroom_group(headroom, row++)];
    sum += std::abs(term);
    if (sum > NNP_HEADROOM_LIMIT) return false;
  }
  return true;
}

/// Lowers each of a panel's `headrooms` to what one more of its columns has.
void limit_headrooms(std::span<const int8_t> column, uint8_t* headrooms) {
  for (size_t row = 0; row < column.size(); row += NNP_TERM_MULTIPLE, ++headrooms) {
    const auto terms =
        column.subspan(row, std::min<size_t>(NNP_TERM_MULTIPLE, column.size() - row));
    while (*headrooms != NNP_NO_HEADROOM &&
           !has_headroom(terms, static_cast<nnp_headroom>(*headrooms))) {
      --*headrooms;
    }
  }
}

/// A constant vector with each group padded as a packed 1 x n matrix is.
View padded_vector(Lowering& lowering, const Tensor& vector, int64_t groups) {
  const int64_t columns = vector.count() / groups;
  const int64_t size = size_of(vector.type());
  const int64_t pitch = nnp_padded_columns(columns);
  std::vector<std::byte> padded(groups * pitch * size);
  for (int64_t group = 0; group < groups; ++group) {
    std::copy_n(vector.bytes().data() + group * columns * size, columns * size,
                padded.data() + group * pitch * size);
  }
  return lowering.add_constant({vector.type(), {groups * pitch}, padded.data()});
}

struct PackedWeights {
  View weights;
  View column_sums;
  nnp_headroom headroom = NNP_NO_HEADROOM;
  View headrooms;
};

PackedWeights pack_direct(Lowering& lowering, const Matrices& matrices, int64_t groups) {
  const int64_t depth = nnp_padded_terms(matrices.rows());
  const int64_t n = matrices.columns();
  std::vector<int8_t> panels(matrices.padded_columns() * depth);
  std::vector<int64_t> sums;
  const int64_t group_panels = (n + NNP_PANEL_WIDTH - 1) / NNP_PANEL_WIDTH;
  const int64_t panel_headrooms = depth / NNP_TERM_MULTIPLE;
  std::vector<uint8_t> headrooms(groups * group_panels * panel_headrooms, NNP_QUAD_HEADROOM);
  matrices.for_each_column([&](int64_t group, int64_t column, const std::vector<int8_t>& codes) {
    const int64_t lane = column % NNP_PANEL_WIDTH;
    const int64_t width = nnp_panel_width(n, column - lane);
    int8_t* panel = panels.data() + (group * nnp_padded_columns(n) + column - lane) * depth;
    sums.push_back(0);
    for (int64_t row = 0; row < std::ssize(codes); ++row) {
      panel[nnp_integer_position(row, lane, width)] = codes[row];
      sums.back() += codes[row];
    }
    const int64_t number = group * group_panels + column / NNP_PANEL_WIDTH;
    limit_headrooms(codes, headrooms.data() + number * panel_headrooms);
  });
  PackedWeights packed{lowering.add_constant({I8, {std::ssize(panels)}, panels.data()}),
                       padded_vector(lowering, Tensor::of_integers(sums, I32), groups)};
  if (headrooms.empty()) return packed;
  const auto [least, most] = std::ranges::minmax(headrooms);
  packed.headroom = static_cast<nnp_headroom>(least);
  // Weights that were quantised with no thought of headroom still have it in most places.
  if (most > least) {
    packed.headrooms = lowering.add_constant({U8, {std::ssize(headrooms)}, headrooms.data()});
  }
  return packed;
}

/// Where the file must not outgrow the model, it holds a byte for each, and a step widens them.
View add_wide_codes(Lowering& lowering, const std::vector<int16_t>& codes) {
  // Below this, that step takes much of what is saved.
  constexpr int64_t kFewestAsBytes = 1024;
  const int64_t count = std::ssize(codes);
  const auto [lowest, highest] = std::ranges::minmax(codes);
  if (lowering.target().may_grow_weights || count < kFewestAsBytes ||
      highest - lowest > UINT8_MAX) {
    return lowering.add_constant({I16, {count}, codes.data()});
  }
  std::vector<uint8_t> bytes(codes.size());
  for (int64_t i = 0; i < count; ++i) bytes[i] = static_cast<uint8_t>(codes[i] - lowest);
  schema::MapT widen{.slots = 2};
  widen.code.emplace_back(MapOp::Cast, U8, F32, 1, 0, 0, 0, 0.0F, 0.0F);
  widen.code.emplace_back(MapOp::Affine, F32, F32, 1, 1, 0, 0, 1.0F, static_cast<float>(lowest));
  widen.code.emplace_back(MapOp::Cast, F32, I16, 1, 1, 0, 0, 0.0F, 0.0F);
  const View stored = lowering.add_constant({U8, {count}, bytes.data()});
  View wide = lowering.allocate({I16, {count}}, row_major(1));
  lowering.emit(std::move(widen), {stored}, {wide});
  return wide;
}

PackedWeights pack_depthwise(Lowering& lowering, const Matrices& matrix, Value zeros) {
  const Tensor zero_points = zeros ? *tensor_of(zeros) : Tensor{};
  std::vector<int16_t> panels(matrix.padded_columns() * matrix.rows());
  matrix.for_each_column([&](int64_t, int64_t column, const std::vector<int8_t>& codes) {
    const int64_t lane = column % NNP_PANEL_WIDTH;
    const int64_t width = nnp_panel_width(matrix.columns(), column - lane);
    const int64_t zero = zeros ? zero_points.integer(column) : 0;
    for (int64_t tap = 0; tap < matrix.rows(); ++tap) {
      panels[(column - lane) * matrix.rows() + tap * width + lane] =
          static_cast<int16_t>(codes[tap] - zero);
    }
  });
  return {add_wide_codes(lowering, panels)};
}

/// [..., m, c] as an image whose pixels are the rows.
View rows_as_image(Lowering& lowering, const View& view) {
  if (!view) return view;
  const int merged = std::max(view.rank() - kImageRank + 1, 0);
  Shape shape = joined({element_count(part_of(view.shape, 0, merged))},
                       part_of(view.shape, merged, view.rank()));
  shape.insert(shape.begin() + 1, kImageRank - shape.size(), 1);
  return lowering.with_contiguous(lowering.with_shape(view, shape), kImageRank - 1);
}

std::unique_ptr<schema::QuantParams> stored_quant_params(const QuantParams& params) {
  return std::make_unique<schema::QuantParams>(params.scale, static_cast<uint8_t>(params.zero));
}

}  // namespace

void lower_int8_layer(Lowering& lowering, const Node& node) {
  const Value y = node.output();
  const bool is_product = node.as<MatMul>() != nullptr;
  // The step takes a product as a convolution with no window.
  const Conv op = is_product ? Conv{*as_layer(node)} : *node.as<Conv>();
  const View codes = lowering.view(node.input(kWeights));
  const bool depthwise = is_depthwise(node);
  const int64_t groups = depthwise ? 1 : op.groups;
  const Matrices matrices(lowering, is_product ? *reshaped(codes, joined({1}, codes.shape))
                                               : filter_matrices(lowering, codes, groups));
  const Value weight_zeros = node.input(Int8Input::kWeightZeros);
  const PackedWeights packed = depthwise ? pack_depthwise(lowering, matrices, weight_zeros)
                                         : pack_direct(lowering, matrices, groups);

  schema::IntegerLayerT layer;
  layer.conv = std::make_unique<schema::ConvT>();
  layer.conv->window = step_window(op.window);
  layer.conv->groups = static_cast<int32_t>(op.groups);
  if (depthwise) layer.conv->algorithm = schema::ConvAlgorithm::Depthwise;
  if (!depthwise)
    layer.conv->packing = Lowering::PackedWeights{{}, {NNP_WEIGHTS_INTEGER8}}.packing();
  layer.conv->activation = activation_of(op.activation);
  layer.headroom = static_cast<schema::Headroom>(packed.headroom);
  layer.residual = stored_quant_params(op.residual);
  layer.y = stored_quant_params(op.y);

  const auto image = [&](const View& view) {
    return is_product ? rows_as_image(lowering, view) : as_image(lowering, view);
  };
  const auto vector = [&](Value value) {
    return value ? padded_vector(lowering, *tensor_of(value), groups) : View{};
  };
  namespace integer = operands::integer;
  const std::vector<View> reads =
      reads_by_name({{operands::kX, image(lowering.view(node.input(kX)))},
                     {operands::layer::kWeights, packed.weights},
                     {operands::layer::kBias, vector(node.input(kBias))},
                     {operands::layer::kResidual, image(residual_of(lowering, node))},
                     {integer::kColumnSums, packed.column_sums},
                     {integer::kOffsets, vector(node.input(Int8Input::kOffsets))},
                     {integer::kWeightZeros, vector(depthwise ? Value{} : weight_zeros)},
                     {integer::kScales, vector(node.input(Int8Input::kScales))},
                     {integer::kXZero, lowering.view(node.input(Int8Input::kXZero))},
                     {integer::kXScale, lowering.view(node.input(Int8Input::kXScale))},
                     {integer::kHeadrooms, packed.headrooms}});
  const View result =
      image(lowering.allocate(y, is_product ? row_major(y.rank()) : channels_last(y.rank())));
  lowering.emit(std::move(layer), reads, {result}).arguments =
      padding(op.window, &WindowAxis::pad_before);
}

template <>
void lower_node(Lowering& lowering, const Node& node, const IntegerPool& op) {
  schema::PoolT& pool = *emit_pool(lowering, node, op.pool).operation.AsPool();
  pool.x = stored_quant_params(op.x);
  pool.y = stored_quant_params(op.y);
}

}  // namespace nnplay::converter
