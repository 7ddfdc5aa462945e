#include "cli/diagram/diagram.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cli/console/text.h"
#include "cli/model/steps.h"

namespace nnplay::cli {
namespace {

using Memory = ProgramOutline::Memory;
using Role = GraphOutline::Role;

std::string spell_axes(const std::vector<std::string>& axes) {
  return axes.empty() ? "scalar" : join(axes, "×");
}

std::string spell_tensor(nnp_type type, const std::vector<int64_t>& shape) {
  std::vector<std::string> axes;
  axes.reserve(shape.size());
  for (const int64_t extent : shape) axes.push_back(extent < 0 ? "?" : std::to_string(extent));
  return fmt::format("{} {}", nnp_type_name(type), spell_axes(axes));
}

std::string spell_tensor(const GraphOutline::Tensor& tensor) {
  return tensor.name + (tensor.shape ? "  " + spell_axes(*tensor.shape) : "");
}

Box node_box(const GraphOutline::Node& node) {
  const char* role = node.role == Role::Input    ? "input"
                     : node.role == Role::Output ? "output"
                                                 : "node";
  Box box{.role = role,
          .title = node.role == Role::Operator ? node.op : role,
          .name = node.name,
          .scope = join(node.scope, " › ")};
  const auto& shown = node.outputs.empty() ? node.inputs : node.outputs;
  if (!shown.empty() && shown[0].shape) box.shape = spell_axes(*shown[0].shape);
  for (const GraphOutline::Tensor& input : node.inputs) {
    if (input.producer) box.sources.insert(*input.producer);
    box.facts.push_back({input.producer ? "input" : "constant", spell_tensor(input)});
  }
  for (const auto& output : node.outputs) box.facts.push_back({"output", spell_tensor(output)});
  for (const auto& [name, value] : node.attributes) box.facts.push_back({name, value});
  return box;
}

/// The graph after conversion: the inputs, the states as a run finds them, the steps, the outputs,
/// and the states as it leaves them.
class StepBoxes {
 public:
  StepBoxes(const Subject& subject, Player& player)
      : subject_(subject), model_(subject.model), player_(player) {
    for (size_t i = 0; i < subject.graph.nodes.size(); ++i) {
      const GraphOutline::Node& node = subject.graph.nodes[i];
      (node.role == Role::Operator ? operators_ : ports_)[node.name].insert(i);
      for (const std::string& name : node.inlined) operators_[name].insert(i);
    }
  }

  std::vector<Box> make() const {
    std::vector<Box> boxes;
    boxes.reserve(box_of_step(model_.step_count()));
    std::vector<Box> new_states;
    for (size_t i = 0; i < model_.input_count(); ++i) {
      boxes.push_back(port_box("input", model_.input(i), subject_.shapes.input_shapes[i]));
    }
    for (size_t i = 0; i < model_.state_count(); ++i) {
      boxes.push_back(port_box("state", model_.state(i), subject_.shapes.state_shapes[i]));
      new_states.push_back({.role = "state", .title = "next state", .name = boxes.back().name});
    }
    for (size_t i = 0; i < model_.step_count(); ++i) {
      for (const ProgramOutline::Operand& write : subject_.program.steps[i].writes) {
        if (write.memory == Memory::State) new_states[write.index].sources.insert(boxes.size());
      }
      boxes.push_back(step_box(i));
    }
    for (size_t i = 0; i < subject_.program.outputs.size(); ++i) {
      const ProgramOutline::Operand& value = subject_.program.outputs[i];
      connect(boxes.emplace_back(port_box("output", model_.output(i), value.shape)), value);
    }
    boxes.insert(boxes.end(), new_states.begin(), new_states.end());
    return boxes;
  }

 private:
  size_t box_of_step(size_t step) const {
    return model_.input_count() + model_.state_count() + step;
  }

  Box port_box(const char* role, const nnp_port& port, const std::vector<int64_t>& shape) const {
    Box box{
        .role = role, .title = role, .name = port.name, .shape = spell_tensor(port.type, shape)};
    box.facts = {{"declared", format_port_shape(port)}};
    if (const auto found = ports_.find(port.name); found != ports_.end())
      box.origins = found->second;
    return box;
  }

  void connect(Box& box, const ProgramOutline::Operand& read) const {
    for (const size_t writer : read.writers) box.sources.insert(box_of_step(writer));
    if (read.memory == Memory::Input) box.sources.insert(read.index);
    if (read.memory == Memory::State) box.sources.insert(model_.input_count() + read.index);
    if (read.memory == Memory::Arena) box.buffers.insert(read.index);
  }

  std::string spell_operand(const ProgramOutline::Operand& operand) const {
    const std::string tensor = spell_tensor(operand.type, operand.shape);
    switch (operand.memory) {
      case Memory::Weights: return tensor + ", weights";
      case Memory::Input: return tensor + ", input " + model_.input(operand.index).name;
      case Memory::State: return tensor + ", state " + model_.state(operand.index).name;
      case Memory::Arena: return fmt::format("{}, buffer {}", tensor, operand.index);
      default: return fmt::format("{}, variable {}", tensor, operand.index);
    }
  }

