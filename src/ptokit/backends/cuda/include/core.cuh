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

// For a value that every thread has. Once the assembler knows that, it keeps one copy and branches on it as a warp.
#ifdef __CUDACC__
template <class T> PTO_INLINE T uniform(T value) { return from_lane(value, 0); }
#endif

template <int TEAM> PTO_INLINE int team_number() {
  return TEAM < 32 ? thread_number() / TEAM : uniform(thread_number() / TEAM);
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

// The sum of the values of this lane and those before it. In PTX a shuffle also tells whether there was such a lane.
PTO_INLINE int running_sum(int value) {
  PTO_EACH(level, 5) {
#ifdef __CUDACC__
    asm volatile("{ .reg .pred p; .reg .s32 t; shfl.sync.up.b32 t|p, %0, %1, 0, -1; @p add.s32 %0, %0, t; }"
                 : "+r"(value) : "r"(1 << level));
#else
    const int earlier = __shfl_up_sync(WHOLE_WARP, value, 1 << level);
    value += thread_number() % 32 >= 1u << level ? earlier : 0;
#endif
  }
  return value;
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
    if (int(thread_number() % 32) == lane) words[thread_number() / 32] = to_word(value);
    __syncthreads();
    return words;
  }

  // Another core may be writing the element, and threads that saw different values would part at a branch.
  template <class T> PTO_INLINE T read_once(const T* element) {
    return uniform(from_word<T>(exchange(thread_number() == 0 ? *element : T(0), 0)[0]));
  }

  // Lane w of every warp gets the value that `lane` of warp w holds, and the lanes left over get `identity`.
  template <class T> PTO_INLINE T of_each_warp(T value, int lane, T identity) {
    const u64* parts = exchange(value, lane);
    return thread_number() % 32 < WARPS ? from_word<T>(parts[thread_number() % 32]) : identity;
  }

  // Every thread gets the bits of lane 0's result, since threads with different ones would part at a branch.
  template <int TEAM, class T, class Combine> PTO_INLINE T reduce(T value, Combine combine, T identity) {
    value = fold_warp(value, combine);
    if (TEAM > 32) value = fold_warp(of_each_warp(value, 0, identity), combine);
    return T(0.5) == T(0) ? uniform(value) : from_lane(value, 0);
  }

  // Returns the fold of `total` and the earlier threads' values, and folds the whole team's into `total`.
  template <int TEAM, class T, class Combine> PTO_INLINE T scan(T value, T& total, Combine combine, T identity) {
    const u32 lane = thread_number() % 32;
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
      before = combine(total, fold_warp(lane < thread_number() / 32 ? part : identity, combine));
      total = combine(total, fold_warp(part, combine));
    }
    return lane ? combine(before, neighbour) : before;
  }

  // Gives each thread the first of `count` slots, in the threads' order, in a row that holds `length` so far.
  template <int TEAM> PTO_INLINE int claim(int count, int& length) {
    const int through = running_sum(count), first = length + through - count;
    if (TEAM == 32) return length += from_lane(through, 31), first;
    const int part = of_each_warp(through, 31, 0);
    const u32 thread = thread_number();
    length += fold_warp(part, Add());
    return first + fold_warp(thread % 32 < thread / 32 ? part : 0, Add());
  }

  // Appends the values whose bit of `chosen` is set to a row that holds `length`, in the order of their columns.
  template <int TEAM, class T, int WIDTH>
  PTO_INLINE void compress(T* row, int& length, const Pack<T, WIDTH>& values, u32 chosen) {
    int slot = claim<TEAM>(__popc(chosen), length);
    PTO_EACH(e, WIDTH) if (chosen >> e & 1) row[slot++] = values.at[e];
  }

  // SYNCALL, in a cooperative launch. False if a core has ended that never will arrive.
  PTO_INLINE bool meet(u64* meeting) {
    arrivals += gridDim.x;
    __syncthreads();
    bool missed = false;
    if (thread_number() == 0) {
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
    if (thread_number() != 0) return;
    __threadfence();  // A fault of this core is then on record before the faults that its absence causes.
    atomicOr(meeting, ENDED);
  }
};

}  // namespace pto
