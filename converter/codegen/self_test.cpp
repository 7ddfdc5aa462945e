#include "converter/codegen/self_test.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "converter/backend/emit/file.h"
#include "converter/base/budget.h"
#include "converter/base/error.h"
#include "converter/base/limited_run.h"
#include "converter/quantize/trials.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::converter::codegen {
namespace {

/// Enough to show that state is carried, in little flash.
constexpr size_t kFramesWithState = 4;
constexpr size_t kMostGuesses = 8;
/// Of the largest magnitude in an output. Where numbers are rounded to bytes or to 16 bits, a
/// difference in the last place of one can become a whole step.
constexpr double kTolerance = 1e-3;
constexpr double kRoundedTolerance = 2e-2;

/// Each tensor's frames, end to end. An output takes all its room in each.
struct Recording {
  size_t frames = 0;
  std::vector<ConstantArray> inputs;
  std::vector<ConstantArray> outputs;
  /// Of each input and each output, in int64.
  std::vector<ConstantArray> input_shapes;
  std::vector<ConstantArray> shapes;
};

void append(ConstantArray& array, std::span<const std::byte> bytes, int64_t count) {
  const size_t end = array.bytes.size() + count * size_of(array.type);
  array.bytes.insert(array.bytes.end(), bytes.begin(), bytes.end());
  array.bytes.resize(end);
}

bool is_fixed(const std::vector<NamedTensor>& tensors) {
  return std::ranges::all_of(tensors, [](const NamedTensor& x) { return is_static(x.view.shape); });
}

Recording record(const Unit& unit, const Model& model, const Samples& samples) {
  Recording recording;
  for (const NamedTensor& input : unit.inputs) {
    const size_t i = recording.inputs.size();
    recording.inputs.push_back({fmt::format("input{}", i), input.view.type});
    recording.input_shapes.push_back({fmt::format("input_shape{}", i), ElementType::I64});
  }
  for (size_t i = 0; i < unit.outputs.size(); ++i) {
    recording.outputs.push_back({fmt::format("expected{}", i), unit.outputs[i].view.type});
    recording.shapes.push_back({fmt::format("shape{}", i), ElementType::I64});
  }
  // Generated C starts from the seed 0.
  Player player(model, {.has_seed = 1});
  for (size_t& frame = recording.frames; frame < (unit.states.empty() ? 1 : kFramesWithState);
       ++frame) {
    const std::optional<Sample> sample = samples(model, frame);
    if (!sample) break;
    std::vector<TensorView> inputs;
    for (const Array& x : sample->inputs) {
      inputs.emplace_back(x.type, x.data.data(), x.data.size(), x.shape);
    }
    try {
      run_limited(player, inputs, fmt::format("--main: the run on sample \"{}\"", sample->name));
    } catch (const Error& error) {
      // A state that grows may have room for only a few frames.
      if (frame > 0 && !is_fixed(unit.states)) break;
      refuse(
          "--main: the model fails on sample \"{}\": {}; give inputs that it takes with --samples "
          "DIR",
          sample->name, error.what());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      append(recording.inputs[i], inputs[i].bytes(), unit.inputs[i].count);
      const auto shape = inputs[i].shape();
      append(recording.input_shapes[i], std::as_bytes(shape), std::ssize(shape));
    }
    for (size_t i = 0; i < unit.outputs.size(); ++i) {
      const TensorView y = player.output(i);
      append(recording.outputs[i], y.bytes(), unit.outputs[i].count);
      // The context has 1 for each axis that this run's output lacks.
      std::vector<int64_t> shape(unit.outputs[i].view.rank() - y.shape().size(), 1);
      shape.insert(shape.end(), y.shape().begin(), y.shape().end());
      append(recording.shapes[i], std::as_bytes(std::span(shape)), std::ssize(shape));
    }
  }
  if (recording.frames == 0) refuse("--main: there are no samples to test on");
  return recording;
}

bool is_wide_integer(ElementType type) { return is_integer(type) && size_of(type) >= 4; }

/// Values to try for inputs such as a sample rate or an index: 1, the single integers that
/// element-wise steps read, as when they compare, and 0.
std::vector<int64_t> likely_integers(const Program& program) {
  std::vector<int64_t> values = {1};
  for (const Segment& segment : program.segments) {
    for (const Step& step : segment.steps) {
      for (const View& view : step.reads) {
        if (step.operation.AsMap() == nullptr) continue;
        const Tensor& tensor = program.buffers[view.buffer].tensor;
        if (is_wide_integer(tensor.type()) && tensor.count() == 1)
          values.push_back(tensor.integer(0));
      }
    }
  }
  values.resize(std::min(values.size(), kMostGuesses));
  values.push_back(0);
  return values;
}

Sample seeded_with(int64_t integer, const Model& model, size_t index) {
  Sample sample = seeded_sample(model, index);
  for (Array& x : sample.inputs) {
    const auto type = static_cast<ElementType>(x.type);
    if (!is_wide_integer(type)) continue;
    const Tensor same = Tensor::of_integers(std::vector(checked_count(x.shape), integer), type);
    x.data.assign(same.bytes().begin(), same.bytes().end());
  }
  return sample;
}

Recording record_seeded(const Unit& unit, const Model& model) {
  const std::vector<int64_t> integers = likely_integers(unit.program);
  for (size_t i = 0;; ++i) {
    try {
      return record(unit, model, std::bind_front(seeded_with, integers[i]));
    } catch (const ConvertError&) {
      if (i + 1 == integers.size()) throw;
    }
  }
}

bool rounds_coarsely(const Program& program) {
  const auto is_coarse = [](const schema::MapInstruction& instruction) {
    return instruction.op() == schema::MapOp::Quantize ||
           (is_float(instruction.result_type()) && size_of(instruction.result_type()) == 2);
  };
  return std::ranges::any_of(program.segments, [&](const Segment& segment) {
    return std::ranges::any_of(segment.steps, [&](const Step& step) {
      const schema::MapT* map = step.operation.AsMap();
      return step.operation.AsIntegerLayer() || (map && std::ranges::any_of(map->code, is_coarse));
    });
  });
}

/// Defines `error_of_TYPE`: the largest difference, over the largest magnitude that is expected.
void define_measure(Code& code, ElementType type) {
  code.open("\nstatic double error_of_{0}(const {1} *actual, const {1} *expected, long count)",
            name_of(type), c_type(type));
  if (type == ElementType::Bool || is_wide_integer(type)) {
    code.line(
        "return memcmp(actual, expected, (size_t)count * sizeof *actual) == 0 ? 0 : HUGE_VAL;");
  } else {
    code.line(R"(double difference = 0, largest = 0;
for (long i = 0; i < count; ++i) {{
  const double x = {0}(actual[i]), y = {0}(expected[i]);
  if (isfinite(y) && fabs(y) > largest) largest = fabs(y);
  if (x == y || (isnan(x) && isnan(y))) continue;
  if (!isfinite(x - y)) return HUGE_VAL;
  if (fabs(x - y) > difference) difference = fabs(x - y);
}}
return largest > 0 ? difference / largest : difference;)",
              type == ElementType::F16    ? "nnp_from_f16"
              : type == ElementType::BF16 ? "nnp_from_bf16"
                                          : "(double)");
  }
  code.close();
}

