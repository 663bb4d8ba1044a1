// The data of the runtime's calls: writing it and verifying it byte by byte, and the kernel that a step can launch.

// A buffer of `words` times eight bytes. Rows of data start `offset` bytes into it, and every other byte is padding.
struct Picture {
  u64 address, words, offset, width, rows, pitch;
  u64 seed, mask, bits, padding;
};

// The twin of `Contents::row` in src/memory/sample_data.rs.
TB_INLINE u64 row_word(const Picture &picture, u64 row, u64 word) {
  const u64 mixed = (picture.seed + row * 0xD1B54A32D192ED03ull + word) * 0x9E3779B97F4A7C15ull;
  return ((mixed ^ (mixed >> 29)) & picture.mask) | picture.bits;
}

// The eight bytes from this column of a row on.
TB_INLINE u64 row_bytes(const Picture &picture, u64 row, u64 column) {
  const u64 word = column / 8, shift = column % 8 * 8, low = row_word(picture, row, word);
  return shift == 0 ? low : (low >> shift) | (row_word(picture, row, word + 1) << (64 - shift));
}

TB_INLINE u64 picture_word(const Picture &picture, u64 word) {
  u64 bytes = 0;
  for (u64 place = 0; place < 8; place++) {
    const u64 at = word * 8 + place - picture.offset;
    const u64 row = picture.rows == 1 ? 0 : at / picture.pitch, column = at - row * picture.pitch;
    const bool is_data = word * 8 + place >= picture.offset && row < picture.rows && column < picture.width;
    if (place == 0 && is_data && column + 8 <= picture.width)
      return row_bytes(picture, row, column);
    bytes |= ((is_data ? row_bytes(picture, row, column) : picture.padding) & 0xFF) << (place * 8);
  }
  return bytes;
}

struct PaintArgs {
  Picture picture;
};

extern "C" __global__ void tb_paint(PaintArgs paint) {
  for (u64 at = thread_number(); at < paint.picture.words; at += thread_count())
    ((TB_GLOBAL u64 *)paint.picture.address)[at] = picture_word(paint.picture, at);
  __threadfence_system();
}

struct InspectArgs {
  Picture picture;
  u64 report;
};

// The report is two words of host memory, so that no copy under test can lose it. The first says that this ran. The
// second is the position of a wrong byte, above its value. PCIe has no atomic minimum, so it need not be the first.
extern "C" __global__ void tb_inspect(InspectArgs inspect) {
  if (thread_number() == 0)
    store_coherent<u64>(inspect.report, 0);
  for (u64 at = thread_number(); at < inspect.picture.words; at += thread_count()) {
    const u64 found = ((TB_GLOBAL u64 *)inspect.picture.address)[at], wrong = found ^ picture_word(inspect.picture, at);
    if (wrong == 0)
      continue;
    u64 place = 0;
    while (((wrong >> (place * 8)) & 0xFF) == 0)
      place++;
    const u64 finding = ((at * 8 + place) << 8) | ((found >> (place * 8)) & 0xFF);
    if (finding < load_coherent<u64>(inspect.report + 8))
      store_coherent<u64>(inspect.report + 8, finding);
    break;
  }
  __threadfence_system();
}

struct RelayArgs {
  u64 to, from, bytes;
};

// It has no fence, since an application's kernel leaves it to the runtime to show its writes to the next step.
extern "C" __global__ void tb_relay(RelayArgs relay) {
  const u64 words = (relay.to | relay.from) % 8 == 0 ? relay.bytes / 8 : 0;
  for (u64 at = thread_number(); at < words; at += thread_count())
    ((TB_GLOBAL u64 *)relay.to)[at] = ((TB_GLOBAL u64 *)relay.from)[at];
  for (u64 at = words * 8 + thread_number(); at < relay.bytes; at += thread_count())
    ((TB_GLOBAL u8 *)relay.to)[at] = ((TB_GLOBAL u8 *)relay.from)[at];
}
