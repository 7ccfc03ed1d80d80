// What the headers ask of runtime.cpp, which talks to the simulator. channel.py is the other end.

#pragma once

#include <cstddef>
#include <cstdint>
#include <ptokit/generated-channel.hpp>

namespace ptokit_check {

using Word = int64_t;

struct Core {
    Word block, blocks, subblock, subblocks;
};
extern Core core;

// A message is its kind, the calls that led to it, and some words.
void send(Message kind, const Word* words, size_t count);
void send_text(Message kind, const char* text);
// Waits for the simulator's answer.
void receive(void* bytes, size_t count);
// The number by which the simulator knows the calls that led here.
Word here();

// Nothing is lost if the process ends in one of these.
[[noreturn]] void stop(Message kind, const char* reason);
[[noreturn]] void finish();

// A launch in host code. True if it is the one whose core this process runs.
bool launch(Word blocks, const void* control = nullptr, const void* stream = nullptr);

// These do nothing. The linker keeps each only if the kernel can reach it, which tells what cores it needs.
extern "C" void ptokit_uses_vector_tiles();
extern "C" void ptokit_uses_cube_tiles();
extern "C" void ptokit_uses_core_flags();
extern "C" void ptokit_uses_subblock();
extern "C" void ptokit_uses_launches();

template <typename... Words>
void tell(Message kind, Words... words)
{
    const Word all[] = {0, Word(words)...};
    send(kind, all + 1, sizeof...(words));
}

}  // namespace ptokit_check
