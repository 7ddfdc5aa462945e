// A loaded file: checked once, then immutable and shared by its players.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "nnplay/nnplay.h"
#include "schema/element_type.h"
#include "schema/layer.h"
#include "schema/nnplay_generated.h"
#include "src/platform/file_bytes.h"
#include "src/sections.h"

namespace nnplay::player {

class Model {
 public:
  /// `name` is what messages call the file.
  Model(FileBytes file, std::string_view name, const nnp_load_options& options);
  Model(const Model&) = delete;

  const schema::Program& program() const { return program_; }
  uint32_t format_version() const { return sections_.format_version; }
  std::span<const std::byte> file() const { return file_.bytes(); }
  std::span<const std::byte> weights() const { return sections_.weights; }
  /// Whether the weights' pages arrive only when they are first read.
  bool mapped() const { return file_.mapped(); }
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

  FileBytes file_;
  Sections sections_;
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
