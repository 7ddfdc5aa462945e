// Verification: a program against the unoptimised one on the portable kernels, tensor by tensor.
//
// Values keep their ONNX names through the passes. Those that are left afterwards become extra
// outputs, so what is looked at is the program with all its fusions. Extra outputs do change the
// layouts and the memory plan, so the program itself is compared too, at its own outputs.
//
// Compact types are judged only there, since they round every tensor. Inside, a conversion in
// float32 shows whether anything else is wrong.
//
// A NaN or an infinity in an output is traced on its own: both programs may make it, and the first
// difference between them then has nothing to do with it.
#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "converter/base/budget.h"
#include "converter/base/limited_run.h"
#include "converter/convert.h"
#include "converter/inspect/verify/non_finite.h"
#include "converter/ir/builder/builder.h"
#include "converter/quantize/compact.h"
#include "converter/quantize/output_error.h"
#include "nnplay/nnplay.hpp"

namespace nnplay {
namespace converter {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// ---- The error of one tensor ----

/// `result` with its measurements filled in.
Comparison compared(Comparison result, const TensorView& actual_view,
                    const TensorView& expected_view, double tolerance) {
  const Tensor actual = readable(actual_view);
  const Tensor expected = readable(expected_view);
  result.shape = actual.shape();
  result.expected_shape = expected.shape();
  if (actual.shape() != expected.shape()) {
    result.error = result.difference = kInfinity;
    result.diverges = true;
    return result;
  }
  if (actual == expected) return result;

  double magnitude = 0;
  for (int64_t i = 0; i < actual.count(); ++i) {
    const double got = actual.real(i);
    const double wanted = expected.real(i);
    if (std::isfinite(wanted)) magnitude = std::max(magnitude, std::abs(wanted));
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    const double difference = std::abs(got - wanted);
    result.difference =
        std::isnan(difference) ? kInfinity : std::max(result.difference, difference);
  }
  if (result.difference > 0)
    result.error = magnitude > 0 ? result.difference / magnitude : kInfinity;
  // Integers of 8 or 16 bits are measurements, as floats are. Wider ones are indices and counts.
  const bool exact = !is_float(actual.type()) && size_of(actual.type()) > 2;
  result.diverges = exact ? result.difference > 0 || actual.type() == expected.type()
                          : !(result.error <= tolerance);
  return result;
}

// ---- Programs with their insides exposed ----

std::string signature(const Model& model) {
  const auto describe = [](const char* role, const nnp_port& port) {
    return fmt::format("\n  {} \"{}\": {} of rank {}", role, port.name, nnp_type_name(port.type),
                       port.rank);
  };
  std::string text;
  for (size_t i = 0; i < model.input_count(); ++i) text += describe("input", model.input(i));
  for (size_t i = 0; i < model.output_count(); ++i) text += describe("output", model.output(i));
  return text;
}

/// The values that the graph computes and uses, by their ONNX names.
std::unordered_map<std::string, Value> named_values(const Graph& graph) {
  std::unordered_map<std::string, Value> values;
  for (Node* node : graph.nodes()) {
    for (const Value value : node->outputs()) {
      if (value.uses().empty() || is_constant(value)) continue;
      values.emplace(node->output_name(value.index), value);
    }
  }
  return values;
}

void expose(Value value, const std::string& name, Interface& interface) {
  value.graph().add_output(value);
  interface.outputs.push_back({name});
}

/// A tensor that has been made an output, of one program and perhaps of the reference.
struct Exposed {
  std::string name;
  size_t output;
  size_t reference_output = 0;
};

void record_outputs(const Model& model, const Player& player, Sightings& sightings) {
  for (size_t i = 0; i < model.output_count(); ++i) {
    sightings.record(model.output(i).name, player.output(i));
  }
}

class Verifier {
 public:
  Verifier(const OnnxSource& onnx, const Model& program, std::span<const TensorView> inputs,
           const VerifyOptions& options)
      : onnx_(onnx), program_(program), inputs_(inputs), options_(options) {}

  Verification run() {
    const LimitsInForce limits(options_.conversion.limits);
    Verification found;
    const Player real = played(program_, nullptr);
    compare_outputs(real, found);
    compare_expected(real, found);
    for (size_t next = 0; next < tensors_.size() && !found.first_divergence;) {
      next = compare_inside(next, found);
    }
    trace_non_finite(real, found);
    return found;
  }

 private:
  Player played(const Model& model, const char* isa) const {
    std::vector<TensorView> inputs(model.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = inputs_[program_.input_index(model.input(i).name)];
    }
    // With one seed, the programs that are compared draw the same random numbers.
    Player player(model, {.threads = options_.threads, .isa = isa, .has_seed = 1});
    run_limited(player, inputs, "a run of the model");
    return player;
  }

  Model converted(const ConvertOptions& options, const AfterPasses& after_passes = {}) const {
    return Model(convert_to_memory(onnx_, options, nullptr, after_passes),
                 unlimited_load(options.layers));
  }

