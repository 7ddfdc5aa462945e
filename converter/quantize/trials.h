// Trials: copies of a graph, converted and played on the samples.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "converter/ir/program/interface.h"
#include "converter/ir/program/program.h"
#include "converter/quantize/distribution.h"
#include "converter/quantize/output_error.h"
#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"

namespace nnplay::converter {

/// A tensor to gather the Distribution of, and the axis of its channels if they matter.
struct Observation {
  Value value;
  std::optional<int> channel_axis;
  bool operator==(const Observation&) const = default;
};

/// Made-up inputs, at their typical sizes.
Sample seeded_sample(const Model& model, size_t index);

/// The end of the pipeline, from a graph on which the passes have run to a planned program.
using Finish = Program (*)(Graph& graph, const ConvertOptions& options);

class Trials {
 public:
  /// Converts a copy of `graph` as it is, the reference, and checks the samples against that.
  /// Without samples in the options, it takes the first few of `made_up`.
  Trials(const Graph& graph, Interface interface, const ConvertOptions& options, Finish finish,
         Samples made_up);

  uint64_t reference_file_bytes() const { return reference_file_bytes_; }
  bool is_seeded() const { return !options_.calibration; }
  /// Why there are no samples, if the model failed on the made-up ones.
  const std::string& seeded_failure() const { return seeded_failure_; }
  const std::vector<std::string>& sample_names() const { return sample_names_; }

  /// Runs the passes on `graph`, and converts it as the options say.
  Program converted(Graph& graph) const;

  /// Plays a graph with these inputs in float32, and calls `visit` after each of `samples`.
  void play_all(Graph& graph, const Samples& samples,
                const std::function<void(Player&)>& visit) const;

  /// In as many rounds as it takes to bound the memory.
  std::vector<Distribution> observe(const Graph& graph,
                                    const std::vector<Observation>& wanted) const;

  /// A program's outputs against those of the reference, on all the samples.
  std::vector<OutputError> errors_of(const Program& program) const;

  /// For a program made of a probing_graph, the largest OutputError::error that each of these
  /// layers causes alone, on a few of the samples.
  std::vector<double> sensitivities(const Program& probe, const std::vector<int64_t>& layers) const;

 private:
  void check_samples();
  void try_seeded_samples();
  Sample sample(size_t index) const;
  /// A decoder's samples are each a text of their own, and others are frames of one stream.
  void play(Player& player, const Sample& sample) const;

  Interface interface_;
  const ConvertOptions& options_;
  Finish finish_;
  Samples samples_;
  /// One for each output.
  std::vector<ErrorMeter> fresh_meters_;
  std::vector<std::string> sample_names_;
  std::string seeded_failure_;
  /// How many times its typical size the largest input is.
  double growth_ = 1;
  uint64_t reference_file_bytes_ = 0;
  std::optional<Model> reference_;
};

}  // namespace nnplay::converter
