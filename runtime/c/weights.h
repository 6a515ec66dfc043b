/* The weights: a header, and then the memory that the code reads. All targets are little-endian. */

typedef struct {
  char magic[8];
  uint32_t format, crc;
  uint64_t bytes;
  unsigned char identity[32];
  uint64_t zero;
} file_header;

struct model_weights {
  buffer memory;
  int users; /* the caller, and each instance */
};

/* zlib's CRC-32, eight bytes at a time. */
static uint32_t crc_of(const unsigned char *data, size_t bytes) {
  uint32_t table[8][256], crc = UINT32_MAX;
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t entry = byte;
    for (int bit = 0; bit < 64; bit++) {
      entry = entry >> 1 ^ (entry & 1 ? 0xedb88320 : 0);
      table[bit / 8][byte] = entry;
    }
  }
  for (; bytes >= 8; data += 8, bytes -= 8)
    crc = table[7][data[0] ^ (crc & 255)] ^ table[6][data[1] ^ (crc >> 8 & 255)] ^
          table[5][data[2] ^ (crc >> 16 & 255)] ^ table[4][data[3] ^ crc >> 24] ^
          table[3][data[4]] ^ table[2][data[5]] ^ table[1][data[6]] ^ table[0][data[7]];
  while (bytes--) crc = crc >> 8 ^ table[0][*data++ ^ (crc & 255)];
  return ~crc;
}

static model_status refuse(FILE *file, const char *source, const char *why) {
  if (ferror(file)) return fail(MODEL_ERROR_FILE, "cannot read '%s': %s", source, strerror(errno));
  return fail(MODEL_ERROR_WEIGHTS, "'%s' %s; use the model.weights that came with model.c", source,
              why);
}

static model_status read_checked(FILE *file, const char *source, buffer *memory) {
  file_header header = {{0}, 0, 0, 0, {0}, 0}, wanted;
  memcpy(&wanted, expected_header, sizeof wanted);
  size_t count = fread(&header, 1, sizeof header, file);
  if (memcmp(header.magic, wanted.magic, sizeof header.magic))
    return refuse(file, source, "is not a file of Stepwell's weights");
  if (count < sizeof header) return refuse(file, source, "is cut short");
  if (header.format > wanted.format) return refuse(file, source, "has a newer format");
  if (memcmp(header.identity, wanted.identity, sizeof header.identity))
    return refuse(file, source, "belongs to another model, or another build of this one");
  if (memcmp(&header, &wanted, sizeof header)) return refuse(file, source, "has a damaged header");
  TRY(reserve(memory, header.bytes, USES_VTA));
  if (fread(memory->data, 1, (size_t)header.bytes, file) < header.bytes)
    return refuse(file, source, "is cut short");
  if (fgetc(file) != EOF) return refuse(file, source, "is too long");
  if (crc_of(memory->data, (size_t)header.bytes) != header.crc)
    return refuse(file, source, "is damaged: it does not match its checksum");
  return MODEL_OK;
}

/* Closes the file. */
static model_status load_from(FILE *file, const char *source, model_weights **weights) {
  if (!file) return fail(MODEL_ERROR_FILE, "cannot read '%s': %s", source, strerror(errno));
  model_weights *loaded = calloc(1, sizeof *loaded);
  model_status status = loaded ? read_checked(file, source, &loaded->memory)
                               : fail(MODEL_ERROR_MEMORY, "cannot allocate the weights");
  fclose(file);
  if (loaded) loaded->users = 1;
  if (status) model_free_weights(loaded);
  else *weights = loaded;
  return status;
}

model_status model_load_weights(const char *path, model_weights **weights) {
  if (weights) *weights = NULL;
  if (!path || !weights) return null_given(__func__);
  return load_from(fopen(path, "rbe"), path, weights);
}

model_status model_copy_weights(const void *content, size_t bytes, model_weights **weights) {
  if (weights) *weights = NULL;
  if (!content || !weights) return null_given(__func__);
  return load_from(fmemopen((void *)(uintptr_t)content, bytes, "rb"), "(memory)", weights);
}

void model_free_weights(model_weights *weights) {
  if (!weights || __atomic_sub_fetch(&weights->users, 1, __ATOMIC_ACQ_REL)) return;
  release(&weights->memory);
  free(weights);
}
