/* Shapes, whose sizes are expressions over symbols */

typedef enum { NUMBER, SYMBOL, ADD, MULTIPLY, DIVIDE, MODULO, MINIMUM, MAXIMUM } operation;

/* An expression is a list of these, with each operator before its two operands. */
typedef struct {
  operation operation;
  int64_t value;
} term;

typedef struct {
  model_tensor tensor;
  const char *shape_text;
  const term *sizes; /* one expression an axis; null for an output that the code itself sizes */
} signature;

static const term *skip_expression(const term *at) {
  for (int wanted = 1; wanted; at++) wanted += at->operation > SYMBOL ? 1 : -1;
  return at;
}

/* False if it overflows, or a divisor is not positive. Division rounds down. */
static bool evaluate(const term *at, const int64_t *symbols, int64_t *result) {
  int64_t a, b;
  if (at->operation <= SYMBOL) {
    *result = at->operation == NUMBER ? at->value : symbols[at->value];
    return true;
  }
  if (!evaluate(at + 1, symbols, &a) || !evaluate(skip_expression(at + 1), symbols, &b))
    return false;
  if ((at->operation == DIVIDE || at->operation == MODULO) && b <= 0) return false;
  switch (at->operation) {
    case ADD: return !__builtin_add_overflow(a, b, result);
    case MULTIPLY: return !__builtin_mul_overflow(a, b, result);
    case DIVIDE: *result = a / b - (a % b < 0); break;
    case MODULO: *result = a % b + (a % b < 0 ? b : 0); break;
    case MINIMUM: *result = a < b ? a : b; break;
    default: *result = a > b ? a : b;
  }
  return true;
}

/* False if these symbols give it no shape. */
static bool evaluate_shape(const signature *of, const int64_t *symbols, int64_t *shape) {
  const term *size = of->sizes;
  for (int axis = 0; axis < of->tensor.rank; axis++, size = skip_expression(size))
    if (!evaluate(size, symbols, &shape[axis]) || shape[axis] < 0) return false;
  return true;
}

static const struct {
  const char *name;
  size_t size;
} dtypes[] = {{"bool", 1},   {"int8", 1},    {"int16", 2},   {"int32", 4},
              {"int64", 8},  {"uint8", 1},   {"uint16", 2},  {"uint32", 4},
              {"uint64", 8}, {"float16", 2}, {"float32", 4}, {"float64", 8}};

const char *model_dtype_name(model_dtype dtype) {
  return (size_t)dtype < LENGTH(dtypes) ? dtypes[dtype].name : NULL;
}

size_t model_dtype_size(model_dtype dtype) {
  return (size_t)dtype < LENGTH(dtypes) ? dtypes[dtype].size : 0;
}

/* UINT64_MAX if they are too many to count. */
static uint64_t bytes_of(const model_tensor *tensor, const int64_t *shape) {
  uint64_t bytes = dtypes[tensor->dtype].size;
  for (int axis = 0; axis < tensor->rank; axis++)
    if (__builtin_mul_overflow(bytes, (uint64_t)shape[axis], &bytes)) bytes = UINT64_MAX;
  return bytes;
}

typedef struct {
  char text[256];
} phrase;

__attribute__((format(printf, 2, 3))) static void append(phrase *to, const char *format, ...) {
  size_t used = strlen(to->text);
  va_list values;
  va_start(values, format);
  vsnprintf(to->text + used, sizeof to->text - used, format, values);
  va_end(values);
}

static phrase listed(int rank, const int64_t *shape) {
  phrase list = {"["};
  for (int axis = 0; axis < rank; axis++)
    append(&list, "%s%" PRId64, axis ? ", " : "", shape[axis]);
  append(&list, "]");
  return list;
}
