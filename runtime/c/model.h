/* The C interface of a model that Stepwell compiled. Do not edit it.
 *
 *     model_weights *weights;
 *     model_instance *instance;
 *     model_tensor output;
 *     if (model_load_weights("model.weights", &weights) ||
 *         model_create(weights, 0, &instance) ||
 *         model_set_input(instance, 0, pixels, sizeof pixels) ||
 *         model_run(instance) ||
 *         model_get_output(instance, 0, &output)) {
 *       fprintf(stderr, "%s\n", model_last_error());
 *       exit(1);
 *     }
 *     ... read output.data ...
 *     model_free(instance);
 *     model_free_weights(weights);
 *
 * An instance serves one thread at a time. Any number of instances can run at once, and share one
 * copy of the weights. A forked child can go on using the weights, and any instance that was not
 * running. No function prints or exits.
 */
#ifndef MODEL_H_INCLUDED
#define MODEL_H_INCLUDED

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when this interface changes. */
#define MODEL_API_VERSION 1

typedef enum model_status {
  MODEL_OK = 0,
  MODEL_ERROR_ARGUMENT = 1, /* a null pointer, or an index or thread count out of range */
  MODEL_ERROR_MEMORY = 2,   /* an allocation failed */
  MODEL_ERROR_FILE = 3,     /* the weights cannot be read */
  MODEL_ERROR_WEIGHTS = 4,  /* they are damaged, another model's, or of a newer format */
  MODEL_ERROR_CPU = 5,      /* this processor lacks instructions that the code uses */
  MODEL_ERROR_INPUT = 6,    /* an input is unset, or has the wrong size or shape */
  MODEL_ERROR_NOT_RUN = 7,  /* an output was asked for, and the last run failed or there was none */
  MODEL_ERROR_RUN = 8       /* the model found a fault, such as an index out of range */
} model_status;

typedef enum model_dtype {
  MODEL_BOOL = 0, /* one byte */
  MODEL_INT8 = 1,
  MODEL_INT16 = 2,
  MODEL_INT32 = 3,
  MODEL_INT64 = 4,
  MODEL_UINT8 = 5,
  MODEL_UINT16 = 6,
  MODEL_UINT32 = 7,
  MODEL_UINT64 = 8,
  MODEL_FLOAT16 = 9, /* IEEE 754 binary16 */
  MODEL_FLOAT32 = 10,
  MODEL_FLOAT64 = 11
} model_dtype;

/* An input or output. Its elements are dense and in row-major order. */
typedef struct model_tensor {
  const char *name; /* UTF-8 */
  model_dtype dtype;
  int rank;
  const int64_t *shape; /* in a description, -1 is a size that is known only while running */
  size_t bytes;         /* in a description, 0 if any size is -1 */
  const void *data;     /* in a description, null */
} model_tensor;

typedef struct model_weights model_weights;
typedef struct model_instance model_instance;

/* Errors */

/* What a status means, in general. */
const char *model_status_message(model_status status);

/* The details of this thread's last error. The text lasts until its next one. */
const char *model_last_error(void);

/* Descriptions, which need no weights and last as long as the program */

int model_input_count(void);
int model_output_count(void);

/* Null if the index is out of range. */
const model_tensor *model_describe_input(int index);
const model_tensor *model_describe_output(int index);

/* -1 if there is none of that name. */
int model_find_input(const char *name);
int model_find_output(const char *name);

/* NumPy's name, such as "float32", and the bytes of an element. Null and 0 for no dtype. */
const char *model_dtype_name(model_dtype dtype);
size_t model_dtype_size(model_dtype dtype);

/* Weights */

/* Read and check model.weights. On an error, *weights is null. */
model_status model_load_weights(const char *path, model_weights **weights);

/* The same from that file's content, which is copied. */
model_status model_copy_weights(const void *content, size_t bytes, model_weights **weights);

/* Their memory goes when the last instance that uses them has gone too. Null is ignored. */
void model_free_weights(model_weights *weights);

/* Instances */

/* Check the processor, and allocate inputs, outputs and workspace. On an error, *instance is null.
 *
 * `threads`, up to 1024, counts the caller of model_run. 0 means $STEPWELL_NUM_THREADS, or else the
 * cores that the process may use. The number does not change the results. Threads start at the
 * first run, and sleep between runs. */
model_status model_create(model_weights *weights, int threads, model_instance **instance);

/* Stop its threads and free its memory. Null is ignored. */
void model_free(model_instance *instance);

/* Copy in an input of fixed shape. `bytes` must be its size. It stays set for later runs. */
model_status model_set_input(model_instance *instance, int index, const void *data, size_t bytes);

/* The same for any input, given the shape of the data. */
model_status model_set_shaped_input(model_instance *instance, int index, const void *data,
                                    size_t bytes, int rank, const int64_t *shape);

/* Compute the outputs. After an error, the instance can be given other inputs and run again. */
model_status model_run(model_instance *instance);

/* An output of the last run, with its actual shape. Nothing is copied: `shape` and `data` last
 * until the instance is run again or freed. */
model_status model_get_output(const model_instance *instance, int index, model_tensor *output);

#ifdef __cplusplus
}
#endif

#endif
