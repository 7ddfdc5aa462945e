// Plays a .nnp file's program on symbols, and writes what comes out as equations.
#include "nnplay/formula.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <vector>

#include "converter/base/error.h"
#include "converter/inspect/formula/equations.h"
#include "converter/inspect/formula/steps.h"
#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"
#include "schema/file_header.h"

namespace nnplay::converter::formula {
namespace {

using schema::Memory;

/// A network that needs more has far too many terms.
constexpr uint64_t kMemoryLimit = uint64_t{16} << 20;
/// What an element of an input counts as, so that a picture is declined at once.
constexpr double kSymbolOperations = 10;

bool is_dynamic(const schema::Dimension* axis) { return axis->min() != axis->max(); }

/// A dynamic axis is as near to 1 as it may be.
Extents shape_of(const schema::Port& port) {
  Extents shape;
  for (const schema::Dimension* axis : *port.shape()) {
    shape.push_back(std::clamp<int64_t>(1, axis->min(), axis->max()));
  }
  return shape;
}

Place dense_place(const schema::Port& port, Memory memory, uint32_t block, size_t outer_axis = 0) {
  Place place{.memory = memory, .block = block, .type = port.type(), .shape = shape_of(port)};
  count_of(place.shape);
  place.strides.resize(place.shape.size());
  int64_t stride = 1;
  for (size_t axis = place.shape.size(); axis-- > 0;) {
    if (axis == outer_axis) continue;
    place.strides[axis] = stride;
    stride *= place.shape[axis];
  }
  if (outer_axis < place.shape.size()) place.strides[outer_axis] = stride;
  return place;
}

Place place_of(const schema::State& state) {
  return dense_place(*state.port(), Memory::Variable, state.variable(), state.outer_axis());
}

Label label_of(const schema::Port& port, const Extents& shape, int64_t position) {
  Label label{.name = port.name()->str()};
  const Extents indices = indices_of(position, shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) label.indices.push_back(indices[axis]);
  }
  return label;
}

template <class Items, class Spell>
std::string list_of(const Items& items, Spell spell) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + spell(item);
  return "[" + text + "]";
}

class Derivation {
 public:
  Derivation(const Model& model, const schema::Program& program, std::span<const std::byte> weights)
      : model_(model), program_(program), machine_(program, weights, algebra_) {}

  std::string write(Notation notation) {
    declare_inputs();
    declare_states();
    bind();
    play_segments();
    for (const schema::Port* port : *program_.outputs()) {
      const Place place = machine_.place_of(*port->value());
      introduce("Output", *port, place.shape);
      collect(*port, place, /*primed=*/false);
    }
    for (const schema::State* state : items(program_.states())) {
      collect(*state->port(), place_of(*state), /*primed=*/true);
    }
    if (has_unit_axes_) remarks_.emplace_back("Indices leave out the axes of size 1.");
    const Spelling spelling(notation, machine_.met_doubles());
    return spelling.page(remarks_, write_equations(algebra_, results_, names_, spelling));
  }

 private:
  void introduce(const char* role, const schema::Port& port, const Extents& shape) {
    names_.insert(port.name()->str());
    has_unit_axes_ |= std::ranges::count(shape, 1) > 0;
    remarks_.push_back(fmt::format("{} {} {}", role, quoted_if_needed(port.name()->str()),
                                   list_of(shape, [](int64_t n) { return std::to_string(n); })));
  }

  void declare(const char* role, const schema::Port& port, const Place& place) {
    introduce(role, port, place.shape);
    Expressions symbols(count_of(place.shape));
    algebra_.spend(kSymbolOperations * static_cast<double>(symbols.size() + 1));
    for (int64_t i = 0; i < std::ssize(symbols); ++i) {
      symbols[i] = algebra_.symbol(label_of(port, place.shape, i));
    }
    machine_.store(place, symbols);
  }

  void declare_inputs() {
    uint32_t block = 0;
    for (const schema::Port* port : *program_.inputs()) {
      const Place place = dense_place(*port, Memory::Input, block++);
      declare("Input", *port, place);
      const auto& axes = items(port->shape());
      for (size_t i = 0; i < axes.size(); ++i) {
        if (!is_dynamic(axes[i])) continue;
        machine_.set_register(axes[i]->symbol(), place.shape[i]);
        remarks_.back() += fmt::format("; axis {} is dynamic, and taken as {}", i, place.shape[i]);
      }
    }
  }

