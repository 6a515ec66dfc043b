/* Run the model on files. This is an example to edit: compiling again keeps it once changed. */

#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "model.h"

static const char usage[] =
    "usage: main [OPTION]... INPUT...\n"
    "Files whose names end in .npy are NumPy's, and others are raw elements.\n"
    "  -o FILE  write the next output; give it once for each that is wanted\n"
    "  -k N     print the N largest elements of each float32 output\n"
    "  -r N     time N more runs\n"
    "  -t N     use N threads (default: all cores)\n"
    "  -w FILE  the weights (default: model.weights beside this program)\n"
    "  -h       print this, and the model's inputs and outputs\n";

__attribute__((noreturn, format(printf, 1, 2))) static void die(const char *format, ...) {
  va_list values;
  va_start(values, format);
  fputs("error: ", stderr);
  vfprintf(stderr, format, values);
  fputs("\n", stderr);
  va_end(values);
  exit(1);
}

static void check(model_status status) {
  if (status) die("%s", model_last_error());
}

static void *resized(void *memory, size_t bytes) {
  if (!(memory = realloc(memory, bytes))) die("out of memory");
  return memory;
}

static int count_from(const char *text) {
  char *end;
  long count = strtol(text, &end, 10);
  if (end == text || *end || count < 0 || count > INT32_MAX) die("'%s' is not a count", text);
  return (int)count;
}

static int is_npy(const char *path) {
  const char *suffix = strrchr(path, '.');
  return suffix && !strcmp(suffix, ".npy");
}

/* Such as '<f4', with its quotes. */
static const char *npy_type(model_dtype dtype) {
  static char text[32];
  size_t size = model_dtype_size(dtype);
  sprintf(text, "'%c%c%zu'", size == 1 ? '|' : '<', *model_dtype_name(dtype), size);
  return text;
}

static char *read_file(const char *path, size_t *bytes) {
  FILE *file = fopen(path, "rb");
  char *content = NULL;
  *bytes = 0;
  for (size_t room = 4096; file && !feof(file) && !ferror(file); room *= 2) {
    content = resized(content, room);
    *bytes += fread(content + *bytes, 1, room - *bytes, file);
  }
  if (!file || ferror(file)) die("cannot read '%s': %s", path, strerror(errno));
  fclose(file);
  return content;
}

static void set_from_npy(model_instance *instance, int index, const char *path, char *content,
                         size_t bytes) {
  const model_tensor *input = model_describe_input(index);
  const unsigned char *head = (unsigned char *)content;
  size_t start = bytes > 10 ? 10u + head[8] + 256u * head[9] : 0;
  if (start <= 10 || start > bytes || memcmp(content, "\223NUMPY\1", 7))
    die("'%s' is not an .npy file of version 1", path);
  content[start - 1] = '\0';
  char *header = content + 10, *at = strchr(header, '('), *end;
  if (!strstr(header, npy_type(input->dtype)))
    die("'%s' must hold %s for input '%s'", path, model_dtype_name(input->dtype), input->name);
  if (!at || !strstr(header, "False")) die("'%s' must hold an array in C order", path);
  int64_t shape[64];
  int rank = 0;
  for (at++; *at != ')'; at = end + strspn(end, ", ")) {
    shape[rank] = strtoll(at, &end, 10);
    if (end == at || ++rank == 64) die("'%s' has a damaged header", path);
  }
  check(model_set_shaped_input(instance, index, content + start, bytes - start, rank, shape));
}

static void set_from(model_instance *instance, int index, const char *path) {
  size_t bytes;
  char *content = read_file(path, &bytes);
  if (is_npy(path)) set_from_npy(instance, index, path, content, bytes);
  else check(model_set_input(instance, index, content, bytes));
  free(content);
}

