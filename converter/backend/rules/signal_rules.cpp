// How Fourier transforms and resampling are lowered.
#include "converter/backend/lower/lowering.h"
#include "converter/ir/graph/signal_primitives.h"

namespace nnplay::converter {
namespace {

constexpr int kPlaneRank = 4;
/// Fewer channels than this fill too little of a vector to repay a transposition.
constexpr int64_t kFewChannels = 8;

/// [b, c, h, w] as the step's [b, g, h, w, c], with the channels in c or else in g.
View as_planes(View view, bool interleaved) {
  if (interleaved) view = transposed(view, channels_last(kPlaneRank));
  const int unit = interleaved ? 1 : kPlaneRank;
  view.shape.insert(view.shape.begin() + unit, 1);
  view.strides.insert(view.strides.begin() + unit, 0);
  return view;
}

}  // namespace

template <>
void lower_node(Lowering& lowering, const Node& node, const Fft& /*op*/) {
  const Value y = node.output();
  View roots = lowering.view(node.input(1));
  if (!is_dense(roots, row_major(2))) roots = lowering.copied(roots, row_major(2));
  lowering.emit(
      schema::FftT{},
      reads_by_name({{operands::kX, lowering.view(node.input(0))}, {operands::fft::kRoots, roots}}),
      {lowering.allocate(y, wanted_order(y).value_or(row_major(y.rank())))});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Resample& op) {
  const Value y = node.output();
  View x = lowering.view(node.input(Resample::kImage));
  // Planes are blended a whole row at a time, of which a region would use little.
  const bool takes_regions = x.shape[0] != 1 && x.strides[0] == 0;
  const bool planes_wanted = node.input(Resample::kRowIndices) && !takes_regions &&
                             wanted_order(y) == row_major(kPlaneRank);
  if (y.extent(1).typical() >= kFewChannels && !planes_wanted) x = lowering.with_contiguous(x, 1);
  const bool interleaved = x.contiguous(1);

  const auto table = [&](Resample::Input input) {
    const View view = lowering.view(node.input(input));
    return view ? broadcast_to(view, {view.shape[0], y.extent(0), view.shape[2]}) : view;
  };
  using namespace operands::resample;
  const bool grows_planes = planes_wanted && !op.maximum && x.type == ElementType::F32 &&
                            y.extent(2).typical() >= 2 * x.shape[2].typical();
  if (grows_planes) {
    // Columns are gathered one by one, so they go first, while the rows are few. The rows are then
    // blended as the pixels of an image whose channels are the columns.
    const auto blend = [&](View from, View to, Resample::Input indices, Resample::Input weights) {
      lowering.emit(schema::ResampleT{},
                    reads_by_name({{operands::kX, std::move(from)},
                                   {kColumnIndices, table(indices)},
                                   {kColumnWeights, table(weights)}}),
                    {std::move(to)});
    };
    const Shape wide_shape = {x.shape[0], x.shape[1], x.shape[2], y.extent(3)};
    const View wide = lowering.allocate({x.type, wide_shape}, row_major(kPlaneRank));
    const auto as_lines = [&](const View& planes) {
      return lowering.with_shape(planes,
                                 {x.shape[0], x.shape[1] * x.shape[2], 1, planes.shape[3], 1});
    };
    const auto as_pixels = [&](const View& planes) {
      return *reshaped(planes, {x.shape[0], x.shape[1], 1, planes.shape[2], planes.shape[3]});
    };
    blend(as_lines(x), as_lines(wide), Resample::kColumnIndices, Resample::kColumnWeights);
    blend(as_pixels(wide), as_pixels(lowering.allocate(y, row_major(kPlaneRank))),
          Resample::kRowIndices, Resample::kRowWeights);
    return;
  }
  const std::vector<View> reads = reads_by_name({{operands::kX, as_planes(x, interleaved)},
                                                 {kColumnIndices, table(Resample::kColumnIndices)},
                                                 {kColumnWeights, table(Resample::kColumnWeights)},
                                                 {kRowIndices, table(Resample::kRowIndices)},
                                                 {kRowWeights, table(Resample::kRowWeights)}});
  const Order order = interleaved ? channels_last(kPlaneRank) : row_major(kPlaneRank);
  lowering.emit(schema::ResampleT{.maximum = op.maximum}, reads,
                {as_planes(lowering.allocate(y, order), interleaved)});
}

}  // namespace nnplay::converter