  void declare_states() {
    for (const schema::State* state : items(program_.states())) {
      const schema::Port& port = *state->port();
      if (std::any_of(port.shape()->begin(), port.shape()->end(), is_dynamic)) {
        refuse("the state {} changes its shape, so no one formula holds; fix it with --shape",
               quoted_if_needed(port.name()->str()));
      }
      declare("State", port, place_of(*state));
      remarks_.back() +=
          fmt::format(", which starts at {}; ' marks its next value", first_value(*state));
    }
  }

  std::string first_value(const schema::State& state) {
    const Place first = state.first() != nullptr ? machine_.place_of(*state.first()) : Place{};
    if (!first) return "0";
    const Values values = machine_.load(first);
    const Spelling spelling(Notation::Text, machine_.met_doubles());
    return list_of(values.elements, [&](Expression x) {
      return spelling.number(algebra_.value_of(x).value()).text;
    });
  }

  /// The player checks each step's operands.
  void bind() const {
    std::vector<TensorView> inputs;
    for (const schema::Port* port : *program_.inputs()) {
      inputs.emplace_back(static_cast<nnp_type>(port->type()), nullptr, 0, shape_of(*port));
    }
    try {
      Player(model_, {.isa = "portable", .memory_limit = kMemoryLimit}).prepare(inputs);
    } catch (const Error& error) {
      if (error.code() == NNP_OUT_OF_MEMORY) decline_as_too_large();
      if (error.code() != NNP_INVALID_INPUT) throw;
      refuse("a formula takes dynamic axes as 1, but then {}; fix them with --shape or --dim",
             error.what());
    }
  }

  void play_segments() {
    uint32_t first_step = 0;
    std::vector<uint32_t> first_steps;
    for (const schema::Segment* segment : *program_.segments()) {
      first_steps.push_back(first_step);
      first_step += items(segment->steps()).size();
    }
    for (uint32_t next = 0; next < first_steps.size();) {
      const schema::Segment& segment = *program_.segments()->Get(next);
      machine_.enter(segment);
      uint32_t number = first_steps[next];
      for (const schema::Step* step : items(segment.steps())) play_step(*step, number++);
      next = machine_.leave(segment);
    }
  }

  void play_step(const schema::Step& step, uint32_t number) {
    try {
      play({machine_, algebra_, step});
    } catch (const ConvertError& error) {
      const nnp_step& known = model_.step(number);
      const std::string place = known.node_count > 0 ? fmt::format("node \"{}\"", known.nodes[0])
                                                     : fmt::format("step {}", number);
      refuse("{} ({}): {}", place, known.kind, error.what());
    }
  }

  void collect(const schema::Port& port, const Place& place, bool primed) {
    const Expressions values = machine_.load(place).elements;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      results_.push_back({label_of(port, place.shape, i), values[i]});
      results_.back().label.primed = primed;
    }
  }

  const Model& model_;
  const schema::Program& program_;
  Algebra algebra_;
  Machine machine_;
  std::set<std::string> names_;
  std::vector<std::string> remarks_;
  std::vector<Result> results_;
  bool has_unit_axes_ = false;
};

}  // namespace
}  // namespace nnplay::converter::formula

namespace nnplay {

std::string formula(std::span<const std::byte> file, Notation notation) {
  // Loading verifies the header and the program, which are then safe to read.
  const Model model(file, NNP_LOAD_VERIFY_WEIGHTS | NNP_LOAD_WITHOUT_LAYERS);
  FileHeader header;
  std::memcpy(&header, file.data(), sizeof header);
  // A copy, since a FlatBuffer must be aligned.
  std::vector<uint64_t> program(header.program.size / sizeof(uint64_t));
  std::memcpy(program.data(), file.data() + header.program.offset, header.program.size);
  const auto weights = file.subspan(header.weights.offset, header.weights.size);
  return converter::formula::Derivation(model, *schema::GetProgram(program.data()), weights)
      .write(notation);
}

}  // namespace nnplay
