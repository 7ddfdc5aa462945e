#include "converter/codegen/step_writer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "converter/codegen/unit.h"

namespace nnplay::converter::codegen {
namespace {

/// What the frames of a step and of the functions below it take besides their arrays: saved
/// registers, spilled vectors, and every variable if the compiler does not optimise.
constexpr int64_t kFrameBytes = 1024;
/// Both the caller's copy and the callee's.
constexpr int64_t kParameterBytes = 16;

std::string pointer_to(ElementType type, bool writable) {
  return fmt::format("{}{} *", writable ? "" : "const ", c_type(type));
}

void erase_axis(View& view, int axis) {
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
}

}  // namespace

StepWriter::StepWriter(Unit& unit, const Step& step) : unit_(unit), step_(step) {}

const Program& StepWriter::program() const { return unit_.program; }

Library& StepWriter::library() { return unit_.library; }

Pointer StepWriter::read(operands::Read index, const std::string& name) {
  return index < step_.reads.size() ? pointer(step_.reads[index], name) : Pointer{};
}

Pointer StepWriter::write(operands::Write index, const std::string& name) {
  return index < step_.writes.size() ? pointer(step_.writes[index], name, true) : Pointer{};
}

Pointer StepWriter::pointer(const View& view, const std::string& name, bool writable) {
  if (!view) return {};
  parameters_.push_back({pointer_to(view.type, writable), name,
                         [this, view] { return unit_.address(view); }, view.buffer, writable});
  return {name, view};
}

std::string StepWriter::scratch(ElementType type, const Dim& count, const std::string& name) {
  parameters_.push_back({pointer_to(type, true), name, [this, type, count] {
                           return unit_.storage.scratch(unit_.step, type,
                                                        bound(count) * size_of(type));
                         }});
  return name;
}

std::string StepWriter::table(ElementType type, std::span<const std::byte> bytes,
                              const std::string& name) {
  parameters_.push_back(
      {pointer_to(type, false), name, [this, type, copy = std::vector(bytes.begin(), bytes.end())] {
         return unit_.storage.table(type, copy);
       }});
  return name;
}

std::vector<std::byte> StepWriter::weights(const View& view) const {
  return bytes_of(program().buffers[view.buffer]);
}

std::string StepWriter::generator(const schema::RandomT& operation, const std::string& name) {
  const auto add_state = [this, operation, name] {
    std::string member =
        unit_.storage.add_member({ElementType::U64, fmt::format("{}{}", name, unit_.step), 1, {}});
    unit_.init.line("{}[0] = {:#x}u;", member, operation.seed);
    if (operation.mixes_player_seed) {
      unit_.seed.line("{0}[0] = {1:#x}u + {2}_mix_bits({2}_mix_bits(seed));", member,
                      operation.seed, unit_.prefix);
    }
    return member;
  };
  parameters_.push_back({pointer_to(ElementType::U64, true), name, add_state});
  return name;
}

std::string StepWriter::size(const Dim& dim) {
  if (dim.is_constant()) {
    return dim.value() < 0 ? "(" + literal(dim.value()) + ")" : literal(dim.value());
  }
  const size_t index = std::ranges::find(sizes_, dim) - sizes_.begin();
  std::string name = fmt::format("size{}", index);
  if (index == sizes_.size()) {
    sizes_.push_back(dim);
    const bool is_small = unit_.bounds.min(dim) >= INT32_MIN && unit_.bounds.max(dim) <= INT32_MAX;
    parameters_.push_back({is_small ? "ptrdiff_t " : "int64_t ", name, [this, dim, is_small] {
                             return (is_small ? "(ptrdiff_t)" : "") + unit_.sizes.of(dim);
                           }});
  }
  return name;
}

int64_t StepWriter::bound(const Dim& dim) const { return unit_.bound(dim); }

std::string StepWriter::offset(const View& view, const Indices& indices) {
  std::vector<std::string> terms;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Dim& stride = view.strides[axis];
    std::string index = indices[axis];
    if (index == "0" || stride == 0) continue;
    if (index.find_first_of(" +-?") != std::string::npos) index = fmt::format("({})", index);
    terms.push_back(stride == 1 ? index : index + " * " + size(stride));
  }
  return terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " + "));
}

