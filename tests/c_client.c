/* A user of two models that test_c_output.py builds: `net`, of fixed shapes, and `ragged`.
 *
 * It reads x.raw, and y.raw with what `net` must make of that. It is C and C++ alike. */
#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "net.h"
#include "ragged.h"

#define EXPECT(condition) ((condition) ? (void)0 : give_up(__LINE__))

static void give_up(int line) {
  fprintf(stderr, "line %d\n%s\n%s\n", line, net_last_error(), ragged_last_error());
  exit(1);
}

enum { INSTANCES = 8 };
static float x[3 * 12 * 12], y[10];

static size_t read_into(void *place, size_t room, const char *path) {
  FILE *file = fopen(path, "rb");
  EXPECT(file);
  size_t bytes = fread(place, 1, room, file);
  fclose(file);
  return bytes;
}

/* The run on zeros shows that the right answer is not a stale one. */
static void expect_answer(net_instance *instance) {
  static const float zeros[3 * 12 * 12] = {0};
  net_tensor output;
  for (int real = 0; real < 2; real++) {
    EXPECT(!net_set_input(instance, 0, real ? x : zeros, sizeof x) && !net_run(instance));
    EXPECT(!net_get_output(instance, 0, &output) && output.bytes == sizeof y);
    EXPECT((memcmp(output.data, y, sizeof y) == 0) == real);
  }
}

static void *use_own_instance(void *weights) {
  net_instance *instance;
  EXPECT(!net_create((net_weights *)weights, 2, &instance));
  for (int k = 0; k < 3; k++) expect_answer(instance);
  EXPECT(!*net_last_error()); /* the main thread's errors are its own */
  net_free(instance);
  return NULL;
}

static void check_descriptions(void) {
  const net_tensor *data = net_describe_input(0);
  EXPECT(net_input_count() == 1 && net_output_count() == 1);
  EXPECT(!strcmp(data->name, "data") && data->dtype == NET_FLOAT32 && data->bytes == sizeof x);
  EXPECT(data->rank == 4 && data->shape[1] == 3 && data->shape[3] == 12 && !data->data);
  EXPECT(!net_describe_input(1) && !net_describe_input(-1) && !net_describe_output(1));
  EXPECT(net_find_output("fc") == 0 && net_find_input("fc") == -1 && net_find_input(NULL) == -1);
  const ragged_tensor *values = ragged_describe_input(ragged_find_input("x"));
  EXPECT(values->shape[0] == -1 && values->shape[1] == 3 && values->bytes == 0);
}

static void check_misuse(net_weights *weights) {
  net_instance *instance;
  net_weights *none = weights;
  net_tensor output;
  int64_t flat[] = {3 * 12 * 12};
  EXPECT(net_load_weights("absent", &none) == NET_ERROR_FILE && !none);
  EXPECT(net_load_weights("ragged.weights", &none) == NET_ERROR_WEIGHTS && !none);
  EXPECT(net_copy_weights(x, sizeof x, &none) == NET_ERROR_WEIGHTS);
  EXPECT(net_copy_weights(x, 0, &none) == NET_ERROR_WEIGHTS);
  EXPECT(net_create(NULL, 1, &instance) == NET_ERROR_ARGUMENT && !instance);
  EXPECT(net_create(weights, -1, &instance) == NET_ERROR_ARGUMENT);
  EXPECT(!net_create(weights, 0, &instance));
  EXPECT(net_run(instance) == NET_ERROR_INPUT && strstr(net_last_error(), "'data' has not been"));
  EXPECT(net_get_output(instance, 0, &output) == NET_ERROR_NOT_RUN);
  EXPECT(net_set_input(instance, 0, x, sizeof x - 4) == NET_ERROR_INPUT);
  EXPECT(net_set_shaped_input(instance, 0, x, sizeof x, 1, flat) == NET_ERROR_INPUT);
  EXPECT(net_set_input(instance, 1, x, sizeof x) == NET_ERROR_ARGUMENT);
  EXPECT(net_set_input(instance, 0, NULL, sizeof x) == NET_ERROR_ARGUMENT);
  EXPECT(net_run(NULL) == NET_ERROR_ARGUMENT);
  expect_answer(instance);
  EXPECT(net_get_output(instance, 1, &output) == NET_ERROR_ARGUMENT);
  net_free(instance);
  net_free(NULL);
  net_free_weights(NULL);
}

/* One instance, whose inputs and outputs grow and shrink, and which outlives failed runs. */
static void check_ragged(void) {
  static char content[1 << 16];
  static const int64_t counts[] = {2, 100, 1, 144, 7};
  ragged_weights *weights;
  ragged_instance *instance;
  ragged_tensor found;
  size_t bytes = read_into(content, sizeof content, "ragged.weights");
  EXPECT(!ragged_copy_weights(content, bytes, &weights) && !ragged_create(weights, 2, &instance));
  ragged_free_weights(weights);
  for (int k = 0; k < 5; k++) {
    int64_t shape[] = {counts[k], 3}, row = counts[k], positives = 0;
    unsigned char mask[144] = {0};
    size_t rows = (size_t)counts[k];
    for (size_t j = 0; j < 3 * rows; j++) positives += x[j] > 0;
    EXPECT(!ragged_set_shaped_input(instance, 0, x, 12 * rows, 2, shape));
    EXPECT(!ragged_set_shaped_input(instance, 1, mask, rows, 1, shape));
    EXPECT(!ragged_set_input(instance, 2, &row, sizeof row));
    EXPECT(ragged_run(instance) == RAGGED_ERROR_RUN);
    EXPECT(ragged_get_output(instance, 0, &found) == RAGGED_ERROR_NOT_RUN);
    row--;
    EXPECT(!ragged_set_input(instance, 2, &row, sizeof row) && !ragged_run(instance));
    EXPECT(!ragged_get_output(instance, 0, &found) && found.shape[1] == positives);
    EXPECT(found.bytes == 2 * sizeof row * (size_t)positives);
  }
  int64_t huge[] = {INT64_MAX / 2, 3}, negative[] = {-1, 3};
  EXPECT(ragged_set_shaped_input(instance, 0, x, 12, 2, huge) == RAGGED_ERROR_INPUT);
  EXPECT(ragged_set_shaped_input(instance, 0, x, 12, 2, negative) == RAGGED_ERROR_INPUT);
  ragged_free(instance);
}

static void check_fork(net_instance *instance) {
  int status;
  expect_answer(instance);
  pid_t child = fork();
  expect_answer(instance);
  if (!child) {
    net_free(instance);
    _exit(0);
  }
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

int main(void) {
  net_weights *weights;
  net_instance *instance;
  pthread_t threads[INSTANCES];
  EXPECT(read_into(x, sizeof x, "x.raw") && read_into(y, sizeof y, "y.raw"));
  check_descriptions();
  EXPECT(!net_load_weights("net.weights", &weights));
  check_misuse(weights);
  check_ragged();
  for (int k = 0; k < INSTANCES; k++)
    EXPECT(!pthread_create(&threads[k], NULL, use_own_instance, weights));
  for (int k = 0; k < INSTANCES; k++) pthread_join(threads[k], NULL);
  EXPECT(!net_create(weights, 2, &instance));
  net_free_weights(weights);
  if (!getenv("NO_FORK")) check_fork(instance);
  expect_answer(instance);
  net_free(instance);
  puts("done");
  return 0;
}
