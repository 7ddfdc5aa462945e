/* nnplay's player: loads a .nnp file and runs it. C99.
 *
 * A model is immutable, and any number of threads may share it. A player holds one caller's memory;
 * it may move between threads, but serves one at a time.
 *
 * A call that can fail returns an error that the caller frees, or null on success. Strings are
 * UTF-8. The library never prints, aborts or throws.
 *
 * Later releases only add: functions, constants (so expect unknown codes and types), and fields at
 * the end of structs. Structs therefore begin with their size: set it to sizeof, and zero means the
 * default for every other field. A library refuses a struct that sets a field it does not have.
 *
 * Functions marked "real-time" allocate nothing, and on one thread take no lock and make no system
 * call, once the player is prepared for the shapes in use and as long as they succeed. That
 * does not hold for steps that run on oneDNN. */
#ifndef NNPLAY_NNPLAY_H
#define NNPLAY_NNPLAY_H

#include <stddef.h>
#include <stdint.h>

/* The release that this header belongs to. */
#define NNP_VERSION_MAJOR 1
#define NNP_VERSION_MINOR 1
#define NNP_VERSION_PATCH 0

#if defined(_WIN32) && defined(NNP_BUILDING)
#define NNP_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define NNP_API __attribute__((visibility("default")))
#else
#define NNP_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, as "major.minor.patch". */
NNP_API const char* nnp_version(void);

/* ---- Errors ---- */

typedef struct nnp_error nnp_error;

typedef int32_t nnp_code;
enum {
  NNP_OK = 0,
  NNP_INVALID_ARGUMENT = 1, /* a null pointer, a bad option */
  NNP_IO_ERROR = 2,         /* the file cannot be opened or read */
  NNP_INVALID_MODEL = 3,    /* not a .nnp file, or a damaged one */
  NNP_UNSUPPORTED = 4,      /* needs a newer nnplay, or another CPU */
  NNP_INVALID_INPUT = 5,    /* an input's type, shape or values do not suit the model */
  NNP_OUT_OF_MEMORY = 6,    /* the allocator, the caller's arena or the memory limit said no */
  NNP_BUFFER_TOO_SMALL = 7, /* one of the caller's output buffers */
  NNP_CANCELLED = 8,
  NNP_DEADLINE_EXCEEDED = 9,
  NNP_INTERNAL_ERROR = 10,
  NNP_MISSING_LAYER = 11, /* the file names a user's layer that the load was not given */
  NNP_LAYER_FAILED = 12,  /* a user's layer returned a failure */
  NNP_LIMIT_EXCEEDED = 13 /* on steps, registers or loop trips; the message names the option */
};

/* NNP_OK and "" for a null error. The message lives as long as the error. */
NNP_API nnp_code nnp_error_code(const nnp_error* error);
NNP_API const char* nnp_error_message(const nnp_error* error);
/* The bytes that would have sufficed, for NNP_BUFFER_TOO_SMALL and NNP_OUT_OF_MEMORY; else 0. */
NNP_API uint64_t nnp_error_bytes_needed(const nnp_error* error);
NNP_API void nnp_error_free(nnp_error* error);

/* ---- Tensors ---- */

/* Numbered as in ONNX. A bool is one byte, 0 or 1. */
typedef int32_t nnp_type;
enum {
  NNP_FLOAT32 = 1,
  NNP_UINT8 = 2,
  NNP_INT8 = 3,
  NNP_UINT16 = 4,
  NNP_INT16 = 5,
  NNP_INT32 = 6,
  NNP_INT64 = 7,
  NNP_BOOL = 9,
  NNP_FLOAT16 = 10,
  NNP_FLOAT64 = 11,
  NNP_UINT32 = 12,
  NNP_UINT64 = 13,
  NNP_BFLOAT16 = 16
};

/* Bytes per element, and NumPy's name; 0 and "unknown" for what is not a type. */
NNP_API uint32_t nnp_type_size(nnp_type type);
NNP_API const char* nnp_type_name(nnp_type type);

