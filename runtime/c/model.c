/* What model.h declares, over the code in libmodel.a. Do not edit it. */

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "model.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define TRY(call)                  \
  do {                             \
    model_status outcome = (call); \
    if (outcome) return outcome;   \
  } while (0)

enum { MOST_THREADS = 1024 };

#include "errors.h"

#include "shapes.h"

#include "tables.h"

int32_t CODE(stepwell_run)(void **arguments, void *pool);
void *CODE(stepwell_pool_create)(int64_t threads, void *scratch, int64_t scratch_bytes);
void CODE(stepwell_pool_destroy)(void *pool);

#include "machine.h"

#include "buffers.h"

#include "weights.h"

#include "instances.h"
