/* Maxout as a kernel: the largest of each `pieces` neighbours along the last axis. */
#include <math.h>
#include <nnplay/layer.h>

static const char* maxout_rule(nnp_rule* rule) {
  const nnp_rule_input* x = rule->inputs[0];
  const int64_t pieces = nnp_attribute_int(rule->attributes, "pieces", 2);
  if (x->type != NNP_FLOAT32 || x->rank == 0) return "x must be float32, with at least one axis";
  if (pieces < 1) return "pieces must be at least 1";

  const nnp_dim width = x->shape[x->rank - 1];
  const nnp_dim groups = rule->dim(rule, NNP_DIM_DIV, width, pieces);
  const nnp_dim covered = rule->dim(rule, NNP_DIM_MUL, groups, pieces);
  rule->require(rule, rule->dim(rule, NNP_DIM_EQUAL, covered, width),
                "the last axis must be a multiple of pieces");

  nnp_dim shape[NNP_LAYER_MAX_RANK];
  memcpy(shape, x->shape, x->rank * sizeof *shape);
  shape[x->rank - 1] = groups;
  rule->add_output(rule, NNP_FLOAT32, x->rank, shape);
  return NULL;
}

static const char* maxout_kernel(const nnp_call* call) {
  const int64_t pieces = nnp_attribute_int(call->attributes, "pieces", 2);
  const float* x = call->inputs[0]->data;
  float* y = call->outputs[0]->data;
  for (int64_t i = 0; i < call->outputs[0]->count; ++i, x += pieces) {
    y[i] = x[0];
    for (int64_t j = 1; j < pieces; ++j) {
      if (x[j] > y[i] || isnan(x[j])) y[i] = x[j];
    }
  }
  return NULL;
}

const nnp_layer maxout_layer = {.struct_size = sizeof(nnp_layer),
                                .version = 1,
                                .domain = "com.example",
                                .name = "Maxout",
                                .required_inputs = 1,
                                .rule = maxout_rule,
                                .kernel = maxout_kernel,
                                .symbol = "maxout_layer"};

NNP_PLUGIN(&maxout_layer)
