// The times that `nnplay-bench --profile --json` printed.
#pragma once

#include <string>

#include "cli/console/json.h"
#include "cli/model/seeded_inputs.h"
#include "nnplay/outline.hpp"

namespace nnplay::cli {

class Profile {
 public:
  /// Throws unless the file is a profile of the model's inputs and steps.
  Profile(std::string path, const Model& model);

  /// Adds the shapes that it was measured at. Throws if `sizes` asks for others.
  void impose_shapes(const Model& model, InputSizes& sizes) const;
  /// Throws unless each step did the arithmetic that it has in `player`, bound to those shapes.
  void check_work(Player& player, const Model& model, const ProgramOutline& program) const;

  const Json& step(size_t index) const { return report_["steps"].items()[index]; }
  /// "median 1.2 ms, avx2 on 2 threads".
  std::string summary() const;

 private:
  [[noreturn]] void reject(const std::string& difference) const;
  std::vector<int64_t> shape_of(const nnp_port& input) const;

  std::string path_;
  Json report_;
};

}  // namespace nnplay::cli