/* A borrowed view of a tensor. Its data needs no alignment and no padding. */
typedef struct nnp_tensor {
  uint32_t struct_size;
  nnp_type type;
  const void* data;
  uint64_t byte_size; /* how much may be read, from the lowest address that the view reaches */
  uint32_t rank;
  const int64_t* shape;
  const int64_t* byte_strides; /* null for dense, row-major */
} nnp_tensor;

/* ---- Models ---- */

typedef struct nnp_model nnp_model;

enum {
  NNP_LOAD_COPY = 1,   /* read a file or copy memory, as is the default */
  NNP_LOAD_BORROW = 2, /* use the caller's memory in place: 64-byte aligned, and kept alive */
  NNP_LOAD_VERIFY_WEIGHTS = 4, /* check mapped, borrowed or written weights too */
  NNP_LOAD_WITHOUT_LAYERS = 8, /* to be looked at: a missing layer fails only a run that needs it */
  /* Map a file: it loads at once, and processes share its pages. The caller promises that nobody
   * writes into it or cuts it short while the model lives. */
  NNP_LOAD_MAP = 16
};

/* A user's own layer. <nnplay/layer.h> defines it. */
typedef struct nnp_layer nnp_layer;

/* Loads the shared library at `path`, which runs its code, and gives the layers that it offers. No
 * folder is searched. The library and the list stay for the life of the process. The static
 * libnnplay has no loader, and gives NNP_UNSUPPORTED: link the layers into the program. */
NNP_API nnp_error* nnp_plugin_open(const char* path, const nnp_layer* const** layers,
                                   uint32_t* layer_count);

typedef struct nnp_load_options {
  uint32_t struct_size;
  uint32_t flags;
  /* For the layers that the file names. Each, but not the list, must outlive the model. */
  const nnp_layer* const* layers;
  uint32_t layer_count;
  /* A small file can describe a program that takes much memory to play. */
  uint64_t max_steps;     /* 250,000 by default */
  uint64_t max_registers; /* 4,000,000 by default */
} nnp_load_options;

/* `options` may be null. Unless the flags say otherwise, a file is read and memory is copied, the
 * weights are checked as they arrive, and the model does not depend on its source afterwards. */
NNP_API nnp_error* nnp_model_load(const char* path, const nnp_load_options* options,
                                  nnp_model** model);
NNP_API nnp_error* nnp_model_load_memory(const void* data, uint64_t size,
                                         const nnp_load_options* options, nnp_model** model);
/* For a file that is made, unpacked or decrypted, and need not exist twice: `write` is called once,
 * to fill `size` bytes of the model's own memory. It returns 0, or else the load is NNP_CANCELLED.
 */
typedef int32_t (*nnp_file_writer)(void* context, void* file, uint64_t size);
NNP_API nnp_error* nnp_model_load_written(uint64_t size, nnp_file_writer write, void* context,
                                          const nnp_load_options* options, nnp_model** model);
/* The model lives on until its last player is freed. */
NNP_API void nnp_model_free(nnp_model* model);

/* What the channels of a picture input hold. */
typedef int32_t nnp_pixels;
enum {
  NNP_PIXELS_NONE = 0,
  NNP_PIXELS_RGB = 1,
  NNP_PIXELS_BGR = 2,
  NNP_PIXELS_RGBA = 3,
  NNP_PIXELS_BGRA = 4,
  NNP_PIXELS_GRAY = 5,
  /* Frames of YUV 4:2:0, as uint8 [batch, height * 3 / 2, width, 1]: the plane of Y, and then pairs
   * of U and V (NV12), or the plane of U and that of V (I420). */
  NNP_PIXELS_NV12 = 6,
  NNP_PIXELS_I420 = 7
};

/* The ITU-R recommendation by which a frame's Y, U and V stand for colours. */
typedef int32_t nnp_yuv_matrix;
enum { NNP_YUV_BT601 = 0, NNP_YUV_BT709 = 1, NNP_YUV_BT2020 = 2 };

