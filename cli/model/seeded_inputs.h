// Makes up the inputs that the user did not give, the same every time.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/model/inputs.h"

namespace nnplay::cli {

/// What --shape and --dim ask for.
struct InputSizes {
  std::map<std::string, std::vector<int64_t>> shapes;
  std::map<std::string, int64_t> dims;
};

/// Each input's shape. A dynamic axis that is not `given` takes the size that is asked for, else
/// that of another input's axis of the same name, else its typical size.
std::vector<std::vector<int64_t>> seeded_shapes(const Model& model, const InputSizes& sizes,
                                                const Inputs& given = {});

/// Fills the empty entries, in those shapes. Floats and bytes are random; wider integers and bools
/// are 1, which is valid as a token, a mask and a count. None may take more than `memory_limit`,
/// unless that is 0.
void seed_missing_inputs(const Model& model, const InputSizes& sizes, uint64_t memory_limit,
                         Inputs& inputs);

}  // namespace nnplay::cli
