// Puts a .nnp file through all that a caller can do with it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"

namespace nnplay::fuzz {

/// A file that the converter wrote must never be called damaged.
enum class Author { Anyone, Converter };

/// The layers of tests/layers that keep the rules.
std::vector<const nnp_layer*> sound_layers();

/// Small inputs with small values, or none if the model takes only large ones.
std::optional<std::vector<Array>> tame_inputs(const Model& model);

/// Loads the file, and runs it on each kernel set with several shapes and values, under small
/// limits. Returns whether any run succeeded.
bool play(std::span<const std::byte> file, Author author);

}  // namespace nnplay::fuzz