typedef int32_t nnp_yuv_range;
enum {
  NNP_YUV_LIMITED = 0, /* Y from 16 to 235, U and V from 16 to 240 */
  NNP_YUV_FULL = 1     /* all from 0 to 255 */
};

/* How a model brings a picture of any size to the size that its network takes. */
typedef int32_t nnp_fit;
enum {
  NNP_FIT_NONE = 0,
  NNP_FIT_STRETCH = 1,  /* each axis is scaled on its own */
  NNP_FIT_CROP = 2,     /* scaled until it covers that size; the middle is kept */
  NNP_FIT_LETTERBOX = 3 /* scaled until it just fits, in the middle of a border */
};

enum {
  /* An output whose rank differs between runs. The port has the largest, and a run that gives fewer
   * axes gives the port's last ones. nnp_player_output has the real rank. */
  NNP_PORT_RANK_VARIES = 1
};

/* An input, output or state of a model. Each array has `rank` entries. */
typedef struct nnp_port {
  uint32_t struct_size;
  nnp_type type;
  const char* name;
  uint32_t rank;
  nnp_pixels pixels;    /* set if it takes pictures, as uint8 [batch, height, width, channels] */
  const int64_t* shape; /* -1 for a dynamic axis */
  const int64_t* min_shape;
  const int64_t* max_shape;      /* INT64_MAX where there is no bound */
  const int64_t* typical_shape;  /* what the converter tuned for */
  const char* const* axis_names; /* "" where there is none */
  nnp_fit fit;
  int64_t fitted_height; /* what `fit` brings a picture to */
  int64_t fitted_width;
  uint64_t flags;            /* NNP_PORT_* */
  nnp_yuv_matrix yuv_matrix; /* for NV12 and I420 */
  nnp_yuv_range yuv_range;
} nnp_port;

/* One step of the model's program. */
typedef struct nnp_step {
  uint32_t struct_size;
  uint32_t node_count;
  const char* const* nodes; /* the ONNX nodes that it came from; none in a stripped file */
  const char* kind;         /* "conv", "matmul", "map", ... */
  const char* backend;      /* where the file places it: "native" or "onednn" */
  /* The user's layer that an "external" step calls. Null and 0 for the other kinds. */
  const char* layer_domain;
  const char* layer_name;
  uint32_t layer_version;
} nnp_step;

/* What these return lives as long as the model. An index out of range gives null. */
NNP_API uint32_t nnp_model_input_count(const nnp_model* model);
NNP_API uint32_t nnp_model_output_count(const nnp_model* model);
NNP_API const nnp_port* nnp_model_input(const nnp_model* model, uint32_t index);
NNP_API const nnp_port* nnp_model_output(const nnp_model* model, uint32_t index);
NNP_API uint32_t nnp_model_state_count(const nnp_model* model);
NNP_API const nnp_port* nnp_model_state(const nnp_model* model, uint32_t index);
NNP_API uint32_t nnp_model_step_count(const nnp_model* model);
NNP_API const nnp_step* nnp_model_step(const nnp_model* model, uint32_t index);
NNP_API uint32_t nnp_model_metadata_count(const nnp_model* model);
NNP_API const char* nnp_model_metadata_key(const nnp_model* model, uint32_t index);
/* Null if there is no such key. The value ends with a zero byte, which `size` (optional) leaves
 * out; it may hold others. */
NNP_API const char* nnp_model_metadata(const nnp_model* model, const char* key, uint64_t* size);
NNP_API const char* nnp_model_producer(const nnp_model* model);
NNP_API uint32_t nnp_model_format_version(const nnp_model* model);
NNP_API uint64_t nnp_model_weight_bytes(const nnp_model* model);
/* The whole file, as it was loaded. */
NNP_API const void* nnp_model_file(const nnp_model* model, uint64_t* size);

/* ---- Threads ---- */

/* The CPUs that this process may use, given its affinity and its container's quota. */
NNP_API uint32_t nnp_available_cpus(void);

