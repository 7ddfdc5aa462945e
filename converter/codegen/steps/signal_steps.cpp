// The C of Fourier transforms and of resampling.
#include <algorithm>

#include "converter/codegen/steps/kernel_calls.h"

namespace nnplay::converter::codegen {
namespace {

/// Signals are interleaved to fill a vector, if their scratch is then still a small part of y.
constexpr int64_t kMostSignalsAtOnce = 8;
constexpr int64_t kSignalScratchShare = 4;

enum ImageAxis : uint8_t { kBatch, kPlane, kRow, kColumn, kChannel };

/// The members of an nnp_blend that give the taps from `output` on.
Fields taps_of(StepWriter& writer, const Pointer& indices, const Pointer& weights,
               const std::string& batch, const std::string& output) {
  return {{"indices", writer.address(indices, {"0", batch, output})},
          {"weights", writer.address(weights, {"0", batch, output})},
          {"taps", indices.view.shape[0]},
          {"index_stride[0]", indices.view.strides[0]},
          {"weight_stride[0]", weights.view.strides[0]}};
}

void declare_blend(StepWriter& writer, const char* name, Fields taps, const Fields& pixels) {
  taps.insert(taps.end(), pixels.begin(), pixels.end());
  declare(writer, "nnp_blend", name, taps);
}

void blend(StepWriter& writer, const char* name, Fields taps, const Fields& pixels, bool maximum) {
  declare_blend(writer, name, std::move(taps), pixels);
  put(writer, "if (!nnp_blend_pixels(&{}, {})) {}", name, int{maximum},
      writer.fail(Failure::Index));
}

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::FftT& /*operation*/) {
  const Pointer x = writer.read(operands::kX, "x");
  const Pointer roots = writer.read(operands::fft::kRoots, "roots");
  const Pointer y = writer.write(operands::kY, "y");
  if (element_count(y.view.shape) == 0) return;
  const int axis = y.view.rank() - 2;
  const Shape batch = part_of(y.view.shape, 0, axis);
  const Dim signals = element_count(batch);
  const Dim& length = roots.view.shape[0];
  const int64_t most =
      std::clamp<int64_t>(writer.bound(signals) / kSignalScratchShare, 1, kMostSignalsAtOnce);
  const Dim plane = length * most;
  const char* type = c_type(y.view.type);
  writer.scratch(y.view.type, plane * 4, "planes");

  // Opens loops over the numbers of the block's signals, and gives the one in `pointer`.
  const auto open_numbers = [&](const Pointer& pointer) {
    writer.open("for (ptrdiff_t i = 0; i < rows; ++i)");
    writer.loop("part", pointer.view.shape.back());
    writer.loop("j", min(pointer.view.shape[axis], length));
    return writer.at(pointer, followed(unflattened(writer, "(first + i)", batch), {"j", "part"}));
  };
  const std::string interleaved = spell(writer, "from[part * {} + j * rows + i]", plane);

  open_blocks(writer, signals, most);
  put(writer, "{}* from = planes;", type);
  put(writer, "{}* to = planes + {};", type, plane * 2);
  put(writer, "memset(from, 0, (size_t){} * sizeof *from);", plane * 2);
  writer.line("{} = {};", interleaved, open_numbers(x));
  writer.close(3);

  declare(writer, "nnp_fft_pass", "pass", {{"imaginary", plane}});
  writer.open("for (pass.done = 1; pass.done < {}; pass.done *= pass.radix)", writer.size(length));
  put(writer, "{}* const done = to;", type);
  put(writer, "pass.radix = nnp_next_radix({} / pass.done);", length);
  put(writer, "pass.groups = {} / pass.done / pass.radix;", length);
  put(writer, "pass.run = pass.done * rows;");
  put(writer, y.view.type == ElementType::F32 ? "nnp_fft_pass_f32(&pass, roots, from, to);"
                                              : "nnp_fft_pass_f64(&pass, roots, from, to);");
  put(writer, "to = from;");
  put(writer, "from = done;");
  writer.close();

  writer.line("{} = {};", open_numbers(y), interleaved);
  writer.close(4);
}

template <>
void write_step(StepWriter& writer, const schema::ResampleT& operation) {
  const Pointer x = writer.read(operands::kX, "x");
  const Pointer column_indices = writer.read(operands::resample::kColumnIndices, "column_indices");
  const Pointer column_weights = writer.read(operands::resample::kColumnWeights, "column_weights");
  const Pointer row_indices = writer.read(operands::resample::kRowIndices, "row_indices");
  const Pointer row_weights = writer.read(operands::resample::kRowWeights, "row_weights");
  const Pointer y = writer.write(operands::kY, "y");
  const Dim& width = x.view.shape[kColumn];
  const Dim& channels = x.view.shape[kChannel];

  const Indices row = writer.loops(part_of(y.view.shape, 0, kColumn));
  std::string line = writer.address(x, {row[kBatch], row[kPlane]});
  Dim line_stride = x.view.strides[kColumn];
  if (x.view.type == ElementType::U8) {
    declare_blend(writer, "down", taps_of(writer, row_indices, row_weights, row[kBatch], row[kRow]),
                  {{"y", writer.scratch(ElementType::F32, width * channels, "line")},
                   {"channels", width * channels},
                   {"x_index_stride", x.view.strides[kRow]},
                   {"count", x.view.shape[kRow]}});
    put(writer, "if (!nnp_blend_bytes(&down, {})) {}", line, writer.fail(Failure::Index));
  } else if (row_indices) {
    const bool dense = line_stride == channels;
    blend(writer, "down", taps_of(writer, row_indices, row_weights, row[kBatch], row[kRow]),
          {{"x", line},
           {"y", writer.scratch(ElementType::F32, width * channels, "line")},
           {"pixels", dense ? 1 : width},
           {"channels", dense ? width * channels : channels},
           {"x_stride", line_stride},
           {"x_index_stride", x.view.strides[kRow]},
           {"y_stride", channels},
           {"count", x.view.shape[kRow]}},
          operation.maximum);
  }
  if (row_indices) {
    line = "line";
    line_stride = channels;
  }
  blend(writer, "along", taps_of(writer, column_indices, column_weights, row[kBatch], "0"),
        {{"index_stride[1]", column_indices.view.strides[2]},
         {"weight_stride[1]", column_weights.view.strides[2]},
         {"x", line},
         {"y", writer.address(y, row)},
         {"pixels", y.view.shape[kColumn]},
         {"channels", channels},
         {"x_index_stride", line_stride},
         {"y_stride", y.view.strides[kColumn]},
         {"count", width}},
        operation.maximum);
  writer.close_loops(row);
}

}  // namespace nnplay::converter::codegen
