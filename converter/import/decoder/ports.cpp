#include "converter/import/decoder/ports.h"

#include <algorithm>

#include "converter/base/error.h"
#include "converter/import/state/pairs.h"

namespace nnplay::converter {
namespace {

using enum DecoderRole;

constexpr std::pair<std::string_view, DecoderRole> kRolesByName[] = {
    {"input_ids", Tokens},
    {"decoder_input_ids", Tokens},
    {"inputs_embeds", Tokens},
    {"attention_mask", Mask},
    {"decoder_attention_mask", Mask},
    {"position_ids", Positions},
    {"cache_position", Positions},
    {"encoder_hidden_states", EncoderOutput},
    {"encoder_attention_mask", EncoderMask},
    {"use_cache_branch", UsesCache},
    {"num_logits_to_keep", KeptLogits},
    {"logits_to_keep", KeptLogits}};

int rank_of(const Declaration& port) {
  return port.shape ? static_cast<int>(port.shape->size()) : -1;
}
bool has_word(const std::string& name, std::string_view word) {
  return name.find(word) != std::string::npos;
}

/// An axis that is named for the past, or else the last but one, as in [batch, head, key, size].
int growing_axis_of(const Declaration& input) {
  const std::vector<Declaration::Axis>& axes = *input.shape;
  const auto named = std::ranges::find_if(axes, [](const Declaration::Axis& axis) {
    return axis.extent < 0 && (has_word(axis.name, "past") || has_word(axis.name, "seq"));
  });
  if (named != axes.end()) return static_cast<int>(named - axes.begin());
  return axes.end()[-2].extent < 0 ? rank_of(input) - 2 : -1;
}

void find_caches(const OnnxModel& model, DecoderPorts& ports) {
  for (const auto& [from, to] : likely_states(model)) {
    const auto input = std::ranges::find(model.inputs, from, &Declaration::name);
    DecoderInput& found = ports.inputs[input - model.inputs.begin()];
    if (found.role != Other || rank_of(*input) < 3) continue;
    found.present = static_cast<int>(std::ranges::find(model.outputs, to, &Declaration::name) -
                                     model.outputs.begin());
    found.growing_axis = growing_axis_of(*input);
    found.role = found.growing_axis < 0                                 ? Memory
                 : has_word(from, "encoder") || has_word(from, "cross") ? CrossCache
                                                                        : Cache;
  }
}

int find_logits(const OnnxModel& model, const DecoderPorts& ports) {
  const auto named = std::ranges::find(model.outputs, "logits", &Declaration::name);
  if (named != model.outputs.end()) return static_cast<int>(named - model.outputs.begin());
  for (int output = 0; output < std::ssize(model.outputs); ++output) {
    if (std::ranges::count(ports.inputs, output, &DecoderInput::present) == 0) return output;
  }
  return -1;
}

std::string fault_of(const OnnxModel& model, const DecoderPorts& ports) {
  const int tokens = ports.find(Tokens);
  if (tokens < 0 || rank_of(model.inputs[tokens]) < 2) {
    return "it found no tokens: no input [batch, new] is named \"input_ids\"; rename it, or keep "
           "the cache with --state";
  }
  if (!ports.has(Cache)) {
    return "it found no key/value cache: no input with a dynamic length, such as "
           "\"past_key_values.0.key\", has an output such as \"present.0.key\"; export the model "
           "with its past";
  }
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const Declaration& input = model.inputs[i];
    const DecoderRole role = ports.inputs[i].role;
    if (role == Other && input.name.starts_with("past") && rank_of(input) > 2) {
      return fmt::format(
          "it found no output that fills \"{}\"; convert the merged decoder, which also takes the "
          "first step",
          input.name);
    }
    if (role == CrossCache && !(ports.has(UsesCache) && ports.has(EncoderOutput))) {
      return fmt::format(
          "it found no \"encoder_hidden_states\" and \"use_cache_branch\" to fill \"{}\" by; "
          "convert the merged decoder",
          input.name);
    }
    if ((role == Mask && rank_of(input) != 2) ||
        (role == Positions && (rank_of(input) < 1 || rank_of(input) > 2))) {
      return fmt::format(
          "it cannot make \"{}\" with {} axes; export the model with one of [batch, length], or "
          "keep the cache with --state",
          input.name, rank_of(input));
    }
  }
  return ports.logits < 0 ? "it found no logits beside the cache; name them with --outputs" : "";
}

bool rounds_to_bytes(const Node* node) {
  constexpr int64_t kInt8Accuracy = 4;
  const auto* op = node->as<OnnxOp>();
  if (op == nullptr || op->type != "MatMulNBits") return false;
  const auto level = op->attributes.find("accuracy_level");
  return level != op->attributes.end() && level->second.integers == std::vector{kInt8Accuracy};
}

}  // namespace

int DecoderPorts::find(DecoderRole role) const {
  const auto found = std::ranges::find(inputs, role, &DecoderInput::role);
  return found == inputs.end() ? -1 : static_cast<int>(found - inputs.begin());
}

DecoderPorts find_decoder_ports(const OnnxModel& model) {
  DecoderPorts ports;
  for (const Declaration& input : model.inputs) {
    const auto* known = std::ranges::find(kRolesByName, input.name,
                                          &std::pair<std::string_view, DecoderRole>::first);
    const bool is_first =
        known != std::end(kRolesByName) && (known->second != Tokens || !ports.has(Tokens));
    ports.inputs.push_back({is_first ? known->second : Other});
  }
  if (ports.has(Tokens)) find_caches(model, ports);
  ports.logits = find_logits(model, ports);
  ports.is_coarse = std::ranges::any_of(model.graph->nested_nodes(), rounds_to_bytes);
  ports.fault = fault_of(model, ports);
  return ports;
}

}  // namespace nnplay::converter