void compare_output(Code& code, const NamedTensor& output, const Recording& recording, size_t i) {
  code.line("/* {} */", comment_text(output.name));
  code.line("count = {};", is_static(output.view.shape) ? output.count : 1);
  if (!is_static(output.view.shape)) {
    code.line(R"(for (int axis = 0; axis < {0}; ++axis) {{
  const int64_t extent = shape{1}[frame * {0} + axis];
  if (context.shape_of_{2}[axis] != extent) failures += report(frame, {1}, HUGE_VAL);
  count *= (long)extent;
}})",
              output.view.rank(), i, output.identifier);
  }
  code.line("failures += report(frame, {0}, error_of_{1}(output{0}, {2} + frame * {3}, count));", i,
            name_of(output.view.type), recording.outputs[i].address(), output.count);
}

std::string main_text(const Unit& unit, const Recording& recording) {
  Code code;
  std::vector<std::string> arguments = {"&context"};
  for (size_t i = 0; i < unit.inputs.size(); ++i) {
    arguments.push_back(
        fmt::format("{} + frame * {}", recording.inputs[i].address(), unit.inputs[i].count));
  }
  code.line(R"(
static int report(long frame, int output, double error) {{
  const int wrong = !(error <= {0});
  printf("frame %ld, output %d: error %g%s\n", frame, output, error, wrong ? ", too large" : "");
  return wrong;
}}
)",
            unit.macro("TEST_TOLERANCE"));
  code.open("\nint main(void)");
  code.line("static {}_context context;", unit.prefix);
  for (size_t i = 0; i < unit.outputs.size(); ++i) {
    code.line("static {} output{}[{}];", c_type(unit.outputs[i].view.type), i,
              std::max<int64_t>(unit.outputs[i].count, 1));
    arguments.push_back(fmt::format("output{}", i));
  }
  code.line("int failures = 0;\n{}_init(&context);", unit.prefix);
  code.open("for (long frame = 0; frame < {}; ++frame)", recording.frames);
  for (size_t i = 0; i < unit.inputs.size(); ++i) {
    const NamedTensor& input = unit.inputs[i];
    if (is_static(input.view.shape)) continue;
    code.line(
        "memcpy(context.shape_of_{0}, input_shape{1} + frame * {2}, sizeof context.shape_of_{0});",
        input.identifier, i, input.view.rank());
  }
  code.line(R"(long count;
const int status = {0}_run({1});
if (status != {2}) {{
  printf("frame %ld: {0}_run returned %d\n", frame, status);
  ++failures;
  break;
}})",
            unit.prefix, fmt::join(arguments, ", "), unit.macro("OK"));
  for (size_t i = 0; i < unit.outputs.size(); ++i)
    compare_output(code, unit.outputs[i], recording, i);
  code.close();
  code.line(R"(printf("{}: self-test %s\n", failures == 0 ? "passed" : "FAILED");)", unit.prefix);
  code.line("return failures != 0;");
  code.close();
  return code.text();
}

}  // namespace

