#include "converter/codegen/unit.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "converter/base/error.h"

namespace nnplay::converter::codegen {
namespace {

/// With the prefixes and suffixes around it, about the 63 characters that C99 tells apart.
constexpr size_t kLongestStem = 32;
/// Far beyond any context, and far from overflow.
constexpr int64_t kHighestBound = int64_t{1} << 40;

/// `role` keeps a name apart from keywords and from the macros of the C library.
std::string identifier_for(const char* role, const std::string& name,
                           std::set<std::string>& taken) {
  std::string stem = std::string(role) + "_";
  for (const char c : name) {
    const bool fits = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (stem.size() < kLongestStem && (fits || stem.back() != '_')) stem += fits ? c : '_';
  }
  if (stem.back() == '_') stem.pop_back();
  if (stem == role) stem += "_tensor";
  std::string identifier = stem;
  for (int number = 2; !taken.insert(upper_case(identifier)).second; ++number) {
    identifier = fmt::format("{}_{}", stem, number);
  }
  return identifier;
}

/// "--shape x=1x3 or --dim batch=1"
std::string flags_that_fix(const Port& port, const Shape& shape) {
  std::vector<int64_t> example;
  std::string dims;
  bool all_named = port.axis_names.size() == shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    example.push_back(shape[axis].typical());
    if (shape[axis].is_constant()) continue;
    all_named = all_named && !port.axis_names[axis].empty();
    if (all_named) dims += fmt::format(" --dim {}={}", port.axis_names[axis], example.back());
  }
  // A picture's axes are not in the order of --shape.
  if (port.pixels != NNP_PIXELS_NONE) {
    return fmt::format("{}--shape {}=... in the ONNX model's axis order",
                       all_named ? dims.substr(1) + " or " : "", port.name);
  }
  return fmt::format("--shape {}={}{}", port.name, fmt::join(example, "x"),
                     all_named ? " or" + dims : "");
}

void check_inputs_are_fixed(const Program& program, const Interface& interface, bool is_stream) {
  const auto is_bounded = [](const Dim& extent) { return extent.max() < kUnbounded; };
  std::string list;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const Port& port = interface.inputs[i];
    Shape shape = program.inputs[i].shape;
    if (port.fit != NNP_FIT_NONE) {
      // The caller gives such a picture's size for each run.
      if (shape[1].max() == kUnbounded || shape[2].max() == kUnbounded) {
        list += fmt::format(
            "\n  input \"{}\" takes pictures of any size: fix or bound it, as in --dim {}=1..480 "
            "--dim {}=640",
            port.name, kPictureAxes[0], kPictureAxes[1]);
      }
      shape[1] = port.fitted_height;
      shape[2] = port.fitted_width;
    }
    if (is_static(shape) || (is_stream && std::ranges::all_of(shape, is_bounded))) continue;
    list += fmt::format("\n  input \"{}\" is {}: give its sizes, as in {}", port.name,
                        to_string(shape), flags_that_fix(port, shape));
    if (is_stream) list += "; a block's length may be a range, such as 0..256";
  }
  if (!list.empty())
    refuse("generated C needs every dimension fixed, with --shape or --dim:{}", list);
}

}  // namespace

Unit::Unit(const Program& lowered, const Interface& interface, const std::string& name,
           bool is_stream)
    : program(lowered),
      prefix(name),
      node_names(interface.node_names),
      library(name),
      bounds(lowered),
      storage(lowered, name),
      sizes(bounds, library, run, fail(Failure::Size)) {
  check_inputs_are_fixed(program, interface, is_stream);
  std::set<std::string> taken;
  const auto named = [&](const char* role, const std::string& tensor, const View& view) {
    return NamedTensor{tensor, identifier_for(role, tensor, taken), view,
                       bound(element_count(view.shape))};
  };
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    subject = fmt::format("input \"{}\"", interface.inputs[i].name);
    inputs.push_back(named("in", interface.inputs[i].name, program.inputs[i]));
  }
  for (const State& state : program.states) {
    if (bounds.max(element_count(state.value.shape)) == kUnbounded) {
      refuse(
          "state \"{0}\" can grow without end, and generated C has no heap; bound its axis with "
          "--dim NAME=0..512, or with a range in --shape {0}=...",
          state.name);
    }
    subject = fmt::format("state \"{}\"", state.name);
    states.push_back(named("state", state.name, state.value));
  }
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    subject = fmt::format("output \"{}\"", interface.outputs[i].name);
    outputs.push_back(named("out", interface.outputs[i].name, program.outputs[i]));
    outputs.back().rank = interface.outputs[i].rank;
  }
}

