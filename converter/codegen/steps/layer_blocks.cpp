#include "converter/codegen/steps/layer_blocks.h"

#include <algorithm>
#include <array>
#include <optional>

namespace nnplay::converter::codegen {
namespace {

constexpr int kW = 2;
constexpr int kChannelAxis = 4;

/// The rows of the portable product's tile, and enough to share each panel of weights well.
constexpr int64_t kTileRows = 4;
constexpr int64_t kMostBlockRows = 48;
/// Beyond one tile, a block's scratch is at most this fraction of x and y, and stays in L2.
constexpr int64_t kScratchShare = 8;
constexpr int64_t kMostScratchBytes = int64_t{128} * 1024;
constexpr int64_t kPointerBytes = 8;
/// A tile of sums, and the frames of the kernels that fill it.
constexpr int64_t kTileStackBytes = 512;

/// One of d, h and w. Output o, tap t reads input o * stride + t * dilation - padding.
struct Axis {
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  Dim padding;
  Dim inputs;
  Dim outputs;
  Dim x_stride;

  Axis(const StepWriter& writer, const Layer& layer, int axis)
      : taps(layer.conv->window[axis].taps()),
        stride(layer.conv->window[axis].stride()),
        dilation(layer.conv->window[axis].dilation()),
        padding(writer.step().arguments[operands::window::kPadBefore + axis]),
        inputs(layer.x.view.shape[1 + axis]),
        outputs(layer.y.view.shape[1 + axis]),
        x_stride(layer.x.view.strides[1 + axis]) {}

  int64_t reach() const { return (taps - 1) * dilation; }
  bool is_pointwise() const {
    return taps == 1 && stride == 1 && padding == 0 && inputs == outputs;
  }

  /// Where the window of an output starts.
  std::string start(StepWriter& writer, const std::string& output) const {
    const std::string scaled = times(writer, output, stride);
    return padding == 0 ? scaled : spell(writer, "{} - {}", scaled, padding);
  }

  /// Adds the conditions, where they can fail, that x has the inputs from `at` to `at + beyond`.
  void require_inside(StepWriter& writer, const std::string& at, int64_t beyond,
                      std::string& condition) const {
    const auto add = [&](const std::string& more) {
      condition += (condition.empty() ? "" : " && ") + more;
    };
    if (!at_most(padding, 0)) add(at + " >= 0");
    if (!at_most((outputs - 1) * stride + reach() + 1 - padding, inputs)) {
      // Clang warns of comparisons that exclude each other.
      add(at_most(inputs, beyond) ? "0" : spell(writer, "{} < {}", at, inputs - beyond));
    }
  }
};

using Axes = std::array<Axis, kWindowAxes>;

Axes axes_of(const StepWriter& writer, const Layer& layer) {
  return {Axis(writer, layer, 0), Axis(writer, layer, 1), Axis(writer, layer, 2)};
}

/// Finds the row of a pixel.
class Unfolding {
 public:
  Unfolding(StepWriter& writer, const Layer& layer)
      : writer_(writer),
        layer_(layer),
        axes_(axes_of(writer, layer)),
        channels_(floor_div(layer.x.view.shape[kChannelAxis], layer.groups())),
        length_(ceil_div(layer.terms(), layer.term_multiple) * layer.term_multiple) {
    const Axis& w = axes_[kW];
    joins_taps_ = layer.x.view.contiguous(kChannelAxis) &&
                  (w.taps == 1 || (w.dilation == 1 && w.x_stride == channels_));
    in_one_piece_ =
        joins_taps_ && axes_[0].taps == 1 && axes_[1].taps == 1 && length_ == layer.terms();
  }

  bool is_needed() const {
    return !in_one_piece_ || !std::ranges::all_of(axes_, &Axis::is_pointwise);
  }
  const Dim& length() const { return length_; }

  /// Sets table[i] for the pixel of this number.
  void write(const std::string& number, const Block& block) {
    const Shape pixels = part_of(layer_.y.view.shape, 0, kChannelAxis);
    if (element_count(pixels) != 1) put(writer_, "const ptrdiff_t pixel = {};", number);
    const Indices pixel = unflattened(writer_, "pixel", pixels);
    const std::vector<Dim>& strides = layer_.x.view.strides;
    corner_ = sum_of(times(writer_, pixel[0], strides[0]), times(writer_, block.group, channels_));
    std::string inside;
    for (int i = 0; i < kWindowAxes; ++i) {
      starts_[i] = axes_[i].start(writer_, pixel[1 + i]);
      if (starts_[i] != "0") {
        put(writer_, "const ptrdiff_t {} = {};", kAxisNames[i], starts_[i]);
        starts_[i] = kAxisNames[i];
      }
      axes_[i].require_inside(writer_, starts_[i], axes_[i].reach(), inside);
    }
    if (!in_one_piece_ || !inside.empty()) {
      writer_.scratch(layer_.x.view.type, length_ * block.most_rows, "gathered");
      put(writer_, "{}* row = gathered + i * {};", c_type(layer_.x.view.type), length_);
      put(writer_, "table[i] = row;");
    }
    if (inside.empty()) return write_inside();
    writer_.open("if ({})", inside);
    write_inside();
    writer_.otherwise();
    fill(0);
    gather(true);
    writer_.close();
  }