void write_self_test(const Unit& unit, const Interface& interface, const Samples& samples,
                     const Sink& sink) {
  if (unit.outputs.empty()) {
    refuse("--main: every output is a state, so there is none to test; keep one with --outputs");
  }
  const Model model(file_bytes(unit.program, interface), unlimited_load(unit.program.layers));
  const Recording recording = samples ? record(unit, model, samples) : record_seeded(unit, model);
  sink(fmt::format(
      R"(/* Checks "{0}" against the answers of nnplay's player, and exits with 0 if they agree. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include {3}

/* The largest difference in an output, as a part of its largest magnitude. */
#ifndef {1}
#define {1} {2}
#endif

)",
      unit.prefix, unit.macro("TEST_TOLERANCE"),
      literal(rounds_coarsely(unit.program) ? kRoundedTolerance : kTolerance),
      unit.quoted_header()));
  for (size_t i = 0; i < unit.inputs.size(); ++i) {
    recording.inputs[i].define(sink, {});
    if (!is_static(unit.inputs[i].view.shape)) recording.input_shapes[i].define(sink, {});
  }
  Code code;
  std::vector<ElementType> measured;
  for (size_t i = 0; i < unit.outputs.size(); ++i) {
    const View& view = unit.outputs[i].view;
    recording.outputs[i].define(sink, {});
    if (!is_static(view.shape)) recording.shapes[i].define(sink, {});
    if (std::ranges::count(measured, view.type) == 0)
      define_measure(code, measured.emplace_back(view.type));
  }
  Library library(unit.prefix + "_test");
  const std::string measures = library.use(code.text());
  sink(library.text() + measures + main_text(unit, recording));
}

}  // namespace nnplay::converter::codegen
