// What the threads of one core, a thread block, do together. A TEAM is one warp or the whole block.

extern __shared__ __align__(16) unsigned char arena[];

namespace pto {

// The first fault of a launch. `site` counts from 1, and is 0 while all is well.
struct Report {
  u64 site;
  i64 values[6];
};

// With nowhere to report it, a fault aborts the launch, and the stream's next synchronisation fails.
PTO_INLINE void fault(Report* report, u64 site, i64 a = 0, i64 b = 0, i64 c = 0, i64 d = 0, i64 e = 0, i64 f = 0) {
  if (!report) __trap();
  if (atomicCAS(&report->site, u64(0), site) != 0) return;
  const i64 values[6] = {a, b, c, d, e, f};
  PTO_EACH(index, 6) report->values[index] = values[index];
}

template <class T> PTO_INLINE T from_lane(T value, int lane) {
  return from_word<T>(__shfl_sync(WHOLE_WARP, to_word(value), lane));
}

template <int THREADS> struct Core {
  static const int WARPS = THREADS / 32;
  // The word that SYNCALL counts arrivals in has this bit set once any core has ended.
  static const u64 ENDED = u64(1) << 63;

  u64* mailboxes;  // Two sets of one word a warp. Using them in turn needs one barrier an exchange, not two.
  int turn;
  u64 arrivals;

  PTO_INLINE explicit Core(u8* memory) : mailboxes(reinterpret_cast<u64*>(memory)), turn(0), arrivals(0) {}

  // Shows every thread the value that `lane` of each warp holds.
  template <class T> PTO_INLINE const u64* exchange(T value, int lane) {
    u64* words = mailboxes + turn;
    turn ^= WARPS;
    if (int(threadIdx.x % 32) == lane) words[threadIdx.x / 32] = to_word(value);
    __syncthreads();
    return words;
  }

  // Another core may be writing the element, and threads that saw different values would part at a branch.
  template <class T> PTO_INLINE T read_once(const T* element) {
    return from_word<T>(exchange(threadIdx.x == 0 ? *element : T(0), 0)[0]);
  }

  // A warp is folded in halves, which is the order that a striped float sum promises.
  template <int TEAM, class T, class Combine> PTO_INLINE T reduce(T value, Combine combine) {
    const int lane = threadIdx.x % 32;
    PTO_EACH(level, 5) value = combine(value, from_lane(value, lane ^ (16 >> level)));
    if (TEAM == 32) return value;
    const u64* parts = exchange(value, 0);
    value = from_word<T>(parts[0]);
    PTO_EACH(warp, WARPS - 1) value = combine(value, from_word<T>(parts[warp + 1]));
    return value;
  }

  // Returns the fold of `total` and the earlier threads' values, and folds the whole team's into `total`.
  template <int TEAM, class T, class Combine> PTO_INLINE T scan(T value, T& total, Combine combine) {
    const int lane = threadIdx.x % 32;
    PTO_EACH(level, 5) {
      const T earlier = from_lane(value, (lane - (1 << level)) & 31);
      if (lane >= 1 << level) value = combine(earlier, value);
    }
    const T neighbour = from_lane(value, (lane - 1) & 31);
    T before = total;
    if (TEAM == 32) {
      total = combine(total, from_lane(value, 31));
    } else {
      const u64* parts = exchange(value, 31);
      PTO_EACH(warp, WARPS) {
        if (warp == int(threadIdx.x / 32)) before = total;
        total = combine(total, from_word<T>(parts[warp]));
      }
    }
    return lane ? combine(before, neighbour) : before;
  }

  // Appends the values whose bit of `chosen` is set to a row that holds `length`, in the order of their columns.
  template <int TEAM, class T, int WIDTH>
  PTO_INLINE void compress(T* row, int& length, const Pack<T, WIDTH>& values, u32 chosen) {
    if (!(TEAM == 32 ? __any_sync(WHOLE_WARP, chosen != 0) : __syncthreads_or(chosen != 0))) return;
    int slot = scan<TEAM>(int(__popc(chosen)), length, [](int a, int b) { return a + b; });
    PTO_EACH(e, WIDTH) if (chosen >> e & 1) row[slot++] = values.at[e];
  }

  // SYNCALL, in a cooperative launch. False if a core has ended that never will arrive.
  PTO_INLINE bool meet(u64* meeting) {
    arrivals += gridDim.x;
    __syncthreads();
    bool missed = false;
    if (threadIdx.x == 0) {
      __threadfence();
      u64 seen = atomicAdd(meeting, u64(1)) + 1;
      while (seen < arrivals) {
        __nanosleep(64);
        seen = atomicAdd(meeting, u64(0));
      }
      missed = (seen & ~ENDED) < arrivals;
      __threadfence();
    }
    return !__syncthreads_or(missed);
  }

  PTO_INLINE void end(u64* meeting) {
    if (threadIdx.x != 0) return;
    __threadfence();  // A fault of this core is then on record before the faults that its absence causes.
    atomicOr(meeting, ENDED);
  }
};

}  // namespace pto
