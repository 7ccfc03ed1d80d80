// The primitives that are not loops over positions. Every thread of the block calls them, on tiles in shared memory.

namespace pto {

template <class T> struct Rows {
  T* first;
  int pitch;
  PTO_INLINE T* operator[](int row) const { return first + row * pitch; }
};

PTO_INLINE int bits_for(int count) { return 32 - op_clz(count - 1); }

// The runs of a sort, laid end to end. A run's length and a row's runs are padded to powers of two, so that finding a
// slot takes no division. The padding is not in memory: it stands for the greatest key, which no step moves because
// every step puts the lesser key first.
template <class T> struct Runs {
  Rows<T> keys;
  int cols, run, log_size, log_runs, slots;

  PTO_INLINE Runs(Rows<T> keys, int rows, int cols, int length)
      : keys(keys), cols(cols), run(length ? length : cols), log_size(bits_for(run)),
        log_runs(length ? bits_for((cols + length - 1) / length) : 0), slots(rows << log_runs << log_size) {}

  PTO_INLINE T* find(int slot) const {
    const int number = slot >> log_size, place = slot & ((1 << log_size) - 1);
    const int col = (number & ((1 << log_runs) - 1)) * run + place;
    return slot < slots && place < run && col < cols ? keys[number >> log_runs] + col : nullptr;
  }
};

template <class T> PTO_INLINE void put_in_order(T& lesser, T& greater) {
  const T a = lesser, b = greater;
  lesser = b < a ? b : a, greater = b < a ? a : b;
}

// In a bitonic merge of 2 << level slots, the first step pairs mirror images and the later ones pair at a distance.
PTO_INLINE int partner_bits(int level, int step) { return step == level ? (2 << step) - 1 : 1 << step; }

const int WARP_STEPS = 7;  // A thread holds four neighbouring keys, so a warp holds 1 << 7.

// The steps of levels `low` to `high` that stay within a warp's slots: by shuffles, and the last two within a thread.
template <int THREADS, class T> PTO_INLINE void sort_in_warps(const Runs<T>& runs, int low, int high) {
  const int lane = thread_number() % 32;
  for (int start = team_number<32>() << WARP_STEPS; start < runs.slots; start += 4 * THREADS) {
    if (runs.log_size >= WARP_STEPS && !runs.find(start)) continue;
    const int first = start + 4 * lane;
    T keys[4];
    PTO_EACH(e, 4) keys[e] = runs.find(first + e) ? *runs.find(first + e) : greatest<T>();
#pragma unroll 1
    for (int level = low; level <= high; ++level) {
      const auto meet = [&](int step, int lanes, int mirror) {
        const bool upper = lane >> (step - 2) & 1;
        T others[4];
        PTO_EACH(e, 4) others[e] = from_partner(keys[e ^ mirror], lanes);
        PTO_EACH(e, 4) if ((others[e] < keys[e]) != upper) keys[e] = others[e];
      };
      if (level >= 2 && level < WARP_STEPS) meet(level, partner_bits(level, level) >> 2, 3);
#pragma unroll 1
      for (int step = op_min(level, WARP_STEPS) - 1; step >= 2; --step) meet(step, 1 << (step - 2), 0);
      if (level == 1) put_in_order(keys[0], keys[3]), put_in_order(keys[1], keys[2]);
      if (level > 1) put_in_order(keys[0], keys[2]), put_in_order(keys[1], keys[3]);
      put_in_order(keys[0], keys[1]), put_in_order(keys[2], keys[3]);
    }
    PTO_EACH(e, 4) if (T* home = runs.find(first + e)) *home = keys[e];
  }
}

// `run` is 0 to sort whole rows.
template <int THREADS, class T> PTO_INLINE void sort(Rows<T> keys, int rows, int cols, int run) {
  if (cols < 2 || run == 1) return;
  const Runs<T> runs(keys, rows, cols, run);
#pragma unroll 1
  for (int low = 0, level = op_min(runs.log_size, WARP_STEPS) - 1; level < runs.log_size; low = ++level) {
#pragma unroll 1
    for (int step = level; step >= WARP_STEPS; --step) {
      __syncthreads();
      for (int pair = thread_number(); pair < runs.slots / 2; pair += THREADS) {
        const int slot = pair + (pair >> step << step);
        if (T* greater = runs.find(slot ^ partner_bits(level, step))) put_in_order(*runs.find(slot), *greater);
      }
    }
    if (low) __syncthreads();
    sort_in_warps<THREADS>(runs, low, level);
  }
}

// Each thread finds where its stretch of the result starts in both lists, and merges from there.
template <int THREADS, class T>
PTO_INLINE void merge(T* merged, const T* left, int left_count, const T* right, int right_count) {
  const int total = left_count + right_count;
  const int share = (total + THREADS - 1) / THREADS | 1;  // An odd share spreads the threads over the banks.
  const int begin = op_min(int(thread_number()) * share, total), end = op_min(begin + share, total);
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
  for (int at = thread_number(); at < rows * cols; at += THREADS) {
    const int row = at / cols, col = at % cols;
    T sum = adds ? sums[row][col] : T(0);
    for (int k = 0; k < depth; ++k) sum = add_term(sum, left[row][k], right[k][col]);
    sums[row][col] = canonical(sum);
  }
}

}  // namespace pto
