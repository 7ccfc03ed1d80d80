// The process that runs one core of a user's kernel. It reports to the simulator on standard output, and is answered
// on standard input. channel.py is the other end.
//
// The kernel is compiled with -fsanitize=thread, only so that the compiler calls a hook before every load and store.
// The hooks are defined here. Pointers to the simulator's memories are addresses at which nothing is mapped, except
// for the moment of an access that a hook has seen. An access that no hook saw is therefore a crash, and never missed.

#include <execinfo.h>
#include <ptokit/calls.hpp>
#include <ptokit/entry.hpp>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

extern "C" void* __real_memmove(void*, const void*, size_t);
extern "C" void* __real_memset(void*, int, size_t);

namespace ptokit_check {

Core core;

namespace {

constexpr int MOST_FRAMES = 48, KNOWN_STACKS = 1 << 16;

int output;
char outgoing[1 << 16];
size_t waiting_bytes;
// `chosen_launch` says which launch of the host code to run. It may also be DESCRIBE, or a number that none has.
Word chosen_launch, launches, patience;
volatile Word quiet_seconds;

void flush()
{
    for (size_t done = 0; done < waiting_bytes;) {
        const ssize_t written = write(output, outgoing + done, waiting_bytes - done);
        if (written <= 0) {
            _exit(1);
        }
        done += written;
    }
    waiting_bytes = 0;
}

void put(const void* bytes, size_t count)
{
    for (size_t at = 0; at < count; ++at) {
        if (waiting_bytes == sizeof outgoing) {
            flush();
        }
        outgoing[waiting_bytes++] = static_cast<const char*>(bytes)[at];
    }
}

void put_message(Message kind, Word stack, const void* bytes, size_t count)
{
    const Word heading[] = {kind, stack, Word(count)};
    put(heading, sizeof heading);
    put(bytes, count);
    quiet_seconds = 0;
}

// An access to simulated memory that a hook has announced. A struct's copy announces its store and then its load,
// before it makes either.
struct Access {
    char* start;
    size_t size;
    bool writes;
    Word stack;
};
Access open_accesses[2];
int open_count;

void map_pages(const Access& access, int protection)
{
    const uintptr_t first = uintptr_t(access.start) & -uintptr_t(getpagesize());
    const size_t size = uintptr_t(access.start) + access.size - first;
    if (protection == PROT_NONE) {
        munmap(reinterpret_cast<void*>(first), size);
        return;
    }
    // The other open access may be on the same page, whose contents must then stay.
    for (uintptr_t page = first; page < first + size; page += getpagesize()) {
        mmap(reinterpret_cast<void*>(page), 1, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    }
}

// The open accesses have been made: send what was stored, and unmap their pages.
void settle()
{
    const int count = open_count;
    open_count = 0;
    for (int at = 0; at < count; ++at) {
        if (const Access& access = open_accesses[at]; access.writes) {
            const Word heading[] = {STORE, access.stack, Word(sizeof(Word) + access.size), Word(access.start)};
            put(heading, sizeof heading);
            put(access.start, access.size);
        }
    }
    for (int at = 0; at < count; ++at) {
        map_pages(open_accesses[at], PROT_NONE);
    }
}

void announce(const void* pointer, size_t size, bool writes)
{
    char* const start = static_cast<char*>(const_cast<void*>(pointer));
    const Access& first = open_accesses[0];
    const bool may_be_one_copy = open_count == 1 && first.writes && !writes &&
                                 (start >= first.start + first.size || first.start >= start + size);
    const bool is_simulated = uint64_t(start) - FIRST_WINDOW < WINDOWS * WINDOW_BYTES && size;
    if (!may_be_one_copy) {
        settle();
    }
    if (!is_simulated) {
        return;
    }
    // A store first fetches what is there, unchecked, since it may keep some bits or copy them onto themselves.
    const Access access{start, size, writes, here()};
    const Word words[] = {Word(start), Word(size)};
    put_message(writes ? PEEK : LOAD, access.stack, words, sizeof words);
    char first_byte;
    receive(&first_byte, 1);  // No answer comes if the access is a fault, so only good addresses are mapped.
    map_pages(access, PROT_READ | PROT_WRITE);
    *start = first_byte;
    receive(start + 1, size - 1);
    open_accesses[open_count++] = access;
}

void report_signal(int number, siginfo_t* details, void*)
{
    if (number == SIGVTALRM && (quiet_seconds = quiet_seconds + 1) <= patience) {
        return;
    }
    const Word words[] = {number, Word(details->si_addr)};
    put_message(number == SIGVTALRM ? STUCK : CRASH, here(), words, sizeof words);
    flush();
    _exit(1);
}

void watch_for_trouble()
{
    static char spare_stack[1 << 18];  // For a report of endless recursion.
    const stack_t spare{spare_stack, 0, sizeof spare_stack};
    sigaltstack(&spare, nullptr);
    struct sigaction action {};
    action.sa_sigaction = report_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGVTALRM};
    for (int number : signals) {
        sigaction(number, &action, nullptr);
    }
    const itimerval every_second{{1, 0}, {1, 0}};
    setitimer(ITIMER_VIRTUAL, &every_second, nullptr);
    const rlimit no_core_file{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    void* frame;
    backtrace(&frame, 1);  // Its first call loads a library, which a signal handler must not.
}

// This runs before the constructors of the user's globals, which may already misbehave.
__attribute__((constructor(101))) void connect()
{
    output = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);  // What the kernel prints must not be taken for a message.
    receive(&patience, sizeof patience);
    receive(&chosen_launch, sizeof chosen_launch);
    receive(&core, sizeof core);
    watch_for_trouble();
}

}  // namespace

Word here()
{
    static uint64_t known[KNOWN_STACKS];
    void* frames[MOST_FRAMES];
    const int count = backtrace(frames, MOST_FRAMES);
    uint64_t hash = 0;
    for (int at = 0; at < count; ++at) {
        if (uint64_t(frames[at]) >> 32 == 0) {  // The C library's frames differ from one process to the next.
            hash = (hash ^ hash >> 29 ^ uint64_t(frames[at])) * 0x9e3779b97f4a7c15;
        }
    }
    hash = hash >> 1 | 1;
    if (uint64_t& entry = known[hash >> 20 & (KNOWN_STACKS - 1)]; entry != hash) {
        entry = hash;
        put_message(STACK, hash, frames, count * sizeof *frames);
    }
    return hash;
}

void send(Message kind, const Word* words, size_t count)
{
    settle();
    put_message(kind, here(), words, count * sizeof *words);
}

void send_text(Message kind, const char* text)
{
    settle();
    put_message(kind, here(), text, strlen(text));
}

void receive(void* bytes, size_t count)
{
    flush();
    for (size_t done = 0; done < count;) {
        const ssize_t got = read(STDIN_FILENO, static_cast<char*>(bytes) + done, count - done);
        if (got <= 0) {
            _exit(1);
        }
        done += got;
    }
}

void stop(Message kind, const char* reason)
{
    send_text(kind, reason);
    fflush(nullptr);
    flush();
    _exit(0);
}

void finish() { stop(END, ""); }

bool launch(Word blocks, const void*, const void*)
{
    ptokit_uses_launches();
    tell(LAUNCH, blocks);
    return launches++ == chosen_launch;
}

void place(TileState& tile, uint64_t address)
{
    tile.is_alias = address - FIRST_WINDOW < WINDOW_BYTES;
    tile.address = tile.is_alias ? int32_t(address) : Word(address);
    tile.placed_at = here();
}

void* pointer_to(const TileState& tile)
{
    return reinterpret_cast<void*>(FIRST_WINDOW + ((tile.loc + 1) << 32) + tile.address);
}

Call::Call(Word instruction) { words[count++] = instruction; }

void Call::append(Tag tag, const void* bytes, size_t size)
{
    if ((count + 1) * sizeof(Word) + size > sizeof words) {
        stop(REFUSE, "an instruction with so many arguments");
    }
    words[count++] = tag;
    __real_memmove(words + count, bytes, size);
    count += size / sizeof(Word);
}

pto::RecordEvent Call::issue(Message kind)
{
    send(kind, words, count);
    if (counts) {
        receive(counts, sizeof *counts);
    }
    return {};
}

}  // namespace ptokit_check

