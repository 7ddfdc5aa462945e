/* A layer of your own: a shape rule and a kernel that stand for an ONNX operator. C99.
 *
 * The converter calls the rule with shapes that may be expressions. The player calls it again with
 * numbers whenever the shapes change, and refuses a file that disagrees with it. So whatever the
 * rule has checked or said, the kernel may rely on, even if the file is not trusted. What the rule
 * has not checked (a type, a rank, an attribute's length or range) may be anything.
 *
 * Both must depend on their arguments alone, and may be called from several threads at once. A
 * layer whose inputs are constant may run at conversion, and one whose outputs are unused not at
 * all. Neither may throw; if neither allocates, a run does not.
 *
 * Both return null, or a message that says what is wrong. It is copied at once: a literal will do,
 * or text in the kernel's scratch.
 *
 * A layer calls nothing in libnnplay and need not link it. Structs begin with their size, and grow
 * only at their end. */
#ifndef NNPLAY_LAYER_H
#define NNPLAY_LAYER_H

#include <string.h>

#include "nnplay/nnplay.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  NNP_LAYER_MAX_OPERANDS = 256, /* inputs, and likewise outputs */
  NNP_LAYER_MAX_RANK = 12
};

/* ---- Attributes ---- */

/* An attribute of the ONNX node. A single number or string is a list of one. */
typedef struct nnp_attribute {
  uint32_t struct_size;
  uint32_t int_count;
  uint32_t float_count;
  uint32_t string_count;
  const char* name;
  const int64_t* ints;
  const float* floats;
  const char* const* strings; /* each ends with a zero byte, and may hold others */
  const uint64_t* string_sizes;
  const nnp_tensor* tensor; /* dense and aligned for its type; null if it is not a tensor */
} nnp_attribute;

/* A list that ends with null. */
typedef const nnp_attribute* const* nnp_attributes;

/* Null if the node does not have it. */
static inline const nnp_attribute* nnp_attribute_find(nnp_attributes list, const char* name) {
  while (*list && strcmp((*list)->name, name) != 0) ++list;
  return *list;
}

/* These give `fallback` unless the attribute is one such value. An integer serves as a float. */
static inline int64_t nnp_attribute_int(nnp_attributes list, const char* name, int64_t fallback) {
  const nnp_attribute* found = nnp_attribute_find(list, name);
  return found && found->int_count == 1 ? found->ints[0] : fallback;
}

static inline float nnp_attribute_float(nnp_attributes list, const char* name, float fallback) {
  const nnp_attribute* found = nnp_attribute_find(list, name);
  if (found && found->int_count == 1) return (float)found->ints[0];
  return found && found->float_count == 1 ? found->floats[0] : fallback;
}

static inline const char* nnp_attribute_string(nnp_attributes list, const char* name,
                                               const char* fallback) {
  const nnp_attribute* found = nnp_attribute_find(list, name);
  return found && found->string_count == 1 ? found->strings[0] : fallback;
}

/* ---- The shape rule ---- */

/* A size. From NNP_DIM_LOWEST up it is that number. Below, it stands for an expression in sizes
 * that are known only at run time: compute with nnp_rule.dim, never with C's operators. */
typedef int64_t nnp_dim;
#define NNP_DIM_LOWEST (-(INT64_C(1) << 32))

typedef int32_t nnp_dim_op;
enum {
  NNP_DIM_ADD = 1,
  NNP_DIM_SUB = 2,
  NNP_DIM_MUL = 3,
  NNP_DIM_DIV = 4, /* rounds down; 0 for a divisor of 0 */
  NNP_DIM_MIN = 5,
  NNP_DIM_MAX = 6,
  NNP_DIM_LESS = 7, /* 1 or 0, as is the next */
  NNP_DIM_EQUAL = 8
};

/* What a rule knows of an input. One of float16 or bfloat16 arrives as float32. */
typedef struct nnp_rule_input {
  uint32_t struct_size;
  nnp_type type;
  uint32_t rank;
  const nnp_dim* shape;
} nnp_rule_input;

