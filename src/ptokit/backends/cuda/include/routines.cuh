// The primitives that are not loops over positions. Every thread of the block calls them, on tiles in shared memory.

namespace pto {

template <class T> struct Rows {
  T* first;
  int pitch;
  PTO_INLINE T* operator[](int row) const { return first + row * pitch; }
};

// Integer sums, so the order of the atomics does not matter.
template <int THREADS> PTO_INLINE void histogram(Rows<u32> counts, Rows<u16> bins, int rows, int cols) {
  const int BINS = 256, lane = threadIdx.x % 32;
  for (int at = threadIdx.x; at < rows * BINS; at += THREADS) counts[at / BINS][at % BINS] = 0;
  __syncthreads();
  for (int row = 0; row < rows; ++row) {
    for (int first = threadIdx.x - lane; first < cols; first += THREADS) {
      const int bin = first + lane < cols ? bins[row][first + lane] : BINS;
      // Clustered data would queue on one counter, so lane 0 adds at once for all the lanes that have its bin.
      const u32 agree = __ballot_sync(WHOLE_WARP, bin == bins[row][first]);
      if (bin < BINS && (lane == 0 || !(agree >> lane & 1))) atomicAdd(&counts[row][bin], lane ? 1u : __popc(agree));
    }
  }
}

// The runs of a sort, laid end to end with each padded to a power of two. The padding is not in memory: it stands
// for the greatest key, which no step moves because every step puts the lesser key first.
template <class T> struct Runs {
  Rows<T> keys;
  int cols, run, runs_per_row, log_size, slots;

  PTO_INLINE Runs(Rows<T> keys, int rows, int cols, int run)
      : keys(keys), cols(cols), run(run), runs_per_row((cols + run - 1) / run), log_size(op_clz(0) - op_clz(run - 1)),
        slots(rows * runs_per_row << log_size) {}

  PTO_INLINE T* find(int slot) const {
    const int number = slot >> log_size, place = slot & ((1 << log_size) - 1);
    const int row = runs_per_row == 1 ? number : number / runs_per_row;
    const int col = (number - row * runs_per_row) * run + place;
    return slot < slots && place < run && col < cols ? keys[row] + col : nullptr;
  }
};

// In a bitonic merge of 2 << level slots, the first step pairs mirror images and the later ones pair at a distance.
PTO_INLINE int partner_bits(int level, int step) { return step == level ? (2 << step) - 1 : 1 << step; }

// The steps of levels `low` to `high` that stay within a warp's 32 slots, done in registers.
template <int THREADS, class T> PTO_INLINE void sort_in_warps(const Runs<T>& runs, int low, int high) {
  const int lane = threadIdx.x % 32;
  for (int first = threadIdx.x - lane; first < runs.slots; first += THREADS) {
    T* home = runs.find(first + lane);
    T key = home ? *home : greatest<T>();
    for (int level = low; level <= high; ++level) {
      for (int step = op_min(level, 4); step >= 0; --step) {
        const T other = from_lane(key, lane ^ partner_bits(level, step));
        key = lane >> step & 1 ? op_max(key, other) : op_min(key, other);
      }
    }
    if (home) *home = key;
  }
}

// `run` is 0 to sort whole rows.
template <int THREADS, class T> PTO_INLINE void sort(Rows<T> keys, int rows, int cols, int run) {
  if (cols < 2) return;
  const Runs<T> runs(keys, rows, cols, run && run < cols ? run : cols);
  sort_in_warps<THREADS>(runs, 0, op_min(runs.log_size, 5) - 1);
  for (int level = 5; level < runs.log_size; ++level) {
    for (int step = level; step >= 5; --step) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < runs.slots / 2; pair += THREADS) {
        const int slot = pair + (pair >> step << step);
        T *lesser = runs.find(slot), *greater = runs.find(slot ^ partner_bits(level, step));
        if (!greater) continue;
        const T a = *lesser, b = *greater;
        if (b < a) *lesser = b, *greater = a;
      }
    }
    __syncthreads();
    sort_in_warps<THREADS>(runs, level, level);
  }
}

// Each thread finds where its stretch of the result starts in both lists, and merges from there.
template <int THREADS, class T>
PTO_INLINE void merge(T* merged, const T* left, int left_count, const T* right, int right_count) {
  const int total = left_count + right_count;
  const int share = (total + THREADS - 1) / THREADS | 1;  // An odd share spreads the threads over the banks.
  const int begin = op_min(int(threadIdx.x) * share, total), end = op_min(begin + share, total);
  int low = op_max(0, begin - right_count), high = op_min(begin, left_count);
  while (low < high) {
    const int middle = (low + high) / 2;
    if (left[middle] <= right[begin - 1 - middle]) low = middle + 1;
    else high = middle;
  }
  for (int at = begin, l = low, r = begin - low; at < end; ++at)
    merged[at] = r == right_count || (l < left_count && left[l] <= right[r]) ? left[l++] : right[r++];
}

template <class T> PTO_INLINE T add_term(T sum, T a, T b) { return op_add(sum, op_mul(a, b)); }
PTO_INLINE f32 add_term(f32 sum, f32 a, f32 b) { return op_fma(a, b, sum); }

template <class T> PTO_INLINE T canonical(T sum) { return sum; }
PTO_INLINE f32 canonical(f32 sum) { return sum != sum ? bitcast<f32>(0x7FC00000u) : sum; }
PTO_INLINE f64 canonical(f64 sum) { return sum != sum ? bitcast<f64>(0x7FF8000000000000ull) : sum; }

template <int THREADS, class T>
PTO_INLINE void matmul(Rows<T> sums, Rows<T> left, Rows<T> right, int rows, int cols, int depth, bool adds) {
  for (int at = threadIdx.x; at < rows * cols; at += THREADS) {
    const int row = at / cols, col = at % cols;
    T sum = adds ? sums[row][col] : T(0);
    for (int k = 0; k < depth; ++k) sum = add_term(sum, left[row][k], right[k][col]);
    sums[row][col] = canonical(sum);
  }
}

}  // namespace pto
