// Executor G: each sub-executor sums its share of the sources into the destinations, and times itself.

#define TB_SUBEXEC_THREADS (TB_WARP_SUBEXECS ? TB_WARP_SIZE : TB_BLOCK_SIZE)

// The default shape has 1024 threads for each CU, and on NVIDIA they are all resident only within 64 registers each.
// With more words in flight, that bound would make registers spill.
#if defined(__CUDA_ARCH__) && TB_UNROLL <= 4
#define TB_LAUNCH_BOUNDS __launch_bounds__(TB_BLOCK_SIZE, 1024 / TB_BLOCK_SIZE)
#else
#define TB_LAUNCH_BOUNDS __launch_bounds__(TB_BLOCK_SIZE)
#endif

template <int Floats> struct alignas(4 * Floats) Word {
  float at[Floats];
};

#if defined(__HIP__)

// The non-temporal built-ins take the compiler's own vectors, and not `float4`.
template <int Floats> struct Native {
  typedef float Type __attribute__((ext_vector_type(Floats)));
};

template <> struct Native<1> {
  typedef float Type;
};

template <int Floats> TB_INLINE Word<Floats> load(u64 address) {
  auto *from = (const TB_GLOBAL typename Native<Floats>::Type *)address;
  return __builtin_bit_cast(Word<Floats>, (TB_NON_TEMPORAL & 1) ? __builtin_nontemporal_load(from) : *from);
}

template <int Floats> TB_INLINE void store(u64 address, Word<Floats> word) {
  auto *to = (TB_GLOBAL typename Native<Floats>::Type *)address;
  const auto value = __builtin_bit_cast(typename Native<Floats>::Type, word);
  if (TB_NON_TEMPORAL & 2)
    __builtin_nontemporal_store(value, to);
  else
    *to = value;
}

#elif defined(__CUDA_ARCH__)

// Spelled out, since the compiler would use generic addressing for a pointer that was read from memory.
#if TB_NON_TEMPORAL & 1
#define TB_LOAD "ld.global.cs"
#else
#define TB_LOAD "ld.global"
#endif
#if TB_NON_TEMPORAL & 2
#define TB_STORE "st.global.cs"
#else
#define TB_STORE "st.global"
#endif

template <int Floats> TB_INLINE Word<Floats> load(u64 address) {
  Word<Floats> word;
  float *at = word.at;
  if constexpr (Floats == 4)
    asm volatile(TB_LOAD ".v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(at[0]), "=f"(at[1]), "=f"(at[2]), "=f"(at[3])
                 : "l"(address));
  else if constexpr (Floats == 2)
    asm volatile(TB_LOAD ".v2.f32 {%0, %1}, [%2];" : "=f"(at[0]), "=f"(at[1]) : "l"(address));
  else
    asm volatile(TB_LOAD ".f32 %0, [%1];" : "=f"(at[0]) : "l"(address));
  return word;
}

template <int Floats> TB_INLINE void store(u64 address, Word<Floats> word) {
  const float *at = word.at;
  if constexpr (Floats == 4)
    asm volatile(TB_STORE ".v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(address), "f"(at[0]), "f"(at[1]), "f"(at[2]),
                 "f"(at[3]));
  else if constexpr (Floats == 2)
    asm volatile(TB_STORE ".v2.f32 [%0], {%1, %2};" ::"l"(address), "f"(at[0]), "f"(at[1]));
  else
    asm volatile(TB_STORE ".f32 [%0], %1;" ::"l"(address), "f"(at[0]));
}

#else

template <int Floats> TB_INLINE Word<Floats> load(u64 address) {
  return *(const Word<Floats> *)aligned_or_fault(address, sizeof(Word<Floats>));
}

template <int Floats> TB_INLINE void store(u64 address, Word<Floats> word) {
  *(Word<Floats> *)aligned_or_fault(address, sizeof(Word<Floats>)) = word;
}

#endif

// What the innermost loop needs of a task, in registers. A count of -1 is known only at run time.
template <int Sources, int Destinations> struct Route {
  const TB_GLOBAL Task *task;
  u64 source, destination;
  u32 source_count, destination_count;
  float fill;

  TB_INLINE explicit Route(const TB_GLOBAL Task *task)
      : task(task), source(task->sources[0]), destination(task->destinations[0]),
        source_count(Sources < 0 ? task->source_count : Sources),
        destination_count(Destinations < 0 ? task->destination_count : Destinations),
        fill(__uint_as_float(task->fill)) {}

  // Moves `Count` words that lie `step` bytes apart, with all loads of a source in flight at once. Without a
  // destination, it returns their checksum instead.
  template <int Floats, int Count> TB_INLINE u32 move(u64 offset, u64 step) const {
    Word<Floats> sum[Count];
    if (source_count == 0) {
#pragma unroll
      for (int at = 0; at < Count * Floats; at++)
        sum[at / Floats].at[at % Floats] = fill;
    } else {
#pragma unroll
      for (int word = 0; word < Count; word++)
        sum[word] = load<Floats>(source + offset + word * step);
    }
    // Unrolled, these loops would need more registers than a thread has when every block is resident.
#pragma unroll 1
    for (u32 next = 1; next < source_count; next++) {
      Word<Floats> term[Count];
#pragma unroll
      for (int word = 0; word < Count; word++)
        term[word] = load<Floats>(task->sources[next] + offset + word * step);
#pragma unroll
      for (int at = 0; at < Count * Floats; at++)
        sum[at / Floats].at[at % Floats] += term[at / Floats].at[at % Floats];
    }
#pragma unroll 1
    for (u32 next = 0; next < destination_count; next++) {
      const u64 to = Destinations == 1 ? destination : task->destinations[next];
#pragma unroll
      for (int word = 0; word < Count; word++)
        store<Floats>(to + offset + word * step, sum[word]);
    }
    u32 checksum = 0;
    if (destination_count == 0) {
#pragma unroll
      for (int at = 0; at < Count * Floats; at++)
        checksum += __float_as_uint(sum[at / Floats].at[at % Floats]);
    }
    return checksum;
  }
};