 private:
  void write_inside() {
    if (in_one_piece_) return put(writer_, "table[i] = x + {};", offset(starts_));
    if (length_ != layer_.terms()) fill(layer_.terms());
    gather(false);
  }

  std::string offset(const Indices& position) {
    std::string text = corner_;
    for (int i = 0; i < kWindowAxes; ++i) {
      text = sum_of(text, times(writer_, position[i], axes_[i].x_stride));
    }
    return text;
  }

  void fill(const Dim& from) {
    put(writer_, "memset(row + {}, {}, (size_t){} * sizeof *row);", from, layer_.outside,
        length_ - from);
  }

  void gather(bool at_border) {
    const int64_t joined = joins_taps_ && !at_border ? axes_[kW].taps : 1;
    const Indices taps =
        writer_.loops({axes_[0].taps, axes_[1].taps, axes_[kW].taps / joined}, "tap");
    Indices position(kWindowAxes);
    std::string inside;
    std::string to = "0";
    Dim rest = layer_.terms();
    for (int i = 0; i < kWindowAxes; ++i) {
      position[i] = sum_of(starts_[i], times(writer_, taps[i], axes_[i].dilation));
      rest = floor_div(rest, axes_[i].taps);
      to = sum_of(to, times(writer_, taps[i], rest));
      if (at_border) axes_[i].require_inside(writer_, position[i], 0, inside);
    }
    if (at_border) writer_.open("if ({})", inside);
    if (layer_.x.view.contiguous(kChannelAxis)) {
      put(writer_, "memcpy(row + {}, x + {}, (size_t){} * sizeof *row);", to, offset(position),
          channels_ * joined);
    } else {
      writer_.loop("c", channels_);
      put(writer_, "row[{} + c] = x[{} + c * {}];", to, offset(position),
          layer_.x.view.strides[kChannelAxis]);
      writer_.close();
    }
    if (at_border) writer_.close();
    writer_.close_loops(taps);
  }

