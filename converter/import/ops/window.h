// ONNX's ways of spelling a sliding window, turned into the one explicit form.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// From `kernel_shape` (or else the weights), `strides`, `dilations`, `pads`, `auto_pad` and
/// `ceil_mode`, for a convolution or pooling of `x`.
Window read_window(const Call& call, Value x, Value weights = {});

/// The same without what `auto_pad` and `ceil_mode` add.
Window read_explicit_window(const Call& call, Value x, Value weights = {});

enum class AutoPad { Explicit, Valid, SameUpper, SameLower };
AutoPad read_auto_pad(const Call& call);
/// How much of a `total` of padding goes before.
Dim share_before(AutoPad padding, const Dim& total);

/// A list attribute with `count` entries, which are all `fallback` if it is absent.
std::vector<int64_t> read_per_axis(const Call& call, std::string_view name, size_t count,
                                   int64_t fallback);

}  // namespace nnplay::converter