typedef struct nnp_rule nnp_rule;
struct nnp_rule {
  uint32_t struct_size;
  uint32_t input_count; /* up to the last that is present */
  /* How many outputs the node has. The rule may add more, and the kernel gets room for all. */
  uint32_t output_count;
  /* An entry for each required and optional input; null for an optional one that is absent. */
  const nnp_rule_input* const* inputs;
  nnp_attributes attributes;
  void* user_data;

  nnp_dim (*dim)(nnp_rule* rule, nnp_dim_op op, nnp_dim x, nnp_dim y);
  /* Refuses the inputs, at conversion or in a run, if `condition` is 0. The rule itself goes on. */
  void (*require)(nnp_rule* rule, nnp_dim condition, const char* message);
  /* Says what the next output is. The shape is copied. */
  void (*add_output)(nnp_rule* rule, nnp_type type, uint32_t rank, const nnp_dim* shape);
  /* Asks for working memory. The last request counts. */
  void (*need_scratch)(nnp_rule* rule, nnp_dim bytes);
};

/* ---- The kernel ---- */

/* Tensors are dense, row-major and aligned for their type. An output overlaps nothing else. */
typedef struct nnp_call_input {
  uint32_t struct_size;
  nnp_type type;
  uint32_t rank;
  const int64_t* shape;
  int64_t count; /* of elements */
  const void* data;
} nnp_call_input;

typedef struct nnp_call_output {
  uint32_t struct_size;
  nnp_type type;
  uint32_t rank;
  const int64_t* shape;
  int64_t count;
  void* data; /* the kernel must write all of it */
} nnp_call_output;

typedef struct nnp_call {
  uint32_t struct_size;
  uint32_t input_count;
  uint32_t output_count;
  const nnp_call_input* const* inputs; /* as the rule's */
  const nnp_call_output* const* outputs;
  nnp_attributes attributes;
  void* user_data;
  void* scratch; /* 8-byte aligned. It keeps nothing from one call to the next */
} nnp_call;

/* ---- The layer ---- */

struct nnp_layer {
  uint32_t struct_size;
  /* The first opset of its domain that it serves. A node gets the highest version that its opset
   * allows, and a converted file needs exactly that one. */
  uint32_t version;
  const char* domain; /* null for ONNX's own */
  const char* name;
  uint32_t required_inputs;
  uint32_t optional_inputs; /* those that may follow them */
  const char* (*rule)(nnp_rule* rule);
  /* Not called if every output is empty. */
  const char* (*kernel)(const nnp_call* call);
  void* user_data;
  /* The name of this struct in C, which generated C declares `extern`. Nothing else needs it. */
  const char* symbol;
};

/* ---- Plug-ins ---- */

/* Makes a shared library a plug-in: write NNP_PLUGIN(&first, &second) in one of its files. The
 * function is weak, so that the sources of several plug-ins can be linked into one program. */
#define NNP_PLUGIN(...)                                            \
  NNP_PLUGIN_API const nnp_layer* const* nnp_plugin_layers(void);  \
  NNP_PLUGIN_API const nnp_layer* const* nnp_plugin_layers(void) { \
    static const nnp_layer* const layers[] = {__VA_ARGS__, NULL};  \
    return layers;                                                 \
  }

#ifdef __cplusplus
#define NNP_PLUGIN_LINKAGE extern "C"
#else
#define NNP_PLUGIN_LINKAGE
#endif

#if defined(_WIN32)
#define NNP_PLUGIN_API NNP_PLUGIN_LINKAGE __declspec(dllexport)
#elif defined(__GNUC__)
#define NNP_PLUGIN_API NNP_PLUGIN_LINKAGE __attribute__((weak, visibility("default")))
#else
#define NNP_PLUGIN_API NNP_PLUGIN_LINKAGE
#endif

#ifdef __cplusplus
}
#endif

#endif
