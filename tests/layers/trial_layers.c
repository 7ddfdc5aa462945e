/* Layers that between them use all of layer.h, rightly and wrongly. A golden file of tests/format
 * calls `differences` and `echo`, so those must keep their meaning. */
#include <math.h>
#include <nnplay/layer.h>

/* y[.., i] = x[.., i + 1] - x[.., i] + bias[i], times its user data; and how many are positive.
 * Input 1 is ignored, so that an absent input can come before one that is present. */
static const char* differences_rule(nnp_rule* rule) {
  const nnp_rule_input* x = rule->inputs[0];
  const nnp_rule_input* bias = rule->inputs[2];
  if (x->type != NNP_FLOAT32 || x->rank == 0) return "x must be float32 {with axes}";
  nnp_dim shape[NNP_LAYER_MAX_RANK];
  memcpy(shape, x->shape, x->rank * sizeof *shape);
  const nnp_dim width = shape[x->rank - 1] = rule->dim(rule, NNP_DIM_SUB, shape[x->rank - 1], 1);
  if (bias) {
    if (bias->type != NNP_FLOAT32 || bias->rank != 1) return "the bias must be a float32 vector";
    rule->require(rule, rule->dim(rule, NNP_DIM_EQUAL, bias->shape[0], width), "a {bad} bias");
  }
  rule->add_output(rule, NNP_FLOAT32, x->rank, shape);
  rule->add_output(rule, NNP_INT64, 0, NULL);
  rule->need_scratch(rule, rule->dim(rule, NNP_DIM_MUL, x->shape[x->rank - 1], sizeof(double)));
  return NULL;
}

static const char* differences_kernel(const nnp_call* call) {
  const float* x = call->inputs[0]->data;
  const float* bias = call->inputs[2] ? call->inputs[2]->data : NULL;
  float* y = call->outputs[0]->data;
  int64_t* positive = call->outputs[1]->data;
  double* row = call->scratch;
  const int64_t width = call->inputs[0]->shape[call->inputs[0]->rank - 1];
  *positive = 0;
  for (int64_t first = 0; first < call->inputs[0]->count; first += width) {
    for (int64_t i = 0; i < width; ++i) row[i] = x[first + i];
    for (int64_t i = 0; i + 1 < width; ++i, ++y) {
      *y = (float)(row[i + 1] - row[i] + (bias ? bias[i] : 0)) * *(const float*)call->user_data;
      if (isnan(*y)) return "x has a NaN";
      *positive += *y > 0;
    }
  }
  return NULL;
}

/* Gives its attributes back: `ints`, `floats`, `strings` joined with their zeros, and `tensor`. */
static const char* echo_rule(nnp_rule* rule) {
  const nnp_attribute* ints = nnp_attribute_find(rule->attributes, "ints");
  const nnp_attribute* floats = nnp_attribute_find(rule->attributes, "floats");
  const nnp_attribute* strings = nnp_attribute_find(rule->attributes, "strings");
  const nnp_attribute* tensor = nnp_attribute_find(rule->attributes, "tensor");
  if (!ints || !floats || !strings || !tensor || !tensor->tensor) return "an attribute is missing";
  nnp_dim counts[] = {ints->int_count, floats->float_count, 0};
  for (uint32_t i = 0; i < strings->string_count; ++i) {
    counts[2] += (nnp_dim)strings->string_sizes[i] + 1;
  }
  rule->add_output(rule, NNP_INT64, 1, &counts[0]);
  rule->add_output(rule, NNP_FLOAT32, 1, &counts[1]);
  rule->add_output(rule, NNP_UINT8, 1, &counts[2]);
  rule->add_output(rule, tensor->tensor->type, tensor->tensor->rank, tensor->tensor->shape);
  return NULL;
}

static char* append(void* to, const void* from, uint64_t size) {
  return size > 0 ? (char*)memcpy(to, from, size) + size : to;
}

static const char* echo_kernel(const nnp_call* call) {
  const nnp_attribute* ints = nnp_attribute_find(call->attributes, "ints");
  const nnp_attribute* floats = nnp_attribute_find(call->attributes, "floats");
  const nnp_attribute* strings = nnp_attribute_find(call->attributes, "strings");
  const nnp_tensor* tensor = nnp_attribute_find(call->attributes, "tensor")->tensor;
  append(call->outputs[0]->data, ints->ints, ints->int_count * sizeof(int64_t));
  append(call->outputs[1]->data, floats->floats, floats->float_count * sizeof(float));
  char* text = call->outputs[2]->data;
  for (uint32_t i = 0; i < strings->string_count; ++i) {
    text = append(text, strings->strings[i], strings->string_sizes[i] + 1);
  }
  append(call->outputs[3]->data, tensor->data, tensor->byte_size);
  return NULL;
}

/* Makes the mistake that its attribute names. */
static const char* careless_rule(nnp_rule* rule) {
  const char* mistake = nnp_attribute_string(rule->attributes, "mistake", "");
  nnp_dim extent = rule->inputs[0]->shape[0];
  if (strcmp(mistake, "add") == 0) extent += 1;
  if (strcmp(mistake, "multiply") == 0) extent *= 2;
  if (strcmp(mistake, "negate") == 0) extent = -extent;
  if (strcmp(mistake, "compare") == 0) extent = extent > 2 ? 2 : 1;
  if (strcmp(mistake, "negative") == 0) extent = -1;
  if (strcmp(mistake, "silent") == 0) return NULL;
  rule->add_output(rule, strcmp(mistake, "type") == 0 ? 8 : NNP_FLOAT32, 1, &extent);
  return NULL;
}

static const char* careless_kernel(const nnp_call* call) {
  (void)call;
  return "it was run";
}

static float plus = 1;
static float minus = -1;

/* clang-format off */
const nnp_layer differences = {sizeof(nnp_layer), 2, "trial", "Differences", 1, 2,
                               differences_rule, differences_kernel, &plus, "differences"};
const nnp_layer negated = {sizeof(nnp_layer), 4, "trial", "Differences", 1, 2,
                           differences_rule, differences_kernel, &minus, "negated"};
const nnp_layer echo = {sizeof(nnp_layer), 1, "trial", "*/ Echo \"?\?/\n", 0, 1,
                        echo_rule, echo_kernel, NULL, "echo"};
const nnp_layer careless = {sizeof(nnp_layer), 1, "trial", "Careless", 1, 0,
                            careless_rule, careless_kernel, NULL, "a; int b"};
/* clang-format on */

NNP_PLUGIN(&differences, &negated, &echo, &careless)