std::string StepWriter::at(const Pointer& pointer, const Indices& indices) {
  return fmt::format("{}[{}]", pointer.name, offset(pointer.view, indices));
}

std::string StepWriter::address(const Pointer& pointer, const Indices& indices) {
  const std::string elements = offset(pointer.view, indices);
  return elements == "0" ? pointer.name : pointer.name + " + " + elements;
}

std::string StepWriter::loop(const std::string& name, const Dim& count) {
  open("for (ptrdiff_t {0} = 0; {0} < {1}; ++{0})", name, size(count));
  return name;
}

Indices StepWriter::loops(const Shape& shape, const std::string& stem) {
  Indices indices;
  for (const Dim& extent : shape) {
    indices.push_back(extent == 1 ? "0" : loop(fmt::format("{}{}", stem, indices.size()), extent));
  }
  return indices;
}

void StepWriter::close_loops(const Indices& indices) {
  close(static_cast<int>(std::ssize(indices) - std::ranges::count(indices, "0")));
}

std::string StepWriter::fail(Failure failure) {
  fails_ = true;
  return unit_.fail(failure);
}

std::string StepWriter::finish() {
  const std::string body = without_comments(text());
  std::erase_if(parameters_, [&](const Parameter& each) { return !names(body, each.name); });
  std::vector<std::string> declarations;
  std::vector<std::string> arguments;
  for (const Parameter& each : parameters_) {
    const bool shared = std::ranges::any_of(parameters_, [&](const Parameter& other) {
      return &other != &each && each.buffer >= 0 && other.buffer == each.buffer &&
             (each.writable || other.writable);
    });
    const bool restricted = each.type.ends_with('*') && !shared;
    declarations.push_back(each.type + (restricted ? unit_.macro("RESTRICT ") : "") + each.name);
    arguments.push_back(each.argument());
  }
  if (declarations.empty()) declarations.emplace_back("void");
  unit_.step_stack =
      std::max(unit_.step_stack, kFrameBytes + stack_ + kParameterBytes * std::ssize(parameters_));

  const std::string list = fmt::format("{}", fmt::join(declarations, ",\n    "));
  const auto [function, added] = unit_.function_names.try_emplace(
      list + text(), fmt::format("{}_step{}", unit_.prefix, unit_.step));
  if (added) {
    unit_.functions.line("\n/* {} */", unit_.title(step_));
    unit_.functions.open("{} {} {}(\n    {})", unit_.macro("STEP"), fails_ ? "int" : "void",
                         function->second, list);
    unit_.functions.lines(unit_.library.use(text()));
    if (fails_) unit_.functions.line("return {};", unit_.macro("OK"));
    unit_.functions.close();
  }
  const std::string call = fmt::format("{}({})", function->second, fmt::join(arguments, ", "));
  return fails_ ? fmt::format("if ((status = {}) != 0) return status;", call) : call + ";";
}

void merge_axes(const std::vector<View*>& views, int axes) {
  if (axes < 0) axes = views[0]->rank();
  for (int axis = axes - 1; axis >= 0; --axis) {
    const bool joins =
        axis + 1 < axes && std::ranges::all_of(views, [&](const View* view) {
          return view->strides[axis] == view->strides[axis + 1] * view->shape[axis + 1];
        });
    if (!joins && views[0]->shape[axis] != 1) continue;
    for (View* view : views) {
      if (joins) view->shape[axis + 1] *= view->shape[axis];
      erase_axis(*view, axis);
    }
    --axes;
  }
}

void arrange_axes(const std::vector<View*>& views, int axes) {
  if (axes < 0) axes = views[0]->rank();
  Order order = order_of(*views[0]);
  std::erase_if(order, [&](int axis) { return axis >= axes; });
  for (View* view : views) {
    Order whole = order;
    whole.resize(view->rank());
    std::iota(whole.begin() + axes, whole.end(), axes);
    *view = transposed(*view, whole);
  }
  merge_axes(views, axes);
}

}  // namespace nnplay::converter::codegen
