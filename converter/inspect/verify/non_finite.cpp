#include "converter/inspect/verify/non_finite.h"

#include <cmath>
#include <unordered_set>

#include "converter/quantize/output_error.h"

namespace nnplay::converter {

void Sightings::record(const std::string& name, const TensorView& tensor) {
  Contents& contents = seen_[name];
  const Tensor numbers = readable(tensor);
  if (!is_float(numbers.type())) return;
  for (int64_t i = 0; i < numbers.count(); ++i) {
    const double number = numbers.real(i);
    contents.nan |= std::isnan(number);
    contents.infinity |= std::isinf(number);
  }
}

bool Sightings::holds(const std::string& name, NonFinite kind) const {
  const auto entry = seen_.find(name);
  if (entry == seen_.end()) return false;
  return kind == NonFinite::NaN ? entry->second.nan : entry->second.infinity;
}

Lineage::Lineage(const OnnxModel& model) {
  const auto add = [&](const Origin& origin, const std::vector<std::string>& sources) {
    entries_.emplace(origin.tensor, Entry{origin, entries_.size(), sources});
  };
  for (const Declaration& input : model.inputs) add({input.name}, {});
  for (Node* node : model.graph->nodes()) {
    const auto* op = node->as<OnnxOp>();
    if (op == nullptr) continue;
    std::vector<std::string> sources;
    const bool reads_values = op->type != "Shape" && op->type != "Size";
    for (const Value input : node->inputs()) {
      if (input && reads_values) sources.push_back(input.node->output_name(input.index));
    }
    for (int i = 0; i < node->output_count(); ++i) {
      const std::string& name = node->output_name(i);
      if (!name.empty()) add({name, node->origins[0], op->type}, sources);
    }
  }
}

/// The tensors that can be reached from `pending` through those of which `passes` is true.
template <class Passes>
std::vector<const Lineage::Entry*> Lineage::walk_back(std::vector<std::string> pending,
                                                      const Passes& passes) const {
  std::vector<const Entry*> reached;
  std::unordered_set<std::string> visited;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    const auto entry = entries_.find(name);
    if (entry == entries_.end() || !passes(name) || !visited.insert(name).second) continue;
    reached.push_back(&entry->second);
    pending.insert(pending.end(), entry->second.sources.begin(), entry->second.sources.end());
  }
  return reached;
}

std::optional<Origin> Lineage::origin(NonFinite kind, std::vector<std::string> ends,
                                      const Sightings& sightings) const {
  const auto may_hold = [&](const std::string& name) {
    return !sightings.has_seen(name) || sightings.holds(name, kind);
  };
  const Entry* first = nullptr;
  for (const Entry* entry : walk_back(std::move(ends), may_hold)) {
    if (!sightings.holds(entry->origin.tensor, kind)) continue;
    if (first == nullptr || entry->position < first->position) first = entry;
  }
  return first != nullptr ? std::optional(first->origin) : std::nullopt;
}

const std::vector<std::string>& Lineage::sources(const std::string& tensor) const {
  return entries_.at(tensor).sources;
}

std::vector<std::string> Lineage::unseen_before(const std::string& tensor,
                                                const Sightings& sightings) const {
  const auto is_unseen = [&](const std::string& name) { return !sightings.has_seen(name); };
  std::vector<std::string> names;
  for (const Entry* entry : walk_back(sources(tensor), is_unseen)) {
    names.push_back(entry->origin.tensor);
  }
  return names;
}

}  // namespace nnplay::converter
