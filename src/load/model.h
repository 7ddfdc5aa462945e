// A loaded file: checked once, then immutable and shared by its players.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "nnplay/nnplay.h"
#include "schema/element_type.h"
#include "schema/layer.h"
#include "schema/nnplay_generated.h"
#include "src/load/model_file.h"

namespace nnplay::player {

class Model {
 public:
  Model(ModelFile file, const nnp_load_options& options);
  Model(const Model&) = delete;

  const schema::Program& program() const { return program_; }
  uint32_t format_version() const { return file_.sections.format_version; }
  std::span<const std::byte> file() const { return file_.storage.bytes(); }
  std::span<const std::byte> weights() const { return file_.sections.weights; }
  /// Whether the weights' pages arrive only when they are first read.
  bool mapped() const { return file_.storage.mapped(); }
  /// For a player's memory of this size. Where huge pages are slow to come, they are worth the wait
  /// only for more memory than the weights take.
  Pages pages_for(uint64_t size) const {
    return size <= weights().size() ? file_.pages : Pages::Huge;
  }
  Layers layers() const { return layers_; }

  std::span<const nnp_port> inputs() const { return inputs_; }
  std::span<const nnp_port> outputs() const { return outputs_; }
  std::span<const nnp_port> states() const { return states_; }
  /// Those of all the segments, in the file's order.
  std::span<const nnp_step> steps() const { return steps_; }

 private:
  /// What a port's description points to.
  struct PortAxes {
    std::array<int64_t, kMaxRank> shape, min, max, typical;
    std::array<const char*, kMaxRank> names;
  };

  nnp_port describe_port(const schema::Port& port);
  void describe_steps();

  ModelFile file_;
  const schema::Program& program_;
  std::vector<const nnp_layer*> layers_;
  std::vector<PortAxes> port_axes_;
  std::vector<nnp_port> inputs_;
  std::vector<nnp_port> outputs_;
  std::vector<nnp_port> states_;
  std::vector<const char*> node_names_;
  std::vector<nnp_step> steps_;
};

}  // namespace nnplay::player