  StepWriter& writer_;
  Layer layer_;
  Axes axes_;
  /// Of a group.
  Dim channels_;
  Dim length_;
  /// Whether a line of the window is one run in x, and whether all of it is.
  bool joins_taps_;
  bool in_one_piece_;
  /// Expressions: the offset of the pixel's image and group, and where its window starts.
  std::string corner_;
  Indices starts_ = Indices(kWindowAxes);
};

void insert_axis(View& view, int axis, const Dim& extent) {
  view.shape.insert(view.shape.begin() + axis, extent);
  view.strides.insert(view.strides.begin() + axis, 0);
}

/// Gives the views the same leading axes, as few as can be. Along the last, the weights stay put.
void find_lines(Layer& layer) {
  const int axes = layer.y.view.rank() - 1;
  View& weights = layer.weights.view;
  for (int axis = weights.rank() - 1; axis < axes; ++axis) {
    insert_axis(weights, axis, layer.y.view.shape[axis]);
  }
  std::vector<View*> views = {&layer.y.view, &layer.x.view, &weights};
  if (layer.residual) views.push_back(&layer.residual.view);
  merge_axes(views, axes);
  const int left = weights.rank() - 1;
  if (left > 0 && weights.strides[left - 1] == 0) return;
  for (View* view : views) insert_axis(*view, left, 1);
}

int64_t block_rows(const StepWriter& writer, const Layer& layer, const Dim& row_bytes) {
  const auto bytes = [&](const Pointer& pointer) {
    return writer.bound(element_count(pointer.view.shape)) * size_of(pointer.view.type);
  };
  const int64_t room =
      std::min((bytes(layer.x) + bytes(layer.y)) / kScratchShare, kMostScratchBytes);
  const int64_t tiles = room / std::max<int64_t>(writer.bound(row_bytes), 1) / kTileRows;
  return std::clamp(tiles * kTileRows, kTileRows, kMostBlockRows);
}

}  // namespace

Layer Layer::of(StepWriter& writer, const schema::ConvT* conv) {
  return {.x = writer.read(operands::kX, "x"),
          .weights = writer.read(operands::layer::kWeights, "weights"),
          .residual = writer.read(operands::layer::kResidual, "residual"),
          .y = writer.write(operands::kY, "y"),
          .conv = conv};
}

bool Layer::is_depthwise() const {
  return conv != nullptr && conv->algorithm == schema::ConvAlgorithm::Depthwise;
}

int64_t Layer::groups() const { return conv != nullptr && !is_depthwise() ? conv->groups : 1; }

Dim Layer::columns() const { return floor_div(y.view.shape.back(), groups()); }

Dim Layer::terms() const {
  Dim terms = floor_div(x.view.shape.back(), groups());
  for (int i = 0; conv != nullptr && i < kWindowAxes; ++i) terms *= conv->window[i].taps();
  return terms;
}

Indices Block::indices(const std::string& row, const std::string& column) const {
  return followed(outer, {sum_of(first_row, row), sum_of(first_column, column)});
}

Dim Block::row_stride(const Pointer& pointer) const {
  return pointer ? pointer.view.strides[outer.size()] : 0;
}

void for_each_block(StepWriter& writer, Layer layer, const BlockRule& rule) {
  std::optional<Unfolding> unfolding;
  if (layer.conv != nullptr) unfolding.emplace(writer, layer);
  const bool unfolds = unfolding && unfolding->is_needed();
  const Dim gathered = unfolds ? unfolding->length() * size_of(layer.x.view.type) : 0;
  const int64_t fitting = block_rows(writer, layer, layer.row_bytes + gathered);
  const Dim group_channels = floor_div(layer.x.view.shape.back(), layer.groups());
  if (unfolds) {
    // From here on, x stands for the numbers of the pixels.
    layer.x.view.shape = joined(part_of(layer.y.view.shape, 0, kChannelAxis), {1});
    layer.x.view.strides = dense_strides(layer.x.view.shape, row_major(kChannelAxis + 1));
  }
  find_lines(layer);

  const int row_axis = layer.y.view.rank() - 2;
  const Dim rows = layer.y.view.shape[row_axis];
  Block block{.y = layer.y, .residual = layer.residual, .first_row = "first", .rows = "rows"};
  block.most_rows = std::clamp<int64_t>(writer.bound(rows), 1, fitting);
  block.outer = writer.loops(part_of(layer.y.view.shape, 0, row_axis), "o");
  open_blocks(writer, rows, block.most_rows);
  const Indices group = writer.loops({layer.groups()}, "group");
  block.group = group[0];
  block.first_column = times(writer, block.group, layer.columns());
  const Dim group_weights = floor_div(layer.weights.view.shape.back(), layer.groups());
  block.weights = writer.address(
      layer.weights, followed(block.outer, {"0", times(writer, block.group, group_weights)}));

  writer.use_stack(block.most_rows * kPointerBytes + kTileStackBytes);
  writer.line("const {}* table[{}] = {{0}};", c_type(layer.x.view.type), block.most_rows);
  writer.open("for (ptrdiff_t i = 0; i < rows; ++i)");
  const Indices row = followed(block.outer, {"(first + i)"});
  if (unfolds) {
    unfolding->write(writer.offset(layer.x.view, row), block);
  } else {
    const std::string channel = times(writer, block.group, group_channels);
    writer.line("table[i] = {};", writer.address(layer.x, followed(row, {channel})));
  }
  writer.close();
  rule(block);
  writer.close_loops(group);
  writer.close();
  writer.close_loops(block.outer);
}

void for_each_line(StepWriter& writer, const Layer& layer,
                   const std::function<void(const Block&, Fields)>& rule) {
  const auto [d, h, w] = axes_of(writer, layer);
  Block block{.y = layer.y, .residual = layer.residual, .rows = writer.size(w.outputs)};
  block.most_rows = writer.bound(w.outputs);
  block.outer = writer.loops(part_of(layer.y.view.shape, 0, kWindowAxes), "o");

  writer.use_stack(d.taps * h.taps * kPointerBytes + kTileStackBytes);
  writer.line("const {}* lines[{}];", c_type(layer.x.view.type), d.taps * h.taps);
  const Indices taps = writer.loops({d.taps, h.taps}, "tap");
  Indices line = {block.outer[0]};
  std::string inside;
  for (const int i : {0, 1}) {
    const Axis& axis = i == 0 ? d : h;
    const std::string start = axis.start(writer, block.outer[1 + i]);
    line.push_back(
        sum_of(start == "0" ? start : "(" + start + ")", times(writer, taps[i], axis.dilation)));
    axis.require_inside(writer, line.back(), 0, inside);
  }
  std::string address = writer.address(layer.x, line);
  if (!inside.empty()) address = fmt::format("{} ? {} : NULL", inside, address);
  writer.line("lines[{}] = {};", sum_of(times(writer, taps[0], h.taps), taps[1]), address);
  writer.close_loops(taps);

  rule(block, {{"rows", 1},
               {"pixels", w.outputs},
               {"channels", layer.columns()},
               {"lines", "lines"},
               {"window_lines", d.taps * h.taps},
               {"x_width", w.inputs},
               {"x_stride", w.x_stride},
               {"first", -w.padding},
               {"taps", w.taps},
               {"stride", w.stride},
               {"dilation", w.dilation},
               {"weights", layer.weights.name}});
  writer.close_loops(block.outer);
}

}  // namespace nnplay::converter::codegen
