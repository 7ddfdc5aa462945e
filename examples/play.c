/* Runs a model with one float32 input on a ramp from 0 to 1, and prints its first output.
 *
 *   cc play.c $(pkg-config --cflags --libs nnplay) -o play && ./play model.nnp */
#include <nnplay/nnplay.h>
#include <stdio.h>
#include <stdlib.h>

/* Reports and frees an error. Returns whether there was one. */
static int failed(nnp_error* error) {
  if (error == NULL) return 0;
  fprintf(stderr, "error: %s\n", nnp_error_message(error));
  nnp_error_free(error);
  return 1;
}

static int refuse(const char* reason) {
  fprintf(stderr, "error: %s\n", reason);
  return EXIT_FAILURE;
}

static size_t count_elements(const int64_t* shape, uint32_t rank) {
  size_t count = 1;
  for (uint32_t axis = 0; axis < rank; ++axis) count *= (size_t)shape[axis];
  return count;
}

static int play(const nnp_model* model, nnp_player* player) {
  const nnp_port* port = nnp_model_input(model, 0);
  if (port == NULL) return refuse("the model has no input");

  /* Any shape that the model allows would do. */
  const size_t count = count_elements(port->typical_shape, port->rank);
  float* values = calloc(count, sizeof(float));
  if (values == NULL) return refuse("out of memory");
  for (size_t i = 0; i < count; ++i) values[i] = (float)i / (float)count;

  const nnp_tensor input = {.struct_size = sizeof input,
                            .type = NNP_FLOAT32,
                            .data = values,
                            .byte_size = count * sizeof(float),
                            .rank = port->rank,
                            .shape = port->typical_shape};
  const nnp_tensor* inputs[] = {&input};
  nnp_error* error = nnp_player_run(player, inputs, 1, NULL);
  free(values); /* The player keeps no pointer to an input. */
  if (failed(error)) return EXIT_FAILURE;

  /* An output belongs to the player, until its next run. */
  const nnp_tensor* output = nnp_player_output(player, 0);
  if (output == NULL || output->type != NNP_FLOAT32) return refuse("the output is not float32");
  const float* results = output->data;
  const size_t result_count = count_elements(output->shape, output->rank);
  for (size_t i = 0; i < result_count; ++i) printf("%g\n", results[i]);
  return EXIT_SUCCESS;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL.nnp\n", argv[0]);
    return 2;
  }
  nnp_model* model = NULL;
  if (failed(nnp_model_load(argv[1], NULL, &model))) return EXIT_FAILURE;

  const nnp_player_options options = {.struct_size = sizeof options,
                                      .threads = nnp_available_cpus()};
  nnp_player* player = NULL;
  int status = EXIT_FAILURE;
  if (!failed(nnp_player_create(model, &options, &player))) {
    status = play(model, player);
    nnp_player_free(player);
  }
  nnp_model_free(model);
  return status;
}
