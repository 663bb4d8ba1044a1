// Pingpongs, and the probes of launch cost and clock skew. Each block of these has one thread that matters.

struct Player {
  u64 source, own_flags, other_flags;
  u32 laps, serves;
};

// `stride` is less than `flag_bytes`.
struct PingpongArgs {
  u64 players, stamps, spin_limit;
  u32 flag_bytes, stride;
};

// Flags start at 0. Two visits to one place always leave different values, so an old flag is never taken for a new one.
struct Ball {
  u32 place;
  u8 value;

  // Back at the start, the ball has been to each of its places once, and the value changes.
  TB_INLINE void advance(const PingpongArgs &launch) {
    place += launch.stride;
    if (place >= launch.flag_bytes)
      place -= launch.flag_bytes;
    if (place == 0)
      value = value == 255 ? 1 : value + 1;
  }
};

TB_INLINE bool await_ball(const PingpongArgs &launch, const Player &player, Ball ball) {
  for (u64 polls = 0; load_coherent<u8>(player.other_flags + ball.place) != ball.value; polls++)
    if (polls == launch.spin_limit)
      return false;
  return true;
}

TB_INLINE void hit_ball(const Player &player, Ball ball) {
  // No source holds a zero word, but the compiler cannot know, so the flag waits for the read.
  const bool is_blank = player.source != 0 && load_coherent<u32>(player.source) == 0;
  store_coherent<u8>(player.own_flags + ball.place, is_blank ? 0 : ball.value);
}

// Lap 0 is not timed: when its answer arrives, the other side is known to be running.
extern "C" __global__ void tb_pingpong(PingpongArgs launch) {
  const Player player = ((const Player *)launch.players)[blockIdx.x];
  Stamp stamp = {};
  Ball ball = {0, 1};
  for (u32 lap = 0; lap <= player.laps; lap++, ball.advance(launch)) {
    if (player.serves != 0)
      hit_ball(player, ball);
    if (!await_ball(launch, player, ball)) {
      stamp.gave_up = 1;
      break;
    }
    if (player.serves == 0)
      hit_ball(player, ball);
    if (lap == 0)
      stamp.start = read_clock();
  }
  stamp.stop = read_clock();
  ((Stamp *)launch.stamps)[blockIdx.x] = stamp;
}

struct EmptyArgs {
  u64 unused;
};

extern "C" __global__ void tb_empty(EmptyArgs) {}

struct WallclockArgs {
  u64 stamps, patience_ticks;
  u32 ignored_xccs, parties;
};

// A block on each XCC. They wait at a counter for `parties` to arrive, and then read their clocks together.
extern "C" __global__ void tb_wallclock(WallclockArgs launch) {
  Stamp *stamps = (Stamp *)launch.stamps;
  const u64 arrived = read_clock();
  atomicAdd(&stamps[0].checksum, 1u);
  while (load_coherent<u32>((u64)&stamps[0].checksum) < launch.parties) {
    if (read_clock() - arrived > launch.patience_ticks) {
      stamps[blockIdx.x].gave_up = 1;
      return;
    }
  }
  const u64 now = read_clock();
  if ((launch.ignored_xccs >> xcc_id() & 1) == 0)
    stamps[blockIdx.x].start = stamps[blockIdx.x].stop = now;
}

struct TimestampsArgs {
  u64 stamps, readings;
};

extern "C" __global__ void tb_timestamps(TimestampsArgs launch) {
  Stamp stamp = {};
  stamp.start = read_clock();
  for (u64 reading = 0; reading < launch.readings; reading++) {
    stamp.stop = read_clock();
    compiler_barrier();
  }
  *(Stamp *)launch.stamps = stamp;
}