  ConvertOptions unoptimised() const {
    ConvertOptions options = in_float32(options_.conversion);
    options.optimize = Optimize::None;
    options.backend = Backend::Native;
    options.placements.clear();
    return options;
  }

  Comparison compare(const std::string& name, const TensorView& actual, const TensorView& expected,
                     double tolerance) const {
    const auto position = positions_.find(name);
    const Comparison blank =
        position == positions_.end() ? Comparison{name} : tensors_[position->second];
    return compared(blank, actual, expected, tolerance);
  }

  std::vector<std::string> output_names() const {
    std::vector<std::string> names(program_.output_count());
    for (size_t i = 0; i < names.size(); ++i) names[i] = program_.output(i).name;
    return names;
  }

  /// The tensors inside come from a conversion in float32, so a compact program's looser tolerance
  /// does not apply to them.
  double inner_tolerance() const {
    if (CompactTypes::of(program_).flags().empty()) return options_.tolerance;
    return std::min(options_.tolerance, VerifyOptions{}.tolerance);
  }

  void list_tensors(const OnnxModel& model) {
    for (Node* node : model.graph->nodes()) {
      const auto* op = node->as<OnnxOp>();
      for (int i = 0; op != nullptr && i < node->output_count(); ++i) {
        const std::string& name = node->output_name(i);
        if (name.empty() || !positions_.emplace(name, tensors_.size()).second) continue;
        tensors_.push_back({name, node->origins[0], op->type});
      }
    }
  }

  void compare_outputs(const Player& real, Verification& found) {
    const auto take_stock = [&](const OnnxModel& model, Graph& graph, Interface&) {
      list_tensors(model);
      lineage_ = Lineage(model);
      for (const auto& [name, value] : named_values(graph)) {
        if (is_float(value.element())) float_tensors_.insert(name);
      }
    };
    const Model reference = converted(unoptimised(), take_stock);
    if (signature(reference) != signature(program_)) {
      refuse(
          "the program was not converted from this model with these options; give the ones it was "
          "converted with. It has{}\nbut the model has{}",
          signature(program_), signature(reference));
    }
    const Player plain = played(reference, "portable");
    record_outputs(reference, plain, plain_outputs_);
    for (size_t i = 0; i < program_.output_count(); ++i) {
      found.outputs.push_back(
          compare(program_.output(i).name, real.output(i), plain.output(i), options_.tolerance));
    }
  }

  /// The caller's tensors may be any of the model's, so those inside it take a program of their
  /// own.
  void compare_expected(const Player& real, Verification& found) const {
    ConvertOptions options = in_float32(options_.conversion);
    options.outputs = output_names();
    const auto index_of = [&](const std::string& name) -> size_t {
      return std::find(options.outputs.begin(), options.outputs.end(), name) -
             options.outputs.begin();
    };
    for (const auto& [name, array] : options_.expected) {
      if (index_of(name) < options.outputs.size()) continue;
      if (!positions_.contains(name)) refuse("--expect: no node computes a tensor \"{}\"", name);
      options.outputs.push_back(name);
    }
    std::optional<Player> inner;
    if (options.outputs.size() > found.outputs.size()) inner = played(converted(options), nullptr);
    for (const auto& [name, array] : options_.expected) {
      const size_t index = index_of(name);
      const Player& player = inner && index >= found.outputs.size() ? *inner : real;
      found.expected.push_back(
          compare(name, player.output(index), array.view(), options_.tolerance));
    }
    const auto position = [&](const Comparison& each) {
      return positions_.contains(each.tensor) ? positions_.at(each.tensor) : 0;
    };
    std::sort(found.expected.begin(), found.expected.end(),
              [&](const auto& x, const auto& y) { return position(x) < position(y); });
  }

  /// About how much larger than at its typical sizes a dynamic tensor is for these inputs.
  double growth() const {
    double most = 1;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const nnp_port& port = program_.input(i);
      double typical = 1;
      for (uint32_t axis = 0; axis < port.rank; ++axis) typical *= port.typical_shape[axis];
      most = std::max(most, static_cast<double>(inputs_[i].elements()) / std::max(typical, 1.0));
    }
    return most;
  }

  /// Makes outputs of as many tensors from `next` on as the memory holds, and moves `next` past
  /// them.
  std::vector<Exposed> expose_from(size_t& next, Graph& graph, Interface& interface) const {
    std::vector<Exposed> exposed;
    const auto values = named_values(graph);
    const double scale = growth();
    for (double bytes = 0; next < tensors_.size(); ++next) {
      const auto entry = values.find(tensors_[next].tensor);
      if (entry == values.end()) continue;
      const auto& [name, value] = *entry;
      const Dim count = element_count(value.shape());
      bytes += static_cast<double>(count.typical()) * (count.is_constant() ? 1 : scale) *
               static_cast<double>(size_of(value.element()));
      // Two programs may hold them.
      if (2 * bytes > static_cast<double>(options_.memory_bytes) && !exposed.empty()) break;
      exposed.push_back({name, interface.outputs.size()});
      expose(value, name, interface);
    }
    return exposed;
  }