void cce::printf(const char* format, ...)
{
    char text[4096];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    ptokit_check::send_text(ptokit_check::PRINT, text);
}

int main()
{
    ptokit_enter(ptokit_check::chosen_launch != ptokit_check::DESCRIBE);
    ptokit_check::finish();
}

extern "C" {

using ptokit_check::announce;

void ptokit_uses_vector_tiles() {}
void ptokit_uses_cube_tiles() {}
void ptokit_uses_core_flags() {}
void ptokit_uses_subblock() {}
void ptokit_uses_launches() { asm volatile(""); }  // Or the optimiser would drop the call in this file.

#define HOOKS(size)                                                             \
    void __tsan_read##size(void* at) { announce(at, size, false); }             \
    void __tsan_write##size(void* at) { announce(at, size, true); }             \
    void __tsan_unaligned_read##size(void* at) { announce(at, size, false); }   \
    void __tsan_unaligned_write##size(void* at) { announce(at, size, true); }

HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

void __tsan_read_range(void* at, size_t size) { announce(at, size, false); }
void __tsan_write_range(void* at, size_t size) { announce(at, size, true); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() { ptokit_check::settle(); }
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}

// The compiler announces nothing for these, so the linker sends them here.
void* __wrap_memmove(void* to, const void* from, size_t size)
{
    // In pieces, and in the direction that lets the two ranges overlap.
    char copy[256];
    for (size_t done = 0; done < size;) {
        const size_t step = size - done < sizeof copy ? size - done : sizeof copy;
        const size_t at = to < from ? done : size - done - step;
        announce(static_cast<const char*>(from) + at, step, false);
        __real_memmove(copy, static_cast<const char*>(from) + at, step);
        ptokit_check::settle();
        announce(static_cast<char*>(to) + at, step, true);
        __real_memmove(static_cast<char*>(to) + at, copy, step);
        ptokit_check::settle();
        done += step;
    }
    return to;
}

void* __wrap_memset(void* to, int value, size_t size)
{
    announce(to, size, true);
    return __real_memset(to, value, size);
}

void* __wrap_memcpy(void* to, const void* from, size_t size) { return __wrap_memmove(to, from, size); }
void* __tsan_memcpy(void* to, const void* from, size_t size) { return __wrap_memmove(to, from, size); }
void* __tsan_memmove(void* to, const void* from, size_t size) { return __wrap_memmove(to, from, size); }
void* __tsan_memset(void* to, int value, size_t size) { return __wrap_memset(to, value, size); }
}
