// How an instruction's arguments are sent. The simulator's side chooses the form, and checks them against it.

#pragma once

#include <ptokit/events.hpp>
#include <ptokit/feature-maps.hpp>

namespace pto {

struct MrgSortExecutedNumList {
    uint16_t mrgSortList0, mrgSortList1, mrgSortList2, mrgSortList3;
};

using TRandomKey = uint32_t[2];
using TRandomCounter = uint32_t[4];

}  // namespace pto

namespace ptokit_check {

// The words of a call: the instruction's number, and then each argument after a tag that says what it is.
class Call {
public:
    explicit Call(Word instruction);
    // Waits for a merge's counts, if the call has a place for them.
    pto::RecordEvent issue(Message kind = CALL);

    template <typename T>
    void add(T& argument)
    {
        using Plain = std::remove_cv_t<T>;
        if constexpr (pto::is_tile_data_v<Plain>) {
            if constexpr (Plain::Loc == pto::TileType::Vec) {
                ptokit_uses_vector_tiles();
            } else {
                ptokit_uses_cube_tiles();
            }
            append(TILE, &argument.state, sizeof argument.state);
            if constexpr (pto::is_conv_tile_v<Plain>) {
                argument.ptokit_fields([this](auto... fields) {
                    const Word length = sizeof...(fields);
                    append(ARRAY, &length, sizeof length);
                    (add_value(NUMBER, fields), ...);
                });
            }
        } else if constexpr (pto::is_global_data_v<Plain>) {
            append(VIEW, &argument.view, sizeof argument.view);
        } else if constexpr (std::is_base_of_v<AnyEvent, Plain>) {
            argument.Wait();
        } else if constexpr (std::is_same_v<Plain, pto::MrgSortExecutedNumList>) {
            counts = &argument;
            append(COUNTS, nullptr, 0);
        } else if constexpr (std::is_pointer_v<Plain>) {
            if (argument) {
                add(*argument);
            }
        } else if constexpr (std::is_array_v<Plain>) {
            const Word length = std::extent_v<Plain>;
            append(ARRAY, &length, sizeof length);
            for (auto& element : argument) {
                add(element);
            }
        } else if constexpr (!std::is_same_v<Plain, pto::RecordEvent> && !std::is_null_pointer_v<Plain>) {
            add_value(NUMBER, Plain(argument));
        }
    }

    // A template argument is added with the tag CONSTANT.
    template <typename T>
    void add_value(Tag tag, T value)
    {
        static_assert(code_of<T>() != 0, "an instruction takes tiles, views, numbers, modes and events");
        Word words[] = {pto::ptokit_enum_number<T> ? pto::ptokit_enum_number<T> : code_of<T>(), 0};
        __builtin_memcpy(words + 1, &value, sizeof value);
        append(pto::ptokit_enum_number<T> ? MODE : tag, words, sizeof words);
    }

private:
    Word words[160];
    size_t count = 0;
    pto::MrgSortExecutedNumList* counts = nullptr;

    void append(Tag tag, const void* bytes, size_t size);
};

}  // namespace ptokit_check

// C++ has no parameter that takes a type or a value alike, so an instruction has one template for each order in which
// they may be written. The types add nothing to what the arguments say.
#define PTOKIT_INSTRUCTION(name, number, ...)              \
    RecordEvent name(Arguments&&... arguments)             \
    {                                                      \
        ptokit_check::Call call(number);                   \
        (call.add(arguments), ...);                        \
        __VA_ARGS__;                                       \
        return call.issue();                               \
    }
