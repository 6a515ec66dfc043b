/* Descriptions and instances */

enum { TENSOR_COUNT = INPUT_COUNT + OUTPUT_COUNT };

static int find(const char *name, const signature *among, int count) {
  for (int index = 0; name && index < count; index++)
    if (!strcmp(name, among[index].tensor.name)) return index;
  return -1;
}

int model_input_count(void) { return INPUT_COUNT; }
int model_output_count(void) { return OUTPUT_COUNT; }
int model_find_input(const char *name) { return find(name, signatures, INPUT_COUNT); }
int model_find_output(const char *name) {
  return find(name, signatures + INPUT_COUNT, OUTPUT_COUNT);
}

const model_tensor *model_describe_input(int index) {
  return index >= 0 && index < INPUT_COUNT ? &signatures[index].tensor : NULL;
}

const model_tensor *model_describe_output(int index) {
  return index >= 0 && index < OUTPUT_COUNT ? &signatures[INPUT_COUNT + index].tensor : NULL;
}

typedef struct {
  buffer memory; /* for an output that the code sizes, a slot and then the shape */
  int64_t shape[MOST_AXES];
  bool is_set;
} argument;

struct model_instance {
  model_weights *weights;
  void *pool;
  buffer workspace, scratch;
  argument arguments[TENSOR_COUNT + 1]; /* here and below, 1 more because C has no empty arrays */
  bool has_run;
};

static bool is_fixed(const model_tensor *tensor) {
  for (int axis = 0; axis < tensor->rank; axis++)
    if (tensor->shape[axis] < 0) return false;
  return true;
}

static model_status equip(model_instance *self, int threads) {
  for (int k = 0; k < TENSOR_COUNT; k++) {
    const model_tensor *tensor = &signatures[k].tensor;
    uint64_t slot_bytes = sizeof(int64_t) * (size_t)(SLOT_WORDS + tensor->rank);
    TRY(reserve(&self->arguments[k].memory, signatures[k].sizes ? tensor->bytes : slot_bytes,
                USES_VTA));
  }
  TRY(reserve(&self->workspace, WORKSPACE_BYTES, USES_VTA));
  TRY(reserve(&self->scratch, (uint64_t)threads * SCRATCH_BYTES, false));
  self->pool = CODE(stepwell_pool_create)(threads, self->scratch.data, SCRATCH_BYTES);
  return self->pool ? MODEL_OK : fail(MODEL_ERROR_MEMORY, "cannot allocate the thread pool");
}

model_status model_create(model_weights *weights, int threads, model_instance **instance) {
  if (instance) *instance = NULL;
  if (!weights || !instance) return null_given(__func__);
  TRY(check_cpu());
  TRY(settle_threads(&threads));
  model_instance *self = calloc(1, sizeof *self);
  if (!self) return fail(MODEL_ERROR_MEMORY, "cannot allocate an instance");
  __atomic_add_fetch(&weights->users, 1, __ATOMIC_RELAXED);
  self->weights = weights;
  model_status status = equip(self, threads);
  if (status) model_free(self);
  else *instance = self;
  return status;
}

/* A slot is an address and a capacity. The code allocates its memory, and the instance frees it. */
static void *address_in(const buffer *slots, int word) {
  void *address = NULL;
  if (slots->data) memcpy(&address, slots->data + sizeof(int64_t) * (size_t)word, sizeof address);
  return address;
}

void model_free(model_instance *self) {
  if (!self) return;
  if (self->pool) CODE(stepwell_pool_destroy)(self->pool);
  for (int k = 0; k < TENSOR_COUNT; k++) {
    if (!signatures[k].sizes) free(address_in(&self->arguments[k].memory, 0));
    release(&self->arguments[k].memory);
  }
  for (int word = 0; word < WORKSPACE_SLOT_WORDS; word += SLOT_WORDS)
    free(address_in(&self->workspace, word));
  release(&self->workspace);
  release(&self->scratch);
  model_free_weights(self->weights);
  free(self);
}

static model_status none_numbered(int index, int count, const char *kind) {
  return fail(MODEL_ERROR_ARGUMENT, "the model has %d %s(s), so none is numbered %d", count, kind,
              index);
}

static bool may_have(const model_tensor *tensor, int rank, const int64_t *shape) {
  if (rank != tensor->rank) return false;
  for (int axis = 0; axis < rank; axis++) {
    int64_t fixed = tensor->shape[axis], given = shape[axis];
    if (fixed < 0 ? given < 0 || given > LARGEST_SYMBOL : given != fixed) return false;
  }
  return true;
}

