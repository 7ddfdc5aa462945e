// What each release added to the schema.
//
// FlatBuffers lets an old player skip a field that it does not know, and answer wrongly. So a
// file's header names the latest release that the file needs, and an older player refuses it.
#pragma once

#include <array>
#include <string_view>

#include "schema/file_header.h"
#include "schema/nnplay_generated.h"

namespace nnplay {

/// A table's field, an enumeration's value or a kind of step. A field at its default needs no
/// release, and the members of a new type need none beyond that of the field that holds it.
struct Addition {
  flatbuffers::TypeFunction type;
  std::string_view member;
  Release release;
};

inline constexpr auto kAdditions = std::to_array<Addition>({
    {schema::StepTypeTable, "keeps_denormals", {1, 1, 0}},
    {schema::MapTypeTable, "checks_divisors", {1, 1, 0}},
    {schema::RandomTypeTable, "mixes_player_seed", {1, 1, 0}},
    {schema::ConvTypeTable, "allows_winograd", {1, 1, 0}},
    {schema::ConvTypeTable, "piece_height", {1, 1, 0}},
    {schema::ConvTypeTable, "piece_width", {1, 1, 0}},
    {schema::MatMulTypeTable, "packing", {1, 1, 0}},
    {schema::ConvTypeTable, "packing", {1, 1, 0}},
    {schema::RecurrentTypeTable, "packing", {1, 1, 0}},
    {schema::RecurrentTypeTable, "reset_packing", {1, 1, 0}},
    {schema::GatherTypeTable, "packing", {1, 1, 0}},
    {schema::MatMulTypeTable, "weight_level", {1, 1, 0}},
    {schema::ConvTypeTable, "weight_level", {1, 1, 0}},
    {schema::ConvAlgorithmTypeTable, "SmallGroups", {1, 1, 0}},
    {schema::OperationTypeTable, "Chain", {1, 1, 0}},
    {schema::WeightFormatTypeTable, "Int16", {1, 1, 0}},
    {schema::AttentionTypeTable, "rounds", {1, 1, 0}},
    {schema::WeightFormatTypeTable, "Q4", {1, 1, 0}},
    {schema::WeightFormatTypeTable, "Q8", {1, 1, 0}},
    {schema::PackingTypeTable, "unit", {1, 1, 0}},
    {schema::AttentionTypeTable, "halves", {1, 1, 0}},
    {schema::ReduceTypeTable, "of_bytes", {1, 1, 0}},
    {schema::LoadRegistersTypeTable, "only_shortens", {1, 1, 0}},
    {schema::OperationTypeTable, "Trees", {1, 1, 0}},
    {schema::PortTypeTable, "rank_varies", {1, 1, 0}},
    {schema::PortTypeTable, "rank", {1, 1, 0}},
    {schema::PixelsTypeTable, "Nv12", {1, 1, 0}},
    {schema::PixelsTypeTable, "I420", {1, 1, 0}},
    {schema::PortTypeTable, "yuv_matrix", {1, 1, 0}},
    {schema::PortTypeTable, "yuv_range", {1, 1, 0}},
    // Older, but 1.0.0 may fuse an Affine's roundings, and lets a NaN through the others' zeros.
    {schema::MapOpTypeTable, "Affine", {1, 1, 0}},
    {schema::AttentionTypeTable, "causal", {1, 1, 0}},
    {schema::OperationTypeTable, "Resample", {1, 1, 0}},
});

}  // namespace nnplay
