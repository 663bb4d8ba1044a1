// The start gate, and filling and verifying buffers. Nothing here is timed.

struct GateArgs {
  u64 flag, stamps, patience_ticks;
  u32 stamp_count, ticket;
};

// Holds its stream until the host stores the ticket, so that queueing the timed work costs no time. It clears the
// stamps of that work first; stamp 0 is its own.
extern "C" __global__ void tb_gate(GateArgs gate) {
  Stamp *stamps = (Stamp *)gate.stamps;
  for (u32 at = threadIdx.x; at < gate.stamp_count; at += blockDim.x)
    stamps[at] = Stamp{};
  if (threadIdx.x != 0)
    return;
  const u64 start = read_clock();
  while (load_coherent<u32>(gate.flag) != gate.ticket) {
    if (read_clock() - start > gate.patience_ticks) {
      stamps[0].gave_up = 1;
      break;
    }
    back_off();
  }
  stamps[0].stop = read_clock();
}

struct PatternData {
  u32 terms, period;
  u32 seeds[TB_MOST_LOCATIONS], cuts[4], words[64];
};

// From here to `pattern_word`, the twin of src/memory/pattern.rs.
TB_INLINE u32 mix(u32 seed, u64 position) {
  u32 bits = (u32)position * 0x9E3779B1u + seed + (u32)(position >> 32) * 0xC2B2AE3Du;
  bits ^= bits >> 15;
  return (bits ^ seed) * 0x85EBCA77u;
}

TB_INLINE u32 term_word(const PatternData &pattern, u32 seed, u64 position) {
  if (pattern.period != 0)
    return pattern.words[pattern.period == 1 ? 0 : position % pattern.period];
  const u32 bits = mix(seed, position);
  if (pattern.cuts[0] > 100)
    return __float_as_uint((float)(int)((bits >> 12) + 1));
  const u32 word = (bits >> 9) | 0x47000000u, draw = (mix(~seed, position / 16) >> 8) % 100;
  if (draw < pattern.cuts[0])
    return word;
  if (draw < pattern.cuts[1])
    return word & 0x00FF00FFu;
  if (draw < pattern.cuts[2])
    return word & 0x0000FFFFu;
  return (position & (draw < pattern.cuts[3] ? 1 : 8)) != 0 ? 0 : word;
}

TB_INLINE u32 pattern_word(const PatternData &pattern, u64 position) {
  u32 word = term_word(pattern, pattern.seeds[0], position);
  for (u32 term = 1; term < pattern.terms; term++)
    word = __float_as_uint(__uint_as_float(word) + __uint_as_float(term_word(pattern, pattern.seeds[term], position)));
  return word;
}

struct FillArgs {
  u64 address, words;
  PatternData pattern;
};

extern "C" __global__ void tb_fill(FillArgs fill) {
  for (u64 at = thread_number(); at < fill.words; at += thread_count())
    ((TB_GLOBAL u32 *)fill.address)[at] = pattern_word(fill.pattern, at);
  __threadfence_system();
}

struct ChecksumArgs {
  u64 words, sum;
  PatternData pattern;
};

// The sum that a read of the pattern must give. It touches no buffer, so a fault of the memory cannot cancel out.
extern "C" __global__ void tb_checksum(ChecksumArgs checksum) {
  u32 own = 0;
  for (u64 at = thread_number(); at < checksum.words; at += thread_count())
    own += pattern_word(checksum.pattern, at);
  atomicAdd((u32 *)checksum.sum, own);
}

struct Findings {
  u64 first_wrong, wrong_words;
};

// It lies in host memory, so a check that finds nothing needs no download. PCIe has no atomic minimum for the findings.
struct Receipt {
  u32 has_run, has_findings;
};

struct VerifyArgs {
  u64 address, words, stride, findings, receipt;
  PatternData pattern;
  u32 poison, poisons;
};

// Compares every `stride`th word, and may poison those that were right, for the next sample to write again.
extern "C" __global__ void tb_verify(VerifyArgs verify) {
  TB_GLOBAL u32 *words = (TB_GLOBAL u32 *)verify.address;
  Receipt *receipt = (Receipt *)verify.receipt;
  if (thread_number() == 0)
    store_coherent<u32>((u64)&receipt->has_run, 1);
  Findings own = {~0ull, 0};
  for (u64 at = thread_number() * verify.stride; at < verify.words; at += thread_count() * verify.stride) {
    if (words[at] != pattern_word(verify.pattern, at)) {
      own.first_wrong = lesser(own.first_wrong, at);
      own.wrong_words++;
    } else if (verify.poisons != 0) {
      words[at] = verify.poison;
    }
  }
  if (own.wrong_words != 0) {
    Findings *all = (Findings *)verify.findings;
    atomicMin(&all->first_wrong, own.first_wrong);
    atomicAdd(&all->wrong_words, own.wrong_words);
    store_coherent<u32>((u64)&receipt->has_findings, 1);
  }
  __threadfence_system();
}
