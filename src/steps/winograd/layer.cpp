#include "src/steps/winograd/layer.h"

#include <algorithm>
#include <array>

namespace nnplay::player {
namespace {

/// Computed at first use, since the table is several times larger than the code that makes it.
[[gnu::cold]] auto all_matrices() {
  std::array<winograd::Matrices<float>, winograd::kForms.size()> all;
  std::ranges::transform(winograd::kForms, all.begin(), winograd::matrices_of<float>);
  return all;
}

const winograd::Matrices<float>& matrices_at(int64_t form) {
  static const auto all = all_matrices();
  return all[form];
}

}  // namespace

TileAxis::TileAxis(const Form& form, const ConvAxis& axis)
    : Form(form),
      index(std::ranges::find(winograd::kForms, form) - winograd::kForms.begin()),
      matrices(&matrices_at(index)),
      dilation(axis.dilation),
      pieces(form, axis.sizes()),
      spacing(pieces.tap_step * dilation),
      extent(axis.y_extent),
      tiles(winograd::tiles_along(form, axis.sizes())) {}

}  // namespace nnplay::player
