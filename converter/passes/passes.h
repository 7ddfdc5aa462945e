// The passes, which rewrite a graph of primitives into a faster one with the same results.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

/// How many rewrites each pass has made.
using Rewrites = std::map<std::string, int64_t>;

/// Both run in subgraphs too. The first may be repeated, and the second comes once, at the end.
void optimise(Graph& graph, Rewrites& rewrites);
void run_last_passes(Graph& graph, Rewrites& rewrites);

/// Comes before those, where size matters more than speed.
int64_t share_tied_tables(Graph& graph);

/// Comes after those, unless the program is to be C.
int64_t attend_to_halves(Graph& graph);
/// As `merge_products`, whatever their sizes: for products that each round their input anew.
int64_t merge_all_products(Graph& graph);

/// The passes that an unoptimised program needs as well.
void round_halves(Graph& graph);
int64_t decode_weights(Graph& graph);
int64_t recognise_atan2(Graph& graph);

}  // namespace nnplay::converter