/* Threads that several players can share. `threads` counts the caller, which works too. A run that
 * finds the pool taken goes ahead on its own thread. An idle pool uses no CPU. */
typedef struct nnp_pool nnp_pool;
NNP_API nnp_error* nnp_pool_create(uint32_t threads, nnp_pool** pool);
/* The same, but runs that find it taken start more such threads, until there are as many as CPUs.
 * A run that starts them is not real-time. */
NNP_API nnp_error* nnp_pool_create_shared(uint32_t threads, nnp_pool** pool);
/* The pool lives on until its last player is freed. */
NNP_API void nnp_pool_free(nnp_pool* pool);

/* ---- oneDNN ---- */

/* A file may place steps on oneDNN. The shared library then loads libnnplay_onednn.so from its own
 * folder. Without that plug-in, the steps run natively. */
typedef struct nnp_onednn nnp_onednn;

/* Defined in the plug-in, not in libnnplay. Null if it cannot work in this process. */
const nnp_onednn* nnp_onednn_plugin(void);

/* Chooses the plug-in for the players that are created from now on. A static build calls
 * nnp_register_onednn(nnp_onednn_plugin()). With null, none is used or loaded. */
NNP_API nnp_error* nnp_register_onednn(const nnp_onednn* plugin);

/* ---- Players ---- */

typedef struct nnp_player nnp_player;

typedef struct nnp_player_options {
  uint32_t struct_size;
  uint32_t threads; /* one by default. The results do not depend on it */
  nnp_pool* pool;   /* instead of threads of its own */
  /* "portable", "avx2", "avx512", "neon" or "simd128". By default the environment's NNPLAY_ISA, or
   * the CPU's best. */
  const char* isa;
  /* The caller's memory for the arena, 64-byte aligned. A run that needs more fails. */
  void* arena;
  uint64_t arena_size;
  /* Where the memory for tensors and scratch comes from. Give both functions or neither. */
  void* (*allocate)(void* context, uint64_t size, uint64_t alignment);
  void (*deallocate)(void* context, void* memory, uint64_t size);
  void* allocator_context;
  /* On that memory and on oneDNN's copies of weights, in bytes. By default, what the machine and
   * the container have free, or no limit on the caller's allocator. UINT64_MAX is no limit. */
  uint64_t memory_limit;
  /* Makes random operators repeatable. Without a seed, each player draws other numbers, and so does
   * its copy in the child of a fork. A node that has a seed of its own uses that. */
  uint64_t seed;
  uint32_t has_seed; /* if not 0, a `seed` of 0 is a seed too */
  /* Players that share the work on one model take different streams, and then draw different
   * numbers from the same seeds, be they this one or the nodes' own. */
  uint32_t seed_stream;
} nnp_player_options;

/* `options` may be null. */
NNP_API nnp_error* nnp_player_create(const nnp_model* model, const nnp_player_options* options,
                                     nnp_player** player);
NNP_API void nnp_player_free(nnp_player* player);

/* The name of the kernel set in use, and the threads that a run may use. */
NNP_API const char* nnp_player_isa(const nnp_player* player);
NNP_API uint32_t nnp_player_threads(const nnp_player* player);

/* Gets ready for inputs like these, given in the model's order: binds their shapes, allocates, and
 * touches every page. Their data may be null. Afterwards the outputs' shapes and the memory's size
 * can be queried. The first few branches on data are prepared both ways; a size that depends on
 * data (a count of detections) is left to the run that gets there. The states stay as they are.
 * Preparing is optional: a run does what it must. */
NNP_API nnp_error* nnp_player_prepare(nnp_player* player, const nnp_tensor* const* inputs,
                                      uint32_t input_count);

/* The caller's room for one output, which arrives dense. Null data leaves that output out. */
typedef struct nnp_buffer {
  uint32_t struct_size;
  void* data;
  uint64_t byte_size;
} nnp_buffer;

