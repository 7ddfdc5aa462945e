// A step that the file places on oneDNN.
#pragma once

#include <cstddef>
#include <memory>

#include "src/platform/budget.h"
#include "src/steps/step.h"

namespace nnplay::player::onednn {

/// Wraps the `native` step made from `table`, which still checks the operands, and runs whenever
/// oneDNN declines them. Returns it as it is if there is no plug-in. `weights` are the file's.
std::unique_ptr<Step> place(std::unique_ptr<Step> native, const schema::Step& table,
                            const std::byte* weights, Budget& budget);

}  // namespace nnplay::player::onednn
