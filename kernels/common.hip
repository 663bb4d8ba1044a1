// What every module of kernels starts with. One source serves hiprtc, NVRTC and, as plain C++, the tests' stand-in
// library. hiprtc has no headers, so nothing is included. The structs have twins in src/sys/gpu/kernels.rs.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;

#define TB_INLINE __device__ __forceinline__

#if defined(__HIP__)

// A pointer that was read from memory is generic to the compiler, which would pick the slower flat instructions.
#define TB_GLOBAL __attribute__((address_space(1)))

TB_INLINE u64 read_clock() { return wall_clock64(); }

TB_INLINE u32 xcc_id() {
  u32 id = 0;
#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
  asm volatile("s_getreg_b32 %0, hwreg(HW_REG_XCC_ID, 0, 4)" : "=s"(id));
#endif
  return id;
}

// Counted within its XCC as a CU mask counts it: across the shader engines first.
TB_INLINE u32 cu_id() {
  u32 id = 0;
#if defined(__GFX9__)
  asm volatile("s_getreg_b32 %0, hwreg(HW_REG_HW_ID)" : "=s"(id));
#endif
  const u32 cu = id >> 8 & 15, shader_array = id >> 12 & 1, shader_engine = id >> 13 & 3;
  return (shader_array * 8 + cu) * 4 + shader_engine;
}

TB_INLINE void sync_warp() { __builtin_amdgcn_wave_barrier(); }

TB_INLINE void back_off() { __builtin_amdgcn_s_sleep(1); }

template <typename T> TB_INLINE T load_coherent(u64 address) {
  return __hip_atomic_load((T *)address, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

template <typename T> TB_INLINE void store_coherent(u64 address, T value) {
  __hip_atomic_store((T *)address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

#elif defined(__CUDA_ARCH__)

#define TB_GLOBAL

TB_INLINE u64 read_clock() {
  u64 nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds)::"memory");
  return nanoseconds;
}

TB_INLINE u32 xcc_id() { return 0; }

TB_INLINE u32 cu_id() {
  u32 id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

TB_INLINE void sync_warp() { __syncwarp(); }

TB_INLINE void back_off() {}

// A volatile access is a relaxed one at system scope.
template <typename T> TB_INLINE T load_coherent(u64 address) { return *(volatile T *)address; }

template <typename T> TB_INLINE void store_coherent(u64 address, T value) { *(volatile T *)address = value; }

#endif

#define TB_MOST_LOCATIONS 8

struct Stamp {
  u64 start, stop;
  u32 checksum, gave_up;
  u32 xcc, cu;
};

struct Task {
  u64 sources[TB_MOST_LOCATIONS], destinations[TB_MOST_LOCATIONS];
  u64 floats;
  u32 source_count, destination_count;
  u32 member, team_size;
  u32 unroll_stride, warp_stride, member_stride;
  u32 fill;
  int xcc;
  u32 unused;
};

// Keeps the compiler from merging passes, or moving an access across a reading of the clock.
TB_INLINE void compiler_barrier() { asm volatile("" ::: "memory"); }

TB_INLINE u64 lesser(u64 a, u64 b) { return a < b ? a : b; }

TB_INLINE u64 thread_number() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }
TB_INLINE u64 thread_count() { return (u64)gridDim.x * blockDim.x; }