typedef struct nnp_run_options {
  uint32_t struct_size;
  uint32_t output_count;            /* 0, or the model's */
  const nnp_buffer* const* outputs; /* entries may be null */
  /* Both are looked at between steps, and within long ones. Any thread may stop the run by storing
   * 1 to *cancel, which it should do atomically. */
  uint64_t timeout_us;
  const volatile int32_t* cancel;
  uint32_t profile;        /* if not 0, time each step */
  uint64_t max_loop_trips; /* of all the run's loops together; 10,000,000 by default */
  /* Asked likewise, on the thread that called. Any answer but 0 cancels the run. */
  int32_t (*should_stop)(void* context);
  void* stop_context;
  /* Spares an output its copy. Asked on the thread that called, before the steps that write it,
   * when nnp_player_output has all the shapes. It gives null, or room for that output, aligned for
   * its type. The steps may keep anything there until the run succeeds. An output whose size
   * depends on its own data, or whose room overlaps an input or another output, may stay in the
   * player: nnp_player_output says where it is. */
  void* (*place_output)(void* context, uint32_t index);
  void* place_context;
} nnp_run_options;

/* Runs the model on inputs in its own order, and keeps no pointer to them. An input may be an
 * output of the previous run. `options` may be null. The player stays usable after a failure.
 * Real-time, without a timeout or a profile. */
NNP_API nnp_error* nnp_player_run(nnp_player* player, const nnp_tensor* const* inputs,
                                  uint32_t input_count, const nnp_run_options* options);

/* A dense output of the last run, valid until the player next runs, prepares or trims. After
 * preparing it has its shape and null data. Null if it is not known. Real-time. */
NNP_API const nnp_tensor* nnp_player_output(const nnp_player* player, uint32_t index);

/* The bytes of arena that the last shapes need, and all that is held for tensors, scratch and
 * oneDNN. */
NNP_API uint64_t nnp_player_arena_bytes(const nnp_player* player);
NNP_API uint64_t nnp_player_memory_bytes(const nnp_player* player);

/* Gives that memory back, but for what the states now fill. The next run allocates what it needs.
 */
NNP_API void nnp_player_trim(nnp_player* player);

/* ---- State ---- */

/* A model converted with --state, --stream or --decoder keeps tensors in a player between runs.
 *
 * A run that fails leaves them as they were, unless it had begun to overwrite them. Those states
 * are then lost: running and reading fail until they are reset or restored. A state that is only
 * appended to is never lost, nor is any by a timeout or by cancelling: a run that has begun to
 * overwrite one goes on to its end. NNP_BUFFER_TOO_SMALL comes after the run, which counts. */

/* Puts every state back to how it starts, and keeps its memory. Real-time. */
NNP_API void nnp_player_reset_states(nnp_player* player);

/* The state's shape now, valid as long as the player. Null for an index out of range. Real-time. */
NNP_API const int64_t* nnp_player_state_shape(const nnp_player* player, uint32_t index);

/* Copies a state to `data`, dense and row-major. Real-time. */
NNP_API nnp_error* nnp_player_read_state(nnp_player* player, uint32_t index, void* data,
                                         uint64_t byte_size);

/* Replaces a state with a copy of `value`, which may have any shape that its port allows.
 * Real-time, if the state has been that large before. */
NNP_API nnp_error* nnp_player_restore_state(nnp_player* player, uint32_t index,
                                            const nnp_tensor* value);

/* ---- Profiles ---- */

/* What is known of a step from its last binding, and its totals over the profiled runs. */
typedef struct nnp_step_profile {
  uint32_t struct_size;
  const char* description; /* its algorithm and sizes; "" if it has not been bound */
  uint64_t flops;          /* of one call, counted as the direct algorithm would do them */
  uint64_t calls;
  uint64_t total_ns;
  uint64_t min_ns;
  const char* backend; /* where it really runs; "" if it has not been bound */
} nnp_step_profile;

/* Valid until the next call on the player. Null for an index out of range. */
NNP_API const nnp_step_profile* nnp_player_step_profile(nnp_player* player, uint32_t index);

#ifdef __cplusplus
}
#endif

#endif