/* A file gets its name only once it is whole. A device, pipe or link is written to instead. */
static void save(const model_tensor *output, const char *path) {
  char *draft = resized(NULL, strlen(path) + 32), header[1024];
  struct stat old;
  int direct = !lstat(path, &old) && !S_ISREG(old.st_mode);
  sprintf(draft, "%s.%ld.tmp", path, (long)getpid());
  FILE *file = fopen(direct ? path : draft, "wb");
  if (!file) die("cannot write '%s': %s", path, strerror(errno));
  if (is_npy(path)) {
    int used = sprintf(header, "{'descr': %s, 'fortran_order': False, 'shape': (",
                       npy_type(output->dtype));
    for (int axis = 0; axis < output->rank; axis++)
      used += sprintf(header + used, "%" PRId64 ", ", output->shape[axis]);
    used += sprintf(header + used, ")}");
    int padded = (10 + used + 64) / 64 * 64 - 10;
    fprintf(file, "\223NUMPY\1%c%c%c%-*s\n", 0, padded % 256, padded / 256, padded - 1, header);
  }
  fwrite(output->data, 1, output->bytes, file);
  int failed = ferror(file);
  if (fclose(file) || failed || (!direct && rename(draft, path))) {
    const char *why = strerror(errno);
    remove(draft);
    die("cannot write '%s': %s", path, why);
  }
  free(draft);
}

static void describe(const char *kind, const model_tensor *tensor) {
  printf("%s %s: %s [", kind, tensor->name, model_dtype_name(tensor->dtype));
  for (int axis = 0; axis < tensor->rank; axis++)
    printf("%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  puts("]");
}

static int comes_before(const float *values, size_t a, size_t b) {
  return values[a] > values[b] || (values[a] == values[b] && a < b);
}

static void print_largest(const float *values, size_t count, int wanted) {
  for (size_t last = count; wanted--;) {
    size_t best = count;
    for (size_t k = 0; k < count; k++)
      if (!isnan(values[k]) && (last == count || comes_before(values, last, k)) &&
          (best == count || comes_before(values, k, best)))
        best = k;
    if ((last = best) == count) return;
    printf("%8zu  %g\n", best, values[best]);
  }
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* The name that a program is started by may be a link, or have been found on the PATH. */
static const char *weights_beside(const char *program) {
  static char real[4096], path[sizeof real + 128];
  if (readlink("/proc/self/exe", real, sizeof real - 1) > 0) program = real;
  const char *slash = strrchr(program, '/');
  snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - program) : 0, program,
           "model.weights");
  return path;
}

int main(int argc, char **argv) {
  const char *path = weights_beside(argv[0]), *results[argc];
  int result_count = 0, largest = 0, repeats = 0, threads = 0;
  for (int option; (option = getopt(argc, argv, "o:k:r:t:w:h")) != -1;) {
    switch (option) {
      case 'o': results[result_count++] = optarg; break;
      case 'k': largest = count_from(optarg); break;
      case 'r': repeats = count_from(optarg); break;
      case 't': threads = count_from(optarg); break;
      case 'w': path = optarg; break;
      case 'h':
        fputs(usage, stdout);
        for (int k = 0; k < model_input_count(); k++) describe("input", model_describe_input(k));
        for (int k = 0; k < model_output_count(); k++) describe("output", model_describe_output(k));
        return 0;
      default: die("-h lists the options");
    }
  }
  if (argc - optind != model_input_count())
    die("give %d input file(s), after any options; -h lists them", model_input_count());
  if (result_count > model_output_count()) die("there are %d output(s)", model_output_count());

  model_weights *weights;
  model_instance *instance;
  check(model_load_weights(path, &weights));
  check(model_create(weights, threads, &instance));
  for (int k = 0; k < model_input_count(); k++) set_from(instance, k, argv[optind + k]);
  check(model_run(instance));

  for (int k = 0; k < model_output_count(); k++) {
    model_tensor output;
    check(model_get_output(instance, k, &output));
    describe("output", &output);
    if (output.dtype == MODEL_FLOAT32)
      print_largest(output.data, output.bytes / sizeof(float), largest);
    if (k < result_count) save(&output, results[k]);
  }
  double start = milliseconds();
  for (int k = 0; k < repeats; k++) check(model_run(instance));
  if (repeats)
    printf("%.3f ms a run, the mean of %d\n", (milliseconds() - start) / repeats, repeats);

  model_free(instance);
  model_free_weights(weights);
  return 0;
}