  Box step_box(size_t index) const {
    const nnp_step& step = model_.step(index);
    const ProgramOutline::Step& outlined = subject_.program.steps[index];
    Box box{.role = "step",
            .title = step.kind,
            .name = format_nodes(step),
            .scope = join(outlined.scope, " › "),
            .step = index,
            .nodes = {step.nodes, step.nodes + step.node_count},
            .backend = step.backend};
    if (outlined.follows) box.follows = box_of_step(*outlined.follows);
    add_work(box, step, index);
    for (const ProgramOutline::Operand& read : outlined.reads) {
      connect(box, read);
      box.facts.push_back({"reads", spell_operand(read)});
    }
    for (const ProgramOutline::Operand& write : outlined.writes) {
      if (box.shape.empty()) box.shape = spell_tensor(write.type, write.shape);
      if (write.memory == Memory::Arena) box.buffers.insert(write.index);
      box.facts.push_back({"writes", spell_operand(write)});
    }
    box.sources.erase(box_of_step(index));
    for (const std::string& name : box.nodes) {
      // What is done to an input or output on its way goes by the port's name.
      const auto& named = operators_.contains(name) ? operators_ : ports_;
      if (const auto found = named.find(name); found != named.end()) {
        box.origins.insert(found->second.begin(), found->second.end());
      } else {
        box.facts.push_back({"from", name});
      }
    }
    return box;
  }

  /// Where and how the step runs, by the profile if there is one, and else on this machine.
  void add_work(Box& box, const nnp_step& step, size_t index) const {
    nnp_step_profile work = player_.step_profile(index);
    if (subject_.profile) {
      const MeasuredStep& measured = subject_.profile->step(index);
      work.backend = measured.runs_on.c_str();
      work.description = measured.description.c_str();
      work.flops = measured.flops;
      box.time_us = std::max(measured.time_us, 0.0);
      const double gflops = measured.gflops;
      box.facts.push_back(
          {"time", measured.calls == 0 ? "not run" : format_duration(*box.time_us)});
      if (gflops > 0) box.facts.push_back({"speed", fmt::format("{:.1f} GFLOP/s", gflops)});
    }
    box.facts.push_back({"back end", format_backend(step, work)});
    if (*work.description != 0) box.facts.push_back({"algorithm", work.description});
    if (work.flops > 0) box.facts.push_back({"operations", std::to_string(work.flops)});
  }

  const Subject& subject_;
  const Model& model_;
  Player& player_;
  /// The boxes of the graph before, by name. ONNX does not keep names apart.
  std::map<std::string, std::set<size_t>> operators_;
  std::map<std::string, std::set<size_t>> ports_;
};

std::vector<Fact> figures_of(const Subject& subject) {
  std::vector<Fact> figures;
  const auto nodes =
      std::ranges::count(subject.graph.nodes, Role::Operator, &GraphOutline::Node::role);
  if (!subject.graph.nodes.empty()) figures.push_back({"nodes", std::to_string(nodes)});
  figures.push_back({"steps", std::to_string(subject.model.step_count())});
  figures.push_back({"weights", format_bytes(subject.model.weight_bytes())});
  if (subject.profile) figures.push_back({"run", subject.profile->summary()});
  return figures;
}

std::vector<std::string> notes_on(const Subject& subject) {
  const Model& model = subject.model;
  std::vector<std::string> notes;
  if (subject.graph.nodes.empty()) {
    notes.emplace_back(
        "A .nnp file does not hold the graph before conversion. Inspect the .onnx file to see "
        "both.");
  }
  bool named = model.step_count() == 0;
  for (size_t i = 0; i < model.step_count(); ++i) named = named || model.step(i).node_count > 0;
  if (!named) notes.emplace_back("The model is stripped, so its steps do not name their nodes.");

  std::vector<std::string> sizes;
  const auto note_size = [&](const nnp_port& port, const std::vector<int64_t>& shape) {
    if (std::count(port.shape, port.shape + port.rank, -1) == 0) return;
    sizes.push_back(fmt::format("{} {}", port.name, format_shape(shape)));
  };
  for (size_t i = 0; i < model.input_count(); ++i)
    note_size(model.input(i), subject.shapes.input_shapes[i]);
  for (size_t i = 0; i < model.state_count(); ++i)
    note_size(model.state(i), subject.shapes.state_shapes[i]);
  if (!sizes.empty()) {
    notes.push_back("The model is dynamic. Steps and buffers are drawn at " + join(sizes, ", ") +
                    ".");
  }
  if (std::ranges::any_of(subject.program.buffers, &ProgramOutline::Buffer::varies)) {
    notes.emplace_back(
        "Some sizes depend on the data. They are shown as ?, and their buffers are drawn small and "
        "dashed.");
  }
  return notes;
}

}  // namespace

Diagram make_diagram(const Subject& subject, Player& player) {
  const Model& model = subject.model;
  Diagram diagram{.name = subject.name,
                  .figures = figures_of(subject),
                  .notes = notes_on(subject),
                  .after = StepBoxes(subject, player).make(),
                  .buffers = subject.program.buffers};
  for (const GraphOutline::Node& node : subject.graph.nodes)
    diagram.before.push_back(node_box(node));
  for (const std::string& key : model.metadata_keys()) {
    diagram.metadata.push_back({key, std::string(model.metadata(key).value_or(""))});
  }
  return diagram;
}

}  // namespace nnplay::cli
