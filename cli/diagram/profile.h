// The times that `nnplay-bench --profile --json` printed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/model/seeded_inputs.h"
#include "nnplay/outline.hpp"

namespace nnplay::cli {

/// The members of one of the report's "steps".
struct MeasuredStep {
  std::string kind;
  std::string backend;
  std::string runs_on;
  std::string description;
  std::vector<std::string> nodes;
  uint64_t flops = 0;
  uint64_t calls = 0;
  double time_us = 0;
  double gflops = 0;
};

class Profile {
 public:
  /// Throws unless the file is a profile of the model's inputs and steps.
  Profile(std::string path, const Model& model);

  /// Adds the shapes that it was measured at. Throws if `sizes` asks for others.
  void impose_shapes(const Model& model, InputSizes& sizes) const;
  /// Throws unless each step did the arithmetic that it has in `player`, bound to those shapes.
  void check_work(Player& player, const Model& model, const ProgramOutline& program) const;

  const MeasuredStep& step(size_t index) const { return steps_[index]; }
  /// "median 1.2 ms, avx2 on 2 threads".
  const std::string& summary() const { return summary_; }

 private:
  void read_report();
  [[noreturn]] void reject(const std::string& difference) const;
  std::vector<int64_t> shape_of(const nnp_port& input) const;

  std::string path_;
  std::vector<MeasuredStep> steps_;
  std::map<std::string, std::vector<int64_t>> input_shapes_;
  std::string summary_;
};

}  // namespace nnplay::cli