std::string Unit::macro(std::string_view suffix) const {
  return upper_case(fmt::format("{}_{}", prefix, suffix));
}

std::string Unit::title(const Step& of) const {
  const char* kind = schema::EnumNameOperation(of.operation.type);
  if (!node_names || of.origins.empty()) return kind;
  return comment_text(fmt::format("{}: {}", kind, fmt::join(of.origins, ", ")));
}

std::string Unit::fail(Failure failure) const {
  constexpr const char* kNames[] = {"OK",         "ERROR_CHECK", "ERROR_INDEX",
                                    "ERROR_SIZE", "ERROR_LAYER", "ERROR_DIVISION"};
  return fmt::format("return {};", macro(kNames[static_cast<int>(failure)]));
}

int64_t Unit::bound(const Dim& size) const {
  const int64_t most = bounds.max(size);
  if (most <= kHighestBound) return std::max<int64_t>(most, 0);
  std::set<std::string> causes;
  for (const Symbol* symbol : size.symbols()) {
    if (bounds.max(Dim(*symbol)) == kUnbounded || bounds.min(Dim(*symbol)) == -kUnbounded) {
      causes.insert(symbol->name.empty() ? "a computed size" : symbol->name);
    }
  }
  if (causes.empty()) refuse("{} is too large for generated C; use the player", subject);
  refuse(
      "{}: its size depends on {}, which has no bound, and generated C has no heap; freeze the "
      "input that decides it with --const, or cut the model before it with --outputs",
      subject, fmt::join(causes, " and "));
}

int64_t Unit::capacity(int buffer) const {
  const Buffer& memory = program.buffers[buffer];
  int64_t most = bound(memory.bytes);
  if (memory.memory != Memory::Variable) return most;
  // One that has no bound is checked as the program runs.
  for (const Segment& segment : program.segments) {
    for (const auto& [variable, bytes] : segment.reservations) {
      if (variable == memory.block && bounds.max(bytes) <= kHighestBound) {
        most = std::max(most, bounds.max(bytes));
      }
    }
  }
  return most;
}

std::string Unit::address(const View& view) {
  const Buffer& buffer = program.buffers[view.buffer];
  const auto state = std::ranges::find(states, view.buffer,
                                       [](const NamedTensor& each) { return each.view.buffer; });
  std::string start;
  const auto cast_from = [&](ElementType type, const char* qualifier) {
    if (std::string_view(c_type(type)) == c_type(view.type)) return;
    start = fmt::format("({}{} *){}", qualifier, c_type(view.type), start);
  };
  if (buffer.memory == Memory::Weights) {
    start = storage.weights(view.buffer, view.type);
  } else if (buffer.memory == Memory::Input) {
    start = fmt::format("input{}", buffer.block);
    cast_from(inputs[buffer.block].view.type, "const ");
  } else if (state != states.end()) {
    start = "context->" + state->identifier;
    cast_from(state->view.type, "");
  } else {
    start = storage.buffer(view.buffer, view.type, capacity(view.buffer));
  }
  // A view of nothing may begin anywhere, and C allows no pointer outside an array.
  if (view.offset == 0 || element_count(view.shape) == 0) return start;
  return fmt::format("{} + {}", start, sizes.of(view.offset));
}

}  // namespace nnplay::converter::codegen