model_status model_set_shaped_input(model_instance *self, int index, const void *data, size_t bytes,
                                    int rank, const int64_t *shape) {
  const model_tensor *tensor = model_describe_input(index);
  if (!self || (bytes && !data) || (rank && !shape)) return null_given(__func__);
  if (!tensor) return none_numbered(index, INPUT_COUNT, "input");
  argument *input = &self->arguments[index];
  if (!may_have(tensor, rank, shape)) {
    phrase given = listed(rank, shape);
    return fail(MODEL_ERROR_INPUT, "input '%s' must have shape %s, but has %s", tensor->name,
                signatures[index].shape_text, given.text);
  }
  if (bytes != bytes_of(tensor, shape)) {
    phrase given = listed(rank, shape);
    return fail(MODEL_ERROR_INPUT, "input '%s' of %s %s must have %" PRIu64 " bytes, but has %zu",
                tensor->name, dtypes[tensor->dtype].name, given.text, bytes_of(tensor, shape),
                bytes);
  }
  TRY(reserve(&input->memory, bytes, USES_VTA));
  if (bytes) memcpy(input->memory.data, data, bytes);
  if (tensor->dtype == MODEL_BOOL) /* the code expects only 0 and 1 */
    for (size_t k = 0; k < bytes; k++) input->memory.data[k] = input->memory.data[k] != 0;
  for (int axis = 0; axis < rank; axis++) input->shape[axis] = shape[axis];
  input->is_set = true;
  return MODEL_OK;
}

model_status model_set_input(model_instance *self, int index, const void *data, size_t bytes) {
  const model_tensor *tensor = model_describe_input(index);
  if (!self || (bytes && !data)) return null_given(__func__);
  if (!tensor) return none_numbered(index, INPUT_COUNT, "input");
  if (!is_fixed(tensor))
    return fail(MODEL_ERROR_INPUT, "input '%s' has shape %s, so its sizes must be given too",
                tensor->name, signatures[index].shape_text);
  return model_set_shaped_input(self, index, data, bytes, tensor->rank, tensor->shape);
}

static phrase listed_symbols(const int64_t *symbols) {
  phrase list = {""};
  for (int k = 0; k < SYMBOL_COUNT; k++)
    append(&list, "%s%s = %" PRId64, k ? ", " : "", symbol_sources[k].name, symbols[k]);
  return list;
}

/* Read the symbols from the shapes of the inputs, which must agree, and size the outputs. */
static model_status bind_symbols(model_instance *self, int64_t *symbols) {
  for (int k = 0; k < SYMBOL_COUNT; k++)
    symbols[k] = self->arguments[symbol_sources[k].input].shape[symbol_sources[k].axis];
  for (int k = 0; k < INPUT_COUNT; k++) {
    const model_tensor *tensor = &signatures[k].tensor;
    int64_t expected[MOST_AXES], *shape = self->arguments[k].shape;
    if (!evaluate_shape(&signatures[k], symbols, expected) ||
        memcmp(expected, shape, sizeof *shape * (size_t)tensor->rank)) {
      phrase sizes = listed_symbols(symbols), given = listed(tensor->rank, shape);
      return fail(MODEL_ERROR_INPUT, "input '%s' must have shape %s, with %s, but has %s",
                  tensor->name, signatures[k].shape_text, sizes.text, given.text);
    }
  }
  for (int k = INPUT_COUNT; k < TENSOR_COUNT; k++) {
    argument *output = &self->arguments[k];
    if (!signatures[k].sizes) continue;
    if (!evaluate_shape(&signatures[k], symbols, output->shape)) {
      phrase sizes = listed_symbols(symbols);
      return fail(MODEL_ERROR_INPUT, "with %s, output '%s' has no shape", sizes.text,
                  signatures[k].tensor.name);
    }
    TRY(reserve(&output->memory, bytes_of(&signatures[k].tensor, output->shape), USES_VTA));
  }
  return MODEL_OK;
}

model_status model_run(model_instance *self) {
  int64_t symbols[SYMBOL_COUNT + 1] = {0};
  void *words[TENSOR_COUNT + 2 + SYMBOL_COUNT], **word = words;
  if (!self) return null_given(__func__);
  self->has_run = false;
  for (int k = 0; k < INPUT_COUNT; k++)
    if (!self->arguments[k].is_set)
      return fail(MODEL_ERROR_INPUT, "input '%s' has not been set", signatures[k].tensor.name);
  TRY(bind_symbols(self, symbols));
  for (int k = 0; k < TENSOR_COUNT; k++) *word++ = self->arguments[k].memory.handle;
  *word++ = self->weights->memory.handle;
  *word++ = self->workspace.handle;
  for (int k = 0; k < SYMBOL_COUNT; k++) *word++ = (void *)(intptr_t)symbols[k];
  take_turn();
  int32_t failure = CODE(stepwell_run)(words, self->pool);
  end_turn();
  if (failure) return fail(MODEL_ERROR_RUN, "%s", failures[failure]);
  self->has_run = true;
  return MODEL_OK;
}

model_status model_get_output(const model_instance *self, int index, model_tensor *output) {
  const model_tensor *tensor = model_describe_output(index);
  if (!self || !output) return null_given(__func__);
  if (!tensor) return none_numbered(index, OUTPUT_COUNT, "output");
  if (!self->has_run)
    return fail(MODEL_ERROR_NOT_RUN, "the model has no output until a run has succeeded");
  const argument *result = &self->arguments[INPUT_COUNT + index];
  *output = *tensor;
  output->shape = result->shape;
  output->data = result->memory.data;
  if (!signatures[INPUT_COUNT + index].sizes) {
    void *address = address_in(&result->memory, 0);
    output->shape = (const int64_t *)output->data + SLOT_WORDS;
    if (address) output->data = address; /* an empty output may have none */
  }
  output->bytes = (size_t)bytes_of(tensor, output->shape);
  return MODEL_OK;
}
