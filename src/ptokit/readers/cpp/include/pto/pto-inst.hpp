// PTO's C++ interface, as ptokit checks it. No instruction computes anything here: each call is sent to the simulator.

#pragma once

#include <ptokit/builtins.hpp>
#include <ptokit/comm.hpp>
#include <ptokit/events.hpp>
#include <ptokit/fifos.hpp>
#include <ptokit/generated-instructions.hpp>
#include <ptokit/helpers.hpp>
#include <ptokit/tensors.hpp>
#include <ptokit/tiles.hpp>
