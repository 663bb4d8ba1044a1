// Executor T: the tensor engine moves tiles into shared memory and out again, past the registers. The first thread
// of each warp drives it through two slots of the staging area, so that a load always overlaps a store.

#define TB_BARRIER_BYTES 256
#define TB_LARGEST_TILE 32768

#if defined(__CUDA_ARCH__)

// TMA takes addresses and sizes that are multiples of 16, and is fastest from 128.
#define TB_TILE_ALIGNMENT 128

extern __shared__ __align__(128) u8 staging[];

struct Engine {
  u32 barrier, phase;

  TB_INLINE explicit Engine(u32 driver) : barrier(slot_address(driver * 8)), phase(0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
  }

  static TB_INLINE u32 slot_address(u32 slot) { return (u32)__cvta_generic_to_shared(staging + slot); }

  TB_INLINE void load(u32 slot, u64 from, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     slot_address(slot)),
                 "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
  }

  TB_INLINE void store(u64 to, u32 slot, u32 bytes) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(slot_address(slot)),
                 "r"(bytes)
                 : "memory");
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
  }

  // Until the last load has arrived, and every store has read its slot.
  TB_INLINE void await_slots() {
    for (u32 arrived = 0; arrived == 0;)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(arrived)
                   : "r"(barrier), "r"(phase)
                   : "memory");
    phase ^= 1;
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  }

  TB_INLINE void await_stores() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }
};

#elif defined(__HIP__)

// TDM loads are fastest from 256-byte boundaries.
#define TB_TILE_ALIGNMENT 256

extern __shared__ __attribute__((aligned(256))) u8 staging[];

struct Engine {
  typedef u32 Addresses __attribute__((ext_vector_type(4)));
  typedef u32 Shape __attribute__((ext_vector_type(8)));

  TB_INLINE explicit Engine(u32) {}

  // A descriptor lives in scalar registers.
  static TB_INLINE u32 scalar(u32 value) { return __builtin_amdgcn_readfirstlane(value); }

  // One valid descriptor, its LDS and global addresses, and the type for images.
  static TB_INLINE Addresses addresses(u32 slot, u64 global) {
    const u32 local = (u32)(u64)(staging + slot);
    return Addresses{1, scalar(local), scalar((u32)global), scalar((u32)(global >> 32) | 2u << 30)};
  }

  // A tensor of one row of bytes, which is also its only tile.
  static TB_INLINE Shape shape(u32 bytes) {
    const u32 width = scalar(bytes);
    return Shape{0, width << 16, 1u << 16, width << 16, 1, width, 0, 0};
  }

  // Assembly, because the built-ins take different arguments from one release of the compiler to the next.
  TB_INLINE void load(u32 slot, u64 from, u32 bytes) {
    asm volatile("tensor_load_to_lds %0, %1" ::"s"(addresses(slot, from)), "s"(shape(bytes)) : "memory");
  }

  TB_INLINE void store(u64 to, u32 slot, u32 bytes) {
    asm volatile("tensor_store_from_lds %0, %1" ::"s"(addresses(slot, to)), "s"(shape(bytes)) : "memory");
  }

  TB_INLINE void await_slots() { asm volatile("s_wait_tensorcnt 0" ::: "memory"); }

  TB_INLINE void await_stores() { await_slots(); }
};

#endif

// Copies every `drivers`th tile of `bytes`, from tile `driver` on.
TB_INLINE void drive(Engine &engine, u64 to, u64 from, u64 bytes, u32 tile, u32 driver, u32 drivers) {
  const u64 first = (u64)driver * tile, step = (u64)drivers * tile;
  if (first >= bytes)
    return;
  const u32 first_slot = TB_BARRIER_BYTES + driver * 2 * tile;
  engine.load(first_slot, from + first, (u32)lesser(tile, bytes - first));
  u32 side = 0;
  for (u64 at = first; at < bytes; at += step, side ^= 1) {
    engine.await_slots();
    if (at + step < bytes)
      engine.load(first_slot + (side ^ 1) * tile, from + at + step, (u32)lesser(tile, bytes - at - step));
    engine.store(to + at, first_slot + side * tile, (u32)lesser(tile, bytes - at));
  }
  engine.await_stores();
}

struct TensorArgs {
  u64 tasks, stamps;
  u32 passes, staging_bytes;
};

extern "C" __global__ void tb_tensor(TensorArgs launch) {
  const TB_GLOBAL Task *task = (const TB_GLOBAL Task *)launch.tasks + blockIdx.x;
  const u64 from = task->sources[0], to = task->destinations[0], bytes = task->floats * 4;
  const u64 head = lesser((TB_TILE_ALIGNMENT - from % TB_TILE_ALIGNMENT) % TB_TILE_ALIGNMENT, bytes);
  const u64 tail = (bytes - head) % TB_TILE_ALIGNMENT, body = bytes - head - tail;

  const u32 room = launch.staging_bytes - TB_BARRIER_BYTES, warps = (blockDim.x + TB_WARP_SIZE - 1) / TB_WARP_SIZE;
  const u32 drivers = (u32)lesser(warps, room / (2 * TB_TILE_ALIGNMENT)), driver = threadIdx.x / TB_WARP_SIZE;
  const u32 tile = (u32)lesser(room / (2 * drivers) / TB_TILE_ALIGNMENT * TB_TILE_ALIGNMENT, TB_LARGEST_TILE);

  const u64 start = read_clock();
  __syncthreads();
  for (u32 round = 0; round < launch.passes; round++) {
    for (u64 edge = (u64)threadIdx.x * 4; edge < head + tail; edge += (u64)blockDim.x * 4) {
      const u64 at = edge < head ? edge : edge + body;
      *(TB_GLOBAL u32 *)(to + at) = *(const TB_GLOBAL u32 *)(from + at);
    }
    compiler_barrier();
  }
  if (threadIdx.x % TB_WARP_SIZE == 0 && driver < drivers) {
    Engine engine(driver);
    for (u32 round = 0; round < launch.passes; round++)
      drive(engine, to + head, from + head, body, tile, driver, drivers);
  }
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0)
    ((Stamp *)launch.stamps)[blockIdx.x] = Stamp{start, read_clock(), 0, 0, 0, 0};
}
