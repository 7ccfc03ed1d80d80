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

template <class T> PTO_INLINE T from_partner(T value, int bits) {
  return from_word<T>(__shfl_xor_sync(WHOLE_WARP, to_word(value), bits));
}

// A warp is folded in halves, which is the order that a striped float sum promises.
template <class T, class Combine> PTO_INLINE T fold_warp(T value, Combine combine) {
  PTO_EACH(level, 5) value = combine(value, from_partner(value, 16 >> level));
  return value;
}
#define PTO_WARP_FOLDS(T)                                                                 \
  PTO_INLINE T fold_warp(T value, Add) { return __reduce_add_sync(WHOLE_WARP, value); } \
  PTO_INLINE T fold_warp(T value, Min) { return __reduce_min_sync(WHOLE_WARP, value); } \
  PTO_INLINE T fold_warp(T value, Max) { return __reduce_max_sync(WHOLE_WARP, value); }
PTO_WARP_FOLDS(i32)
PTO_WARP_FOLDS(u32)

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

  // Lane w of every warp gets the value that `lane` of warp w holds, and the lanes left over get `identity`.
  template <class T> PTO_INLINE T of_each_warp(T value, int lane, T identity) {
    const u64* parts = exchange(value, lane);
    return threadIdx.x % 32 < WARPS ? from_word<T>(parts[threadIdx.x % 32]) : identity;
  }

  // Every thread gets the bits of lane 0's result, since threads with different ones would part at a branch.
  template <int TEAM, class T, class Combine> PTO_INLINE T reduce(T value, Combine combine, T identity) {
    value = fold_warp(value, combine);
    if (TEAM > 32) value = fold_warp(of_each_warp(value, 0, identity), combine);
    return T(0.5) == T(0) ? value : from_lane(value, 0);
  }

  // Returns the fold of `total` and the earlier threads' values, and folds the whole team's into `total`.
  template <int TEAM, class T, class Combine> PTO_INLINE T scan(T value, T& total, Combine combine, T identity) {
    const u32 lane = threadIdx.x % 32;
    PTO_EACH(level, 5) {
      const T earlier = from_word<T>(__shfl_up_sync(WHOLE_WARP, to_word(value), 1 << level));
      if (lane >= 1u << level) value = combine(earlier, value);
    }
    const T neighbour = from_word<T>(__shfl_up_sync(WHOLE_WARP, to_word(value), 1));
    T before = total;
    if (TEAM == 32) {
      total = combine(total, from_lane(value, 31));
    } else {
      const T part = of_each_warp(value, 31, identity);
      before = combine(total, fold_warp(lane < threadIdx.x / 32 ? part : identity, combine));
      total = combine(total, fold_warp(part, combine));
    }
    return lane ? combine(before, neighbour) : before;
  }

  // Appends the values whose bit of `chosen` is set to a row that holds `length`, in the order of their columns.
  template <int TEAM, class T, int WIDTH>
  PTO_INLINE void compress(T* row, int& length, const Pack<T, WIDTH>& values, u32 chosen) {
    int slot = scan<TEAM>(int(__popc(chosen)), length, Add(), 0);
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