  /// Compares as many tensors from `next` on as the memory holds, and returns where it stopped.
  size_t compare_inside(size_t next, Verification& found) const {
    std::vector<Exposed> exposed;
    const auto choose = [&](const OnnxModel&, Graph& graph, Interface& interface) {
      exposed = expose_from(next, graph, interface);
    };
    const auto follow = [&](const OnnxModel&, Graph& graph, Interface& interface) {
      const auto values = named_values(graph);
      std::erase_if(exposed, [&](const Exposed& each) { return !values.contains(each.name); });
      for (Exposed& each : exposed) {
        each.reference_output = interface.outputs.size();
        expose(values.at(each.name), each.name, interface);
      }
    };
    const Player fast = played(converted(in_float32(options_.conversion), choose), nullptr);
    const Player plain = played(converted(unoptimised(), follow), "portable");
    for (const auto& [name, output, reference_output] : exposed) {
      const Comparison result =
          compare(name, fast.output(output), plain.output(reference_output), inner_tolerance());
      ++found.tensors_compared;
      if (result.diverges) {
        found.first_divergence = result;
        break;
      }
    }
    return next;
  }

  /// What the inputs, the outputs and all the tensors that a new conversion keeps hold.
  Sightings survey(const ConvertOptions& options, const char* isa) const {
    Sightings sightings;
    for (size_t i = 0; i < inputs_.size(); ++i)
      sightings.record(program_.input(i).name, inputs_[i]);
    size_t next = 0;
    do {
      const Model model = converted(options, [&](const OnnxModel&, Graph& graph, Interface& ports) {
        expose_from(next, graph, ports);
      });
      record_outputs(model, played(model, isa), sightings);
    } while (next < tensors_.size());
    return sightings;
  }

  /// The same for the optimised program. If `kind` arises in a fused step, that one is taken apart.
  Sightings survey_optimised(NonFinite kind) const {
    ConvertOptions options = in_float32(options_.conversion);
    Sightings fused = survey(options, nullptr);
    const std::optional<Origin> step = lineage_.origin(kind, output_names(), fused);
    if (!step) return fused;
    options.outputs = output_names();
    for (const std::string& name : lineage_.unseen_before(step->tensor, fused)) {
      if (float_tensors_.contains(name)) options.outputs.push_back(name);
    }
    if (options.outputs.size() == program_.output_count()) return fused;
    Sightings apart = survey(options, nullptr);
    // The fusion itself may be the cause.
    return lineage_.origin(kind, output_names(), apart) ? std::move(apart) : std::move(fused);
  }

  void trace_non_finite(const Player& real, Verification& found) const {
    Sightings real_outputs;
    record_outputs(program_, real, real_outputs);
    std::vector<std::string> ends = output_names();
    for (const NonFinite kind : {NonFinite::NaN, NonFinite::Infinity}) {
      const auto is_among = [&](const Sightings& outputs) {
        return std::ranges::any_of(ends, [&](const auto& end) { return outputs.holds(end, kind); });
      };
      if (!is_among(plain_outputs_) && !is_among(real_outputs)) continue;
      const Sightings sightings =
          is_among(plain_outputs_) ? survey(unoptimised(), "portable") : survey_optimised(kind);
      found.first_nan = lineage_.origin(NonFinite::NaN, ends, sightings);
      if (found.first_nan) ends = lineage_.sources(found.first_nan->tensor);
      found.first_infinity = lineage_.origin(NonFinite::Infinity, ends, sightings);
      return;
    }
  }

  const OnnxSource& onnx_;
  const Model& program_;
  std::span<const TensorView> inputs_;
  const VerifyOptions& options_;
  /// The outputs of the ONNX model's nodes in order, not yet measured, and where each name stands.
  std::vector<Comparison> tensors_;
  std::unordered_map<std::string, size_t> positions_;
  Lineage lineage_;
  /// Those that the unoptimised program computes in floats.
  std::unordered_set<std::string> float_tensors_;
  Sightings plain_outputs_;
};

}  // namespace
}  // namespace converter

bool Verification::passed() const {
  return std::ranges::none_of(outputs, &Comparison::diverges) &&
         std::ranges::none_of(expected, &Comparison::diverges);
}

Verification verify(const OnnxSource& onnx, const Model& program,
                    const std::vector<TensorView>& inputs, const VerifyOptions& options) {
  if (inputs.size() != program.input_count()) {
    converter::refuse("the program takes {} inputs, but is given {}", program.input_count(),
                      inputs.size());
  }
  return converter::Verifier(onnx, program, inputs, options).run();
}

}  // namespace nnplay
