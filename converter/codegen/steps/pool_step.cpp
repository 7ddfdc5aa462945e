// The C of a Pool: loops over the pixels of y clip each window, and hand it to a kernel.
#include <array>

#include "converter/codegen/steps/kernel_calls.h"
#include "converter/codegen/steps/layer_blocks.h"
#include "kernels/pool_parts.h"

namespace nnplay::converter::codegen {
namespace {

using schema::PoolOp;

/// The sums of nnp_pool_average_bytes.
constexpr int64_t kByteSumsStackBytes = 512;
/// The sums and the run of nnp_average_in_parts.
constexpr int64_t kPartsStackBytes = 1024;

/// Expressions for what is left of a window on one axis.
struct Clipped {
  /// The first input that it covers.
  std::string first;
  std::string taps;
  /// This axis's factor in an average's divisor.
  std::string counted;
};

Clipped clip(StepWriter& writer, const schema::PoolT& pool, int axis, const std::string& output) {
  const schema::WindowAxis& window = pool.window[axis];
  const Step& step = writer.step();
  const Dim& before = step.arguments[operands::window::kPadBefore + axis];
  const Dim& inputs = step.reads[operands::kX].shape[1 + axis];
  const Dim padded = inputs + step.arguments[operands::window::kPadAfter + axis];
  const int64_t span = int64_t{window.taps() - 1} * window.dilation() + 1;
  const Dim end = (step.writes[operands::kY].shape[1 + axis] - 1) * window.stride() + span - before;
  std::string start = times(writer, output, window.stride());
  if (before != 0) start = spell(writer, "({} - {})", start, before);
  const std::string all = fmt::to_string(window.taps());
  if (at_most(before, 0) && at_most(end, inputs) && at_most(end, padded)) return {start, all, all};

  const auto taps_below = [&](const Dim& limit) {
    return spell(writer, "(ptrdiff_t)nnp_taps_below({}, {}, {}, {})", start, limit, all,
                 window.dilation());
  };
  const std::string name = kAxisNames[axis];
  put(writer, "const ptrdiff_t {}_skipped = {};", name, taps_below(0));
  put(writer, "const ptrdiff_t {0}_taps = {1} - {0}_skipped;", name, taps_below(inputs));
  return {
      spell(writer, "({0}_taps > 0 ? {1} + {0}_skipped * {2} : 0)", name, start, window.dilation()),
      name + "_taps", pool.op == PoolOp::AverageWithPadding ? taps_below(padded) : name + "_taps"};
}

void average_bytes(StepWriter& writer, const schema::PoolT& pool, bool gives_bytes) {
  const auto declare_params = [&](const char* name, const schema::QuantParams& params) {
    put(writer, "const nnp_quant_params {} = {{{}, {}}};", name, literal(params.scale()),
        int{params.zero()});
  };
  writer.use_stack(kByteSumsStackBytes);
  declare_params("from", *pool.x);
  if (gives_bytes) declare_params("to", *pool.y);
  put(writer, "nnp_pool_average_bytes(&run, divisor, from, {});", gives_bytes ? "&to" : "NULL");
}

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::PoolT& operation) {
  const Pointer x = writer.read(operands::kX, "x");
  const Pointer y = writer.write(operands::kY, "y");
  const Indices pixel = writer.loops(part_of(y.view.shape, 0, 1 + kWindowAxes), "o");
  Fields fields = {{"pixels", 1}, {"channels", y.view.shape.back()}};
  Indices corner = {pixel[0]};
  const bool bytes = x.view.type == ElementType::U8;
  double taps = 1;
  for (const schema::WindowAxis& axis : operation.window) taps *= axis.taps();
  const bool in_parts = !bytes && taps > static_cast<double>(NNP_POOL_LONGEST_SUM);
  const char* real = in_parts ? "double" : "float";
  std::string counted = "1.0f";
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    const Clipped clipped = clip(writer, operation, axis, pixel[1 + axis]);
    corner.push_back(clipped.first);
    fields.emplace_back(fmt::format("taps[{}]", axis), clipped.taps);
    fields.emplace_back(fmt::format("tap_stride[{}]", axis),
                        x.view.strides[1 + axis] * operation.window[axis].dilation());
    if (operation.op != PoolOp::Sum && clipped.counted != "1") {
      counted += fmt::format(" * ({}){}", real, clipped.counted);
    }
  }
  fields.emplace_back("x", writer.address(x, corner));
  fields.emplace_back("y", writer.address(y, pixel));
  declare(writer, "nnp_pool_run", "run", fields);

  if (operation.op == PoolOp::Max) {
    put(writer, bytes ? "nnp_pool_max_bytes(&run);" : "nnp_pool_max(&run);");
  } else {
    put(writer, "const {} counted = {};", real, counted);
    put(writer, "const {} divisor = counted > 1 ? counted : 1;", real);
    if (bytes) {
      average_bytes(writer, operation, y.view.type == ElementType::U8);
    } else if (in_parts) {
      writer.use_stack(kPartsStackBytes);
      put(writer, "nnp_average_in_parts(nnp_pool_average, &run, divisor);");
    } else {
      put(writer, "nnp_pool_average(&run, divisor);");
    }
  }
  writer.close_loops(pixel);
}

}  // namespace nnplay::converter::codegen
