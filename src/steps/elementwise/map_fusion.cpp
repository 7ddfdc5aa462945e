#include "src/steps/elementwise/map_fusion.h"

#include <algorithm>
#include <optional>

namespace nnplay::player {
namespace {

struct Fusion {
  MapOp first;
  MapOp second;
  int function;
  /// Whether the first's result may be either operand of the second.
  bool commutes;
  /// A function of one operand between them.
  std::optional<MapOp> between;
};

constexpr Fusion kFusions[] = {{MapOp::Mul, MapOp::Add, NNP_MUL_ADD, true},
                               {MapOp::Mul, MapOp::Sub, NNP_MUL_SUB, false},
                               {MapOp::Sub, MapOp::Mul, NNP_SUB_MUL, true},
                               {MapOp::Max, MapOp::Min, NNP_MAX_MIN, false},
                               {MapOp::Div, MapOp::Add, NNP_DIV_ROUND_ADD, true, MapOp::Round}};

}  // namespace

MapCode::iterator sole_reader(MapCode& code, MapCode::iterator first, size_t slot) {
  auto reader = code.end();
  for (auto next = first; next != code.end(); ++next) {
    if (std::ranges::count(operands_of(*next), slot) > 0) {
      if (reader != code.end()) return code.end();
      reader = next;
    }
    if (next->result() == slot) break;
  }
  return reader;
}

void fuse_pairs(const nnp_kernels& kernels, MapCode& code, bool in_bytes) {
  for (auto first = code.begin(); code.end() - first >= 2; ++first) {
    const auto feeds_next = [&](MapCode::iterator from, MapOp op) {
      return from + 1 != code.end() && from[1].op() == op &&
             sole_reader(code, from + 1, from->result()) == from + 1;
    };
    const auto* fusion = std::ranges::find_if(kFusions, [&](const Fusion& each) {
      return each.first == first->op() && (!each.between || feeds_next(first, *each.between)) &&
             feeds_next(each.between ? first + 1 : first, each.second);
    });
    if (fusion == std::end(kFusions)) continue;
    const auto second = first + (fusion->between ? 2 : 1);
    if (second->x() == second->y()) continue;
    const bool swapped = second->y() == second[-1].result();
    const auto lane = static_cast<nnp_element>(in_bytes ? first->type() : lane_of(first->type()));
    if ((swapped && !fusion->commutes) ||
        kernels.map->find(static_cast<nnp_function>(fusion->function), lane, lane) == nullptr) {
      continue;
    }
    *first = {static_cast<MapOp>(fusion->function),
              first->type(),
              second->result_type(),
              second->result(),
              first->x(),
              first->y(),
              swapped ? second->x() : second->y(),
              0,
              0};
    code.erase(first + 1, second + 1);
  }
}

}  // namespace nnplay::player