// Single floats up to the first aligned word, then whole rounds, then single words, then single floats. All buffers
// of a task are misaligned alike.
template <int Sources, int Destinations> TB_INLINE u32 pass(const TB_GLOBAL Task *task, u32 thread) {
  constexpr u64 word_bytes = 4 * TB_WORD_FLOATS, row_bytes = word_bytes * TB_WARP_SIZE;
  const Route<Sources, Destinations> route(task);
  const u64 bytes = task->floats * 4, first = route.source_count != 0 ? route.source : route.destination;
  const u64 team_threads = (u64)task->team_size * TB_SUBEXEC_THREADS;
  const u64 team_thread = (u64)task->member * TB_SUBEXEC_THREADS + thread;
  const u64 round_bytes = team_threads * word_bytes * TB_UNROLL;
  const u64 head = lesser((word_bytes - first % word_bytes) % word_bytes, bytes);
  const u64 rounds_end = bytes - (bytes - head) % round_bytes, words_end = bytes - (bytes - head) % word_bytes;
  const u64 row = (u64)(thread / TB_WARP_SIZE) * task->warp_stride + (u64)task->member * task->member_stride;
  const u64 step = task->unroll_stride * row_bytes;

  u32 checksum = 0;
  for (u64 at = head + row * row_bytes + thread % TB_WARP_SIZE * word_bytes; at < rounds_end; at += round_bytes)
    checksum += route.template move<TB_WORD_FLOATS, TB_UNROLL>(at, step);
  for (u64 at = rounds_end + team_thread * word_bytes; at < words_end; at += team_threads * word_bytes)
    checksum += route.template move<TB_WORD_FLOATS, 1>(at, 0);
  const u64 edge = team_thread * 4 < head ? team_thread * 4 : words_end + team_thread * 4 - head;
  if (edge < bytes)
    checksum += route.template move<1, 1>(edge, 0);
  return checksum;
}

TB_INLINE u32 pass_of_any_shape(const TB_GLOBAL Task *task, u32 thread) {
  const u32 sources = task->source_count, destinations = task->destination_count;
  if (sources == 1 && destinations == 0)
    return pass<1, 0>(task, thread);
  if (sources == 0 && destinations == 1)
    return pass<0, 1>(task, thread);
  if (TB_COPY_ONLY || (sources == 1 && destinations == 1))
    return pass<1, 1>(task, thread);
  if (sources == 2 && destinations == 1)
    return pass<2, 1>(task, thread);
  return pass<-1, -1>(task, thread);
}

TB_INLINE void sync_subexec() {
  if (TB_WARP_SUBEXECS)
    sync_warp();
  else
    __syncthreads();
}

struct TransferArgs {
  u64 tasks, stamps;
  u32 task_count, copies, passes, unused;
};

// To reach a chosen XCC, every block is launched in `copies` neighbours, which the GPU deals to its XCCs in turn.
extern "C" __global__ void TB_LAUNCH_BOUNDS tb_transfer(TransferArgs launch) {
  const u32 thread = threadIdx.x % TB_SUBEXEC_THREADS;
  const u32 number = blockIdx.x / launch.copies * (TB_BLOCK_SIZE / TB_SUBEXEC_THREADS) +
                     (TB_WARP_SUBEXECS ? threadIdx.x / TB_WARP_SIZE : 0);
  if (number >= launch.task_count)
    return;
  const TB_GLOBAL Task *task = (const TB_GLOBAL Task *)launch.tasks + number;
  if (task->xcc < 0 ? blockIdx.x % launch.copies != 0 : (u32)task->xcc != xcc_id())
    return;

  // The start is stored at once, since no registers are left to keep it in.
  TB_GLOBAL Stamp *stamp = (TB_GLOBAL Stamp *)launch.stamps + number;
  if (thread == 0)
    stamp->start = read_clock();
  u32 checksum = 0;
  for (u32 round = 0; round < launch.passes; round++) {
    // Before the first pass, this keeps every thread behind the one whose clock is recorded.
    sync_subexec();
    compiler_barrier();
    checksum += pass_of_any_shape(task, thread);
  }
  // A barrier does not wait for stores, so every thread needs its own fence before the clock stops.
  __threadfence_system();
  sync_subexec();
  const u64 stop = read_clock();

  if (thread == 0) {
    stamp->stop = stop;
    stamp->xcc = xcc_id();
    stamp->cu = cu_id();
  }
  if (task->destination_count == 0)
    atomicAdd((u32 *)&stamp->checksum, checksum);
}
