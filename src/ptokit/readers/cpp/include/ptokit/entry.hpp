// Calls the kernel, or its launcher, with the simulator's arguments.

#pragma once

#include <ptokit/numbers.hpp>

// Defined after the user's file. Without `run`, it only describes the parameters.
void ptokit_enter(bool run);

namespace ptokit_check {

template <typename T>
void describe()
{
    tell(PARAMETER, std::is_pointer_v<T>, code_of<std::remove_pointer_t<std::remove_reference_t<T>>>(), sizeof(T));
}

template <typename T>
struct Received {
    alignas(T) char bytes[sizeof(T)];
    Received() { receive(bytes, sizeof bytes); }
};

template <typename Result, typename... Parameters>
void enter_at(Result (*function)(Parameters...), bool run)
{
    struct Caller {
        Caller(decltype(function) callee, Received<Parameters>... given)
        {
            callee(*reinterpret_cast<std::remove_reference_t<Parameters>*>(given.bytes)...);
        }
    };
    if (run) {
        Caller{function, Received<Parameters>()...};  // Braces make the arguments arrive in order.
    } else {
        (describe<Parameters>(), ...);
    }
}

}  // namespace ptokit_check
