#include "src/steps/winograd/layer.h"

#include <utility>

namespace nnplay::player {
namespace {

constexpr auto kMatrices = []<size_t... kForm>(std::index_sequence<kForm...>) {
  return std::array{winograd::matrices_of<float>(winograd::kForms[kForm])...};
}(std::make_index_sequence<winograd::kForms.size()>());

}  // namespace

TileAxis::TileAxis(const Form& form, const ConvAxis& axis)
    : Form(form),
      index(std::ranges::find(winograd::kForms, form) - winograd::kForms.begin()),
      matrices(&kMatrices[index]),
      dilation(axis.dilation),
      pieces(form, axis.sizes()),
      spacing(pieces.tap_step * dilation),
      extent(axis.y_extent),
      tiles(winograd::tiles_along(form, axis.sizes())) {}

}  // namespace nnplay::player
