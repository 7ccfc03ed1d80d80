// Runs one launch. It reads a job from standard input and writes the job's memory back to standard output.
//
// This file is built without a sanitizer, so the only orderings that ThreadSanitizer sees are the announced ones.

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "shim.h"

using shim::Word;

__thread shim::Index threadIdx, blockIdx;
shim::Index blockDim, gridDim;
__thread unsigned char (*shared_memory)[];

extern "C" __attribute__((weak)) void __tsan_acquire(void*), __attribute__((weak)) __tsan_release(void*);

namespace {

const int TRAPPED = 3, DIVERGED = 4, POISON = 0xa5, BLOCK_END = -1;

// Everything is kept twice, since a thread may come to the next meeting while another still reads the last.
struct Meeting {
  int arrived, round, lines[2][1024];
  Word given[2][1024];
};

// The threads that run one block after another.
struct Crew {
  Meeting block, warps[32];
};

struct Region {
  Word address, size;
  char* copy;
};

struct {
  Word blocks, threads, shared_bytes, crews, word_count, region_count;
} job;
Word* words;
char** arenas;
Crew* crews;
__thread Crew* crew;

void* run_thread(void* argument) {
  const Word number = Word(argument);
  crew = &crews[number / job.threads];
  threadIdx.x = number % job.threads;
  for (blockIdx.x = number / job.threads; blockIdx.x < job.blocks; blockIdx.x += job.crews) {
    shared_memory = reinterpret_cast<unsigned char (*)[]>(arenas[blockIdx.x]);
    shim::run_kernel(words);
    shim::meet(shim::BLOCK, BLOCK_END, 0, false);
  }
  return nullptr;
}

void read_exactly(void* target, Word size) {
  if (fread(target, 1, size, stdin) != size) abort();
}

// Each piece of memory is an allocation of its own, so that AddressSanitizer guards its ends.
char* allocated(Word size) {
  void* memory;
  if (posix_memalign(&memory, 256, size)) abort();
  return static_cast<char*>(memset(memory, POISON, size));
}

}  // namespace

const Word* shim::meet(Scope scope, int line, Word given, bool orders_memory) {
  Meeting& meeting = scope == BLOCK ? crew->block : crew->warps[threadIdx.x / 32];
  const int size = scope == BLOCK ? blockDim.x : 32, place = threadIdx.x % size;
  const int round = __atomic_load_n(&meeting.round, __ATOMIC_ACQUIRE), side = round & 1;
  meeting.lines[side][place] = line;
  meeting.given[side][place] = given;
  if (orders_memory && __tsan_release) __tsan_release(meeting.given[side]);
  if (__atomic_add_fetch(&meeting.arrived, 1, __ATOMIC_ACQ_REL) == size) {
    meeting.arrived = 0;
    __atomic_store_n(&meeting.round, round + 1, __ATOMIC_RELEASE);
    syscall(SYS_futex, &meeting.round, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
  while (__atomic_load_n(&meeting.round, __ATOMIC_ACQUIRE) == round)
    syscall(SYS_futex, &meeting.round, FUTEX_WAIT_PRIVATE, round, nullptr);
  if (line != meeting.lines[side][0]) {
    fprintf(stderr, "threads diverged: they wait at lines %d and %d\n", line, meeting.lines[side][0]);
    _exit(DIVERGED);
  }
  if (orders_memory && __tsan_acquire) __tsan_acquire(meeting.given[side]);
  return meeting.given[side];
}

void shim::fence() {
  static int everyone;
  if (__tsan_release) __tsan_release(&everyone);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  if (__tsan_acquire) __tsan_acquire(&everyone);
}

void shim::pause() { syscall(SYS_sched_yield); }

void shim::trap() { _exit(TRAPPED); }

int main() {
  read_exactly(&job, sizeof job);
  gridDim.x = job.blocks, blockDim.x = job.threads;
  words = new Word[job.word_count];
  read_exactly(words, sizeof(Word) * job.word_count);
  Region* regions = new Region[job.region_count];
  for (Region* region = regions; region < regions + job.region_count; ++region) {
    read_exactly(region, 2 * sizeof(Word));
    // The copy is aligned as the original is, and ends on a whole word, as memory from the driver does.
    region->copy = allocated((region->address % 16 + region->size + 3) / 4 * 4) + region->address % 16;
    read_exactly(region->copy, region->size);
  }
  for (Word* word = words; word < words + job.word_count; ++word) {
    for (Region* region = regions; region < regions + job.region_count; ++region) {
      if (*word - region->address >= region->size) continue;
      *word = Word(region->copy) + (*word - region->address);
      break;
    }
  }
  arenas = new char*[job.blocks];
  for (Word block = 0; block < job.blocks; ++block) arenas[block] = allocated(job.shared_bytes);
  crews = static_cast<Crew*>(calloc(job.crews, sizeof(Crew)));

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  pthread_t* threads = new pthread_t[job.crews * job.threads];
  for (Word number = 0; number < job.crews * job.threads; ++number)
    if (pthread_create(&threads[number], &attributes, run_thread, reinterpret_cast<void*>(number))) abort();
  for (Word number = 0; number < job.crews * job.threads; ++number) pthread_join(threads[number], nullptr);
  for (Region* region = regions; region < regions + job.region_count; ++region)
    fwrite(region->copy, 1, region->size, stdout);
}
