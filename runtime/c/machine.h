/* Whether this machine can run the code, and on how many threads. Features have LLVM's names. */

#if defined(__x86_64__)
#include <cpuid.h>

static bool cpu_has(const char *feature) {
  enum { EAX, EBX, ECX, EDX };
  enum { OSXSAVE = 1 << 27, YMM = 0x06, ZMM = 0xe6 };
  static const struct {
    const char *name;
    unsigned leaf, subleaf, word, bit;
    unsigned state; /* the registers that the operating system must save */
  } features[] = {
      {"sse3", 1, 0, ECX, 0, 0},          {"ssse3", 1, 0, ECX, 9, 0},
      {"sse4.1", 1, 0, ECX, 19, 0},       {"sse4.2", 1, 0, ECX, 20, 0},
      {"avx", 1, 0, ECX, 28, YMM},        {"fma", 1, 0, ECX, 12, YMM},
      {"f16c", 1, 0, ECX, 29, YMM},       {"avx2", 7, 0, EBX, 5, YMM},
      {"bmi2", 7, 0, EBX, 8, 0},          {"avxvnni", 7, 1, EAX, 4, YMM},
      {"avx512f", 7, 0, EBX, 16, ZMM},    {"avx512dq", 7, 0, EBX, 17, ZMM},
      {"avx512bw", 7, 0, EBX, 30, ZMM},   {"avx512vl", 7, 0, EBX, 31, ZMM},
      {"avx512vnni", 7, 0, ECX, 11, ZMM},
  };
  unsigned words[4] = {0}, saved = 0;
  if (__get_cpuid(1, words, words + 1, words + 2, words + 3) && words[ECX] & OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  for (size_t k = 0; k < LENGTH(features); k++)
    if (!strcmp(feature, features[k].name))
      return (saved & features[k].state) == features[k].state &&
             __get_cpuid_count(features[k].leaf, features[k].subleaf, words, words + 1, words + 2,
                               words + 3) &&
             words[features[k].word] >> features[k].bit & 1;
  return false;
}

#else
#include <sys/auxv.h>

static bool cpu_has(const char *feature) {
  static const struct {
    const char *name;
    int bit; /* of Linux's AT_HWCAP */
  } features[] = {
#if defined(__aarch64__)
      {"neon", 1}, {"dotprod", 20},
#elif defined(__arm__)
      {"neon", 12}, {"vfp3", 13}, {"vfp4", 16}, {"hwdiv-arm", 17},
#else
      {"a", 'a' - 'a'}, {"c", 'c' - 'a'}, {"d", 'd' - 'a'},
      {"f", 'f' - 'a'}, {"m", 'm' - 'a'}, {"v", 'v' - 'a'},
#endif
  };
  for (size_t k = 0; k < LENGTH(features); k++)
    if (!strcmp(feature, features[k].name)) return getauxval(AT_HWCAP) >> features[k].bit & 1;
  return !strcmp(feature, "64bit") && sizeof(void *) == 8;
}
#endif

static model_status check_cpu(void) {
  phrase missing = {""};
  for (const char *const *feature = needed_features; *feature; feature++)
    if (!cpu_has(*feature)) append(&missing, "%s%s", *missing.text ? ", " : "", *feature);
  if (!*missing.text) return MODEL_OK;
  return fail(MODEL_ERROR_CPU,
              "the model was compiled for %s and needs %s, which this CPU lacks; "
              "name this CPU with -mcpu",
              CPU_NAME, missing.text);
}

/* The number at this position in a file, or 0. */
static long long number_in(const char *path, int position) {
  long long numbers[2] = {0, 0};
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  int count = fscanf(file, "%lld %lld", numbers, numbers + 1);
  fclose(file);
  return position < count ? numbers[position] : 0;
}

/* Given the affinity, and a container's quota in either version of cgroups. */
static int usable_cores(void) {
  cpu_set_t allowed;
  long long cores = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                   : CPU_COUNT(&allowed);
  long long quota = number_in("/sys/fs/cgroup/cpu.max", 0);
  long long period = number_in("/sys/fs/cgroup/cpu.max", 1);
  if (!period) {
    quota = number_in("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0);
    period = number_in("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0);
  }
  if (quota > 0 && period > 0 && quota / period < cores) cores = (quota + period - 1) / period;
  return cores < 1 ? 1 : cores > MOST_THREADS ? MOST_THREADS : (int)cores;
}

static model_status settle_threads(int *threads) {
  if (*threads < 0 || *threads > MOST_THREADS)
    return fail(MODEL_ERROR_ARGUMENT, "threads must be from 0 to %d, not %d", MOST_THREADS,
                *threads);
  if (*threads) return MODEL_OK;
  const char *text = getenv("STEPWELL_NUM_THREADS");
  char *end = NULL;
  long count = text && *text ? strtol(text, &end, 10) : usable_cores();
  if (end && (*end || count < 1 || count > MOST_THREADS))
    return fail(MODEL_ERROR_ARGUMENT, "STEPWELL_NUM_THREADS must be from 1 to %d, not '%s'",
                MOST_THREADS, text);
  *threads = (int)count;
  return MODEL_OK;
}
