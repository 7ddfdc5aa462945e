#include "converter/import/expansion/placement.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {
namespace {

constexpr size_t kMostSuggestions = 5;
/// Of a longer name only the end is compared, since a comparison takes quadratic time.
constexpr size_t kLongestCompared = 128;

constexpr const char* kBackendKey = "nnplay.backend";
/// In the order of Backend.
constexpr std::string_view kBackendWords[] = {"auto", "native", "onednn"};

struct NodeNames {
  const FunctionLibrary& functions;
  std::set<std::string> names;
  std::set<const Function*> visited;

  void visit(const Graph& graph) {
    for (const Node* node : graph.nested_nodes()) {
      const auto* op = node->as<OnnxOp>();
      if (op == nullptr) continue;
      names.insert(node->origins[0]);
      const Function* function = functions.find(*op);
      if (function != nullptr && visited.insert(function).second) visit(*function->body);
    }
  }
};

/// The fewest edits that make `wanted` a part of `name`, since exporters' names are long paths.
size_t edits_into(std::string_view wanted, std::string_view name) {
  for (std::string_view* text : {&wanted, &name}) {
    text->remove_prefix(text->size() - std::min(text->size(), kLongestCompared));
  }
  std::vector<size_t> edits(wanted.size() + 1);
  std::iota(edits.begin(), edits.end(), 0);
  size_t fewest = edits.back();
  for (const char letter : name) {
    size_t diagonal = 0;
    for (size_t i = 1; i < edits.size(); ++i) {
      const size_t replaced = diagonal + (wanted[i - 1] == letter ? 0 : 1);
      diagonal = std::exchange(edits[i], std::min({replaced, edits[i] + 1, edits[i - 1] + 1}));
    }
    fewest = std::min(fewest, edits.back());
  }
  return fewest;
}

[[noreturn]] void refuse_unknown(const std::string& wanted, const std::set<std::string>& names) {
  std::vector<std::pair<size_t, std::string>> ranked;
  ranked.reserve(names.size());
  for (const std::string& name : names) ranked.emplace_back(edits_into(wanted, name), name);
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kMostSuggestions));
  std::string list;
  for (const auto& [edits, name] : ranked) list += (list.empty() ? "\"" : ", \"") + name + "\"";
  refuse(
      "--place names \"{}\", but the outputs need no such node; the nearest names are: {}. A node "
      "without a name goes by that of its first output",
      wanted, list.empty() ? "none" : list);
}

/// Why oneDNN cannot run a layer; empty if it can.
std::string_view obstacle_to_onednn(const Node& layer) {
  if (layer.output().element() != ElementType::F32) return "it is not in float32";
  if (const auto* pool = layer.as<Pool>()) {
    const auto dilated = [](const WindowAxis& axis) { return axis.span() != axis.taps; };
    if (pool->op == PoolOp::Sum || std::ranges::any_of(pool->window, dilated)) {
      return "oneDNN pools only by maximum or average, and without dilation";
    }
  }
  if (layer.as<Conv>() && !is_constant(layer.input(kWeights))) {
    return "its weights are not constants, and would have to be reordered in every run";
  }
  return {};
}

}  // namespace

std::optional<Backend> own_placement(const OnnxOp& op) {
  const auto entry = op.metadata.find(kBackendKey);
  if (entry == op.metadata.end()) return std::nullopt;
  const auto* const word = std::ranges::find(kBackendWords, entry->second);
  if (word == std::end(kBackendWords)) return std::nullopt;
  return static_cast<Backend>(word - kBackendWords);
}

void set_own_placement(OnnxOp& op, std::optional<Backend> backend) {
  op.metadata.erase(kBackendKey);
  if (backend) op.metadata[kBackendKey] = kBackendWords[static_cast<int>(*backend)];
}

Placement::Placement(const OnnxModel& model, const ConvertOptions& options) : options_(options) {
  if (options.placements.empty()) return;
  NodeNames known{model.functions};
  known.visit(*model.graph);
  for (const auto& [name, backend] : options.placements) {
    if (!known.names.contains(name)) refuse_unknown(name, known.names);
    if (backend == Backend::OneDnn) asked_onto_onednn_.insert(name);
  }
}

Placement::Scope::Scope(Placement& placement, const Node& onnx_node) : placement_(placement) {
  const std::string& name = onnx_node.origins[0];
  const std::map<std::string, Backend>& given = placement.options_.placements;
  const std::optional<Backend> wish =
      given.contains(name) ? given.at(name) : own_placement(*onnx_node.as<OnnxOp>());
  if (!wish) return;
  named_ = true;
  placement.names_.push_back(name);
  placement.wishes_.push_back(*wish);
  if (wish == Backend::OneDnn) placement.asked_onto_onednn_.insert(name);
}

Placement::Scope::~Scope() {
  if (!named_) return;
  placement_.names_.pop_back();
  placement_.wishes_.pop_back();
}

void Placement::Scope::place_after(const Graph& graph, const Node* before) const {
  for (Node* node = graph.sink().previous(); node != before; node = node->previous()) {
    if (can_be_placed(*node)) placement_.place(*node);
  }
}

void Placement::place(Node& node) {
  const Backend wish = names_.empty() ? options_.backend : wishes_.back();
  met_.insert(names_.begin(), names_.end());
  if (wish == Backend::Native) return;
  if (const std::string_view obstacle = obstacle_to_onednn(node); !obstacle.empty()) {
    if (!names_.empty()) obstacles_[names_.back()] = obstacle;
  } else if (wish == Backend::OneDnn ||
             (options_.optimize == Optimize::Speed && is_faster_on_onednn(node))) {
    node.backend = schema::Backend::OneDnn;
  }
}

std::vector<std::string> Placement::notices() const {
  std::vector<std::string> notices;
  for (const std::string& name : asked_onto_onednn_) {
    if (const auto obstacle = obstacles_.find(name); obstacle != obstacles_.end()) {
      notices.push_back(
          fmt::format("node \"{}\" has a layer that stays native: {}", name, obstacle->second));
    } else if (!met_.contains(name)) {
      notices.push_back(fmt::format(
          "node \"{}\" is not placed on oneDNN: it has no step of kind conv, matmul or pool",
          name));
    }
  }
  return notices;
}

}  // namespace nnplay::converter
