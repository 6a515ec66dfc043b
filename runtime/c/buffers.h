/* Memory, of the host or of the device */

typedef struct {
  void *handle; /* what the code is given; on the host it is the address */
  unsigned char *data;
  size_t capacity;
  bool on_device;
} buffer;

#if USES_VTA
void *VTABufferAlloc(size_t bytes);
void VTABufferFree(void *handle);
void *VTABufferCPUPtr(void *command, void *handle);
void *VTATLSCommandHandle(void);

/* VTA has one command queue. The lock is weak, so that all models in a program share it. */
__attribute__((weak)) pthread_mutex_t stepwell_vta_turn = PTHREAD_MUTEX_INITIALIZER;

static void take_turn(void) { pthread_mutex_lock(&stepwell_vta_turn); }
static void end_turn(void) { pthread_mutex_unlock(&stepwell_vta_turn); }
#else
static void take_turn(void) {}
static void end_turn(void) {}
#endif

static void obtain(buffer *memory, size_t bytes) {
  enum { HUGE_PAGE = 2 << 20 };
#if USES_VTA
  if (memory->on_device) {
    take_turn();
    if ((memory->handle = VTABufferAlloc(bytes)))
      memory->data = VTABufferCPUPtr(VTATLSCommandHandle(), memory->handle);
    end_turn();
    return;
  }
#endif
  /* Huge pages spare kernels many TLB misses. */
  bool large = bytes >= HUGE_PAGE;
  if (posix_memalign(&memory->handle, large ? HUGE_PAGE : ALIGNMENT, bytes)) memory->handle = NULL;
  memory->data = memory->handle;
  if (large && memory->data) madvise(memory->data, bytes, MADV_HUGEPAGE);
}

static void release(buffer *memory) {
#if USES_VTA
  if (memory->on_device && memory->handle) {
    take_turn();
    VTABufferFree(memory->handle);
    end_turn();
  }
#endif
  if (!memory->on_device) free(memory->handle);
  *memory = (buffer){NULL, NULL, 0, false};
}

/* Make room. A buffer that has to grow is zeroed; one that cannot is left as it was. */
static model_status reserve(buffer *memory, uint64_t bytes, bool on_device) {
  buffer larger = {NULL, NULL, bytes ? (size_t)bytes : 1, on_device};
  if (memory->handle && bytes <= memory->capacity) return MODEL_OK;
  if (bytes <= PTRDIFF_MAX) obtain(&larger, larger.capacity);
  if (!larger.handle)
    return fail(MODEL_ERROR_MEMORY, "cannot allocate %" PRIu64 " bytes for the model", bytes);
  memset(larger.data, 0, larger.capacity);
  release(memory);
  *memory = larger;
  return MODEL_OK;
}
