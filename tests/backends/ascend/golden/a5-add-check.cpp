// Runs the kernel on the example, and exits with 1 unless it writes what ptokit's simulator did.

#include "add.hpp"
#include "ptokit-check.hpp"

int main(int argc, char** argv)
{
    ptokit::Check check(argc > 1 ? argv[1] : "add-example.bin");
    const ptokit::Buffer buffer0 = check.output(5120);  // out
    const ptokit::Buffer buffer1 = check.input(5120);  // a
    const ptokit::Buffer buffer2 = check.input(5120);  // b
    launch_add(check.stream(), buffer0.device, buffer1.device, buffer2.device, 2, 64, 20, 64, 64);
    check.wait();
    check.compare("out", buffer0, 0, 1280, ptokit::Kind::Float32, 0.0);
    return check.finish();
}
