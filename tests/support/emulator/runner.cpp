// Runs one launch. It reads a job from standard input and writes the job's memory back to standard output.
//
// Each GPU thread is a fiber, which ThreadSanitizer takes for a thread, and a block's fibers share a real thread.
// This file is built without a sanitizer, so the only orderings that ThreadSanitizer sees are the announced ones.

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "shim.h"

using shim::Word;

__thread shim::Index threadIdx, blockIdx;
shim::Index blockDim, gridDim;
__thread unsigned char (*shared_memory)[];

extern "C" {
__attribute__((weak)) void __tsan_acquire(void*);
__attribute__((weak)) void __tsan_release(void*);
__attribute__((weak)) void* __tsan_get_current_fiber();
__attribute__((weak)) void* __tsan_create_fiber(unsigned);
__attribute__((weak)) void __tsan_switch_to_fiber(void*, unsigned);
}

namespace {

const int TRAPPED = 3, DIVERGED = 4, POISON = 0xa5, BLOCK_END = -1, STACK_BYTES = 1 << 17, ORDER_NOTHING = 1;

// Everything is kept twice, since a thread may come to the next meeting while another still reads the last.
struct Meeting {
  int arrived, round, lines[2][1024];
  Word given[2][1024], agreed[2][1024];
};

struct Fiber {
  ucontext_t context;
  void* sanitizer;
};

// The threads that run one block after another. `ready` is a stack of those that wait for nobody.
struct Crew {
  Meeting block, warps[32];
  Fiber fibers[1024], home;
  int ready[1024], ready_count, ended;
  Word agreed[1024];  // A hash of all that each thread has given to `agree`.
};

struct Region {
  Word address, size, bytes_read;
  char* copy;
};

struct {
  Word blocks, threads, shared_bytes, crews, word_count, region_count;
} job;
Word* words;
char** arenas;
Crew* crews;
Region* regions;
__thread Crew* crew;

void switch_to(Fiber& next, Fiber& own) {
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(next.sanitizer, ORDER_NOTHING);
  swapcontext(&own.context, &next.context);
}

void run_another(Fiber& own) {
  if (crew->ready_count == 0) {
    fprintf(stderr, "threads diverged: each waits for another\n");
    _exit(DIVERGED);
  }
  threadIdx.x = crew->ready[--crew->ready_count];
  switch_to(crew->fibers[threadIdx.x], own);
}

void run_fiber() {
  for (Word block = crew - crews; block < job.blocks; block += job.crews) {
    blockIdx.x = block;
    shared_memory = reinterpret_cast<unsigned char (*)[]>(arenas[block]);
    shim::run_kernel(words);
    shim::meet(shim::BLOCK, BLOCK_END, 0, false);
  }
  if (__tsan_release) __tsan_release(crew);
  Fiber& own = crew->fibers[threadIdx.x];
  ++crew->ended == int(job.threads) ? switch_to(crew->home, own) : run_another(own);
}

void* run_crew(void* argument) {
  crew = static_cast<Crew*>(argument);
  for (int thread = job.threads - 1; thread >= 0; --thread) {
    Fiber& fiber = crew->fibers[thread];
    getcontext(&fiber.context);
    fiber.context.uc_stack.ss_sp = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fiber.context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&fiber.context, run_fiber, 0);
    fiber.sanitizer = __tsan_create_fiber ? __tsan_create_fiber(0) : nullptr;
    crew->ready[crew->ready_count++] = thread;
  }
  crew->home.sanitizer = __tsan_get_current_fiber ? __tsan_get_current_fiber() : nullptr;
  run_another(crew->home);
  if (__tsan_acquire) __tsan_acquire(crew);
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

void count_read(char* address, Word size) {
  for (Region* region = regions; region < regions + job.region_count; ++region)
    if (Word(address - region->copy) < region->size) __atomic_add_fetch(&region->bytes_read, size, __ATOMIC_RELAXED);
}

}  // namespace

// A build that counts reads calls these at every access, as if for a sanitizer.
extern "C" {
#define ACCESSES_OF(size)                                                            \
  void __asan_load##size##_noabort(char* address) { count_read(address, size); } \
  void __asan_store##size##_noabort(char*) {}
ACCESSES_OF(1) ACCESSES_OF(2) ACCESSES_OF(4) ACCESSES_OF(8) ACCESSES_OF(16)
void __asan_loadN_noabort(char* address, Word size) { count_read(address, size); }
void __asan_storeN_noabort(char*, Word) {}
}

const Word* shim::meet(Scope scope, int line, Word given, bool orders_memory) {
  Meeting& meeting = scope == BLOCK ? crew->block : crew->warps[threadIdx.x / 32];
  const int size = scope == BLOCK ? blockDim.x : 32, place = threadIdx.x % size;
  const int side = meeting.round & 1, first = threadIdx.x - place;
  meeting.lines[side][place] = line;
  meeting.given[side][place] = given;
  meeting.agreed[side][place] = crew->agreed[threadIdx.x];
  if (orders_memory && __tsan_release) __tsan_release(meeting.given[side]);
  if (++meeting.arrived < size) {
    run_another(crew->fibers[threadIdx.x]);
  } else {
    meeting.arrived = 0, ++meeting.round;
    for (int other = size - 1; other >= 0; --other)
      if (other != place) crew->ready[crew->ready_count++] = first + other;
  }
  if (line != meeting.lines[side][0]) {
    fprintf(stderr, "threads diverged: they wait at lines %d and %d\n", line, meeting.lines[side][0]);
    _exit(DIVERGED);
  }
  if (meeting.agreed[side][place] != meeting.agreed[side][place & -32]) {
    fprintf(stderr, "threads diverged: a value before line %d is not uniform in its warp\n", line);
    _exit(DIVERGED);
  }
  if (orders_memory && __tsan_acquire) __tsan_acquire(meeting.given[side]);
  return meeting.given[side];
}

void shim::agree(Word given) {
  Word& hash = crew->agreed[threadIdx.x];
  hash = (hash + 1) * 0x9e3779b97f4a7c15 + given;
}

void shim::fence() {
  static int everyone;
  if (__tsan_release) __tsan_release(&everyone);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  if (__tsan_acquire) __tsan_acquire(&everyone);
}

void shim::pause() { sched_yield(); }

void shim::trap() { _exit(TRAPPED); }

int main() {
  read_exactly(&job, sizeof job);
  gridDim.x = job.blocks, blockDim.x = job.threads;
  words = new Word[job.word_count];
  read_exactly(words, sizeof(Word) * job.word_count);
  regions = new Region[job.region_count]();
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

  pthread_t* threads = new pthread_t[job.crews];
  for (Word number = 0; number < job.crews; ++number)
    if (pthread_create(&threads[number], nullptr, run_crew, &crews[number])) abort();
  for (Word number = 0; number < job.crews; ++number) pthread_join(threads[number], nullptr);
  for (Region* region = regions; region < regions + job.region_count; ++region) {
    fwrite(region->copy, 1, region->size, stdout);
    fwrite(&region->bytes_read, sizeof(Word), 1, stdout);
  }
}
