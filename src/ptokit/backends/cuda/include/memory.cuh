// How one thread moves its neighbouring columns, and how it updates an element that others may update too.

namespace pto {

const u32 WHOLE_WARP = 0xffffffffu;

// Read afresh at each use. Otherwise all that a kernel derives from it is hoisted to its start, and fills the registers.
PTO_INLINE u32 thread_number() {
#ifdef __CUDACC__
  u32 number;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(number));
  __builtin_assume(number < 1024);
  return number;
#else
  return threadIdx.x;
#endif
}

template <class T, int WIDTH> struct alignas(sizeof(T) * WIDTH < 16 ? sizeof(T) * WIDTH : 16) Pack { T at[WIDTH]; };

template <int WIDTH, class T> PTO_INLINE bool is_whole_pack(const T* first, i64 step, int count) {
  return count >= WIDTH && step == 1 && u64(first) % alignof(Pack<T, WIDTH>) == 0;
}

// Only the first `count` columns are real. The others read as 0.
template <int WIDTH, class T> PTO_INLINE Pack<T, WIDTH> load_run(const T* first, i64 step, int count) {
  if (WIDTH > 1 && is_whole_pack<WIDTH>(first, step, count)) return *reinterpret_cast<const Pack<T, WIDTH>*>(first);
  Pack<T, WIDTH> pack;
  PTO_EACH(e, WIDTH) pack.at[e] = e < count ? first[e * step] : T(0);
  return pack;
}

template <int WIDTH, class T> PTO_INLINE void store_run(T* first, i64 step, int count, const Pack<T, WIDTH>& pack) {
  if (WIDTH > 1 && is_whole_pack<WIDTH>(first, step, count)) {
    *reinterpret_cast<Pack<T, WIDTH>*>(first) = pack;
    return;
  }
  PTO_EACH(e, WIDTH) if (e < count) first[e * step] = pack.at[e];
}

// For a tile whose rows are whole aligned packs.
template <int WIDTH, class T> PTO_INLINE Pack<T, WIDTH> load_pack(const T* first, int count) {
  return count > 0 ? *reinterpret_cast<const Pack<T, WIDTH>*>(first) : Pack<T, WIDTH>{};
}

template <int WIDTH, class T> PTO_INLINE void store_pack(T* first, int count, const Pack<T, WIDTH>& pack) {
  if (count > 0) *reinterpret_cast<Pack<T, WIDTH>*>(first) = pack;
}

// A thread's packs of several turns.
template <class T, int WIDTH, int TURNS> struct Held { Pack<T, WIDTH> turn[TURNS]; };

template <int WIDTH, int TURNS, int SPAN, class T> PTO_INLINE Held<T, WIDTH, TURNS> load_turns(const T* first) {
  Held<T, WIDTH, TURNS> held;
  PTO_EACH(t, TURNS) held.turn[t] = *reinterpret_cast<const Pack<T, WIDTH>*>(first + t * SPAN);
  return held;
}

// One predicated instruction, where the compiler would choose between two numbers and add.
PTO_INLINE void set_if(bool holds, u32& bits, u32 bit) {
#ifdef __CUDACC__
  asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p or.b32 %0, %0, %2; }" : "+r"(bits) : "r"(u32(holds)), "r"(bit));
#else
  if (holds) bits |= bit;
#endif
}

// A sweep's columns. GROUP lanes take turns at the packs of a stretch, until each has GROUP packs of PACK columns.
template <int PACK, int GROUP> struct Spread {
  static const int WIDTH = PACK * GROUP;

  static PTO_INLINE int first(u32 member) { return member / GROUP * GROUP * WIDTH + member % GROUP * PACK; }
  static PTO_INLINE int offset(int e) { return e / PACK * WIDTH + e % PACK; }

  template <class T> static PTO_INLINE Pack<T, WIDTH> load(const T* first) {
    const int PARTS = sizeof(Word<T>) / sizeof(T), WORDS = PACK / PARTS;  // Narrow elements are cut out of whole words.
    const auto held = load_turns<WORDS, GROUP, WIDTH / PARTS>(reinterpret_cast<const Word<T>*>(first));
    Pack<T, WIDTH> all;
    PTO_EACH(e, WIDTH) all.at[e] = from_word<T>(held.turn[e / PACK].at[e % PACK / PARTS] >> e % PARTS * 8 * sizeof(T));
    return all;
  }

  template <int COUNT, class T> static PTO_INLINE Pack<T, COUNT> load_some(const T* row, i64 step, int first, int cols) {
    Pack<T, COUNT> all;
    const T* element = row + first * step;
    PTO_EACH(e, COUNT) {
      all.at[e] = u32(first + offset(e)) < u32(cols) ? *element : T(0);
      element += step * (offset(e + 1) - offset(e));
    }
    return all;
  }

  // Transposes a group's bits, a pack's at a time, so that each lane has those of WIDTH neighbouring columns.
  static PTO_INLINE u32 in_column_order(u32 bits, u32 member) {
    PTO_EACH(level, 4) if (1 << level < GROUP) {
      const int shift = PACK << level;
      const bool odd = member & 1 << level;
      const u32 other = __shfl_xor_sync(WHOLE_WARP, bits, 1 << level);
      if (shift >= 8) {
        bits = __byte_perm(bits, other, shift == 8 ? (odd ? 0x3715 : 0x6240) : (odd ? 0x3276 : 0x5410));
      } else {
        const u32 even = u32(0xffffffffull / ((1ull << shift) + 1));  // Every other field of `shift` bits.
        bits = odd ? (bits & ~even) | (other >> shift & even) : (bits & even) | (other << shift & ~even);
      }
    }
    return bits;
  }
};

template <class T> PTO_INLINE bool load_bit(const T* row, int col) {
  return reinterpret_cast<const u8*>(row)[col >> 3] >> (col & 7) & 1;
}

// Returns the old value. Floats come here too, because the hardware's float add flushes subnormals.
template <class T, class Update> PTO_INLINE T update_atomically(T* element, Update update) {
  const int offset = int(u64(element) % sizeof(Word<T>)), shift = 8 * offset;
  Word<T>* word = reinterpret_cast<Word<T>*>(reinterpret_cast<u8*>(element) - offset);
  const Word<T> others = ~(Word<T>(greatest<Bits<T>>()) << shift);
  for (Word<T> expected = 0;;) {
    const T old = from_word<T>(expected >> shift);
    const Word<T> found = atomicCAS(word, expected, (expected & others) | to_word(T(update(old))) << shift);
    if (found == expected) return old;
    expected = found;
  }
}

template <class T> PTO_INLINE void add_atomically(T* element, T value) {
  if (value != 0) atomicAdd(reinterpret_cast<Word<T>*>(element), Word<T>(value));
}

// Each lane of a warp that names an element runs `write`. Lanes that name the same one go in ascending order.
template <class Write> PTO_INLINE void in_lane_order(const void* element, Write write) {
  const u32 peers = __match_any_sync(WHOLE_WARP, u64(element));
  const int turn = element ? __popc(peers & ((1u << thread_number() % 32) - 1)) : -1;
  for (int now = 0; __any_sync(WHOLE_WARP, turn >= now); ++now) {
    if (turn == now) write();
    __syncwarp();
  }
}

}  // namespace pto
