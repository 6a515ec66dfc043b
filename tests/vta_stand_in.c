/* A board's VTA library that appends each call to the file $VTA_LOG.
 *
 * It carries out what a vector addition needs, in the default configuration: unpadded loads of
 * accumulators, the ALU's addition, and stores. The rest is only recorded. */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LANES = 16, ACC = 3, ALU = 1, ADD = 2 };
typedef uint32_t u32;
typedef struct { uint64_t magic; void *data; } Buffer; /* a handle is not the data's address */
static const uint64_t MAGIC = 0x5354414e44494e21;
static int32_t accumulators[1 << 11][LANES];
static u32 loops[2][3], depth;
static int queue;

static void record(const char *name, int count, ...) {
  FILE *log = fopen(getenv("VTA_LOG"), "a");
  va_list numbers;
  va_start(numbers, count);
  fputs(name, log);
  while (count--) fprintf(log, " %d", va_arg(numbers, int));
  fputs("\n", log);
  va_end(numbers);
  fclose(log);
}

static void *data_of(void *cmd, Buffer *buffer) {
  if (cmd != &queue || buffer->magic != MAGIC) abort();
  return buffer->data;
}

void *VTATLSCommandHandle(void) { return &queue; }
void *VTABufferCPUPtr(void *cmd, Buffer *buffer) { return data_of(cmd, buffer); }

void *VTABufferAlloc(size_t size) {
  if (!size || size > 1 << 28) return NULL;
  record("VTABufferAlloc", 0);
  Buffer *buffer = malloc(sizeof *buffer);
  *buffer = (Buffer){MAGIC, memset(aligned_alloc(4096, (size | 4095) + 1), 0x55, size)};
  return buffer;
}

void VTABufferFree(Buffer *buffer) {
  record("VTABufferFree", 0);
  free(data_of(&queue, buffer));
  buffer->magic = 0;
  free(buffer);
}

void VTALoadBuffer2D(void *cmd, Buffer *buffer, u32 offset, u32 width, u32 height, u32 stride,
                     u32 left, u32 top, u32 right, u32 bottom, u32 sram, u32 memory) {
  record("VTALoadBuffer2D", 10, offset, width, height, stride, left, top, right, bottom, sram,
         memory);
  int32_t(*from)[LANES] = data_of(cmd, buffer);
  for (u32 y = 0; memory == ACC && y < height; y++)
    memcpy(accumulators[sram + y * width], from[offset + y * stride], width * sizeof *from);
}

void VTAStoreBuffer2D(void *cmd, u32 sram, u32 memory, Buffer *buffer, u32 offset, u32 width,
                      u32 height, u32 stride) {
  record("VTAStoreBuffer2D", 6, sram, memory, offset, width, height, stride);
  int8_t(*to)[LANES] = data_of(cmd, buffer);
  for (u32 k = 0; k < height * width; k++)
    for (int lane = 0; lane < LANES; lane++)
      to[offset + k / width * stride + k % width][lane] = (int8_t)accumulators[sram + k][lane];
}

void VTAUopLoopBegin(u32 extent, u32 dst, u32 src, u32 wgt) {
  record("VTAUopLoopBegin", 4, extent, dst, src, wgt);
  memcpy(loops[depth++], (u32[]){extent, dst, src}, sizeof *loops);
}

void VTAUopLoopEnd(void) { record("VTAUopLoopEnd", 0); }

void VTAUopPush(u32 mode, u32 reset, u32 dst, u32 src, u32 wgt, u32 opcode, u32 use_imm,
                int32_t imm) {
  record("VTAUopPush", 8, mode, reset, dst, src, wgt, opcode, use_imm, imm);
  for (u32 i = 0; mode == ALU && opcode == ADD && !use_imm && i < loops[0][0]; i++)
    for (u32 j = 0; j < loops[1][0]; j++)
      for (int lane = 0; lane < LANES; lane++)
        accumulators[dst + i * loops[0][1] + j * loops[1][1]][lane] +=
            accumulators[src + i * loops[0][2] + j * loops[1][2]][lane];
}

static int push(const char *name, int (*finit)(void *), void *signature, int size) {
  record(name, 1, size);
  depth = 0;
  memcpy(loops, (u32[]){1, 0, 0, 1, 0, 0}, sizeof loops);
  return finit(signature);
}

int VTAPushGEMMOp(void **slot, int (*finit)(void *), void *signature, int size) {
  return push("VTAPushGEMMOp", finit, signature, size);
}

int VTAPushALUOp(void **slot, int (*finit)(void *), void *signature, int size) {
  return push("VTAPushALUOp", finit, signature, size);
}

int VTADepPush(void *cmd, int from, int to) { return record("VTADepPush", 2, from, to), 0; }
int VTADepPop(void *cmd, int from, int to) { return record("VTADepPop", 2, from, to), 0; }
void VTASynchronize(void *cmd, u32 cycles) { record("VTASynchronize", 0); }
