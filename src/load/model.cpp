#include "src/load/model.h"

#include "schema/fields.h"
#include "src/load/layers.h"
#include "src/load/verify.h"
#include "src/steps/kinds.h"

namespace nnplay::player {

Model::Model(ModelFile file, const nnp_load_options& options)
    : file_(std::move(file)),
      program_(verify_program(file_.sections.program, options)),
      layers_(options.layers, options.layers + options.layer_count) {
  check_layers(program_, layers_, (options.flags & NNP_LOAD_WITHOUT_LAYERS) != 0);
  const auto& states = items(program_.states());
  // So that none moves.
  port_axes_.reserve(program_.inputs()->size() + program_.outputs()->size() + states.size());
  for (const schema::Port* port : *program_.inputs()) inputs_.push_back(describe_port(*port));
  for (const schema::Port* port : *program_.outputs()) outputs_.push_back(describe_port(*port));
  for (const schema::State* state : states) states_.push_back(describe_port(*state->port()));
  describe_steps();
}

nnp_port Model::describe_port(const schema::Port& port) {
  PortAxes& axes = port_axes_.emplace_back();
  const uint32_t rank = port.shape()->size();
  for (uint32_t i = 0; i < rank; ++i) {
    const schema::Dimension& axis = *port.shape()->Get(i);
    const bool fixed = axis.min() == axis.max();
    axes.shape[i] = fixed ? axis.min() : -1;
    axes.min[i] = axis.min();
    axes.max[i] = axis.max();
    axes.typical[i] = std::clamp(axis.typical(), axis.min(), axis.max());
    axes.names[i] = text(axis.name());
  }
  return {.struct_size = sizeof(nnp_port),
          .type = static_cast<nnp_type>(port.type()),
          .name = port.name()->c_str(),
          .rank = rank,
          .pixels = static_cast<nnp_pixels>(port.pixels()),
          .shape = axes.shape.data(),
          .min_shape = axes.min.data(),
          .max_shape = axes.max.data(),
          .typical_shape = axes.typical.data(),
          .axis_names = axes.names.data(),
          .fit = static_cast<nnp_fit>(port.fit()),
          .fitted_height = port.fitted_height(),
          .fitted_width = port.fitted_width(),
          .flags = port.rank_varies() ? uint64_t{NNP_PORT_RANK_VARIES} : 0,
          .yuv_matrix = static_cast<nnp_yuv_matrix>(port.yuv_matrix()),
          .yuv_range = static_cast<nnp_yuv_range>(port.yuv_range())};
}

void Model::describe_steps() {
  const auto* names = program_.node_names();
  for (const schema::Segment* segment : *program_.segments()) {
    for (const schema::Step* step : items(segment->steps())) {
      const auto& nodes = items(names != nullptr ? step->nodes() : nullptr);
      for (const uint32_t node : nodes) node_names_.push_back(names->Get(node)->c_str());
      steps_.push_back({.struct_size = sizeof(nnp_step),
                        .node_count = nodes.size(),
                        .kind = kind_of(*step).name,
                        .backend = name_of_backend(step->backend())});
      if (const schema::External* layer = step->operation_as_External()) {
        steps_.back().layer_domain = text(layer->domain());
        steps_.back().layer_name = text(layer->name());
        steps_.back().layer_version = layer->version();
      }
    }
  }
  // Only now have the names stopped moving.
  const char* const* next = node_names_.data();
  for (nnp_step& step : steps_) {
    step.nodes = next;
    next += step.node_count;
  }
}

}  // namespace nnplay::player
