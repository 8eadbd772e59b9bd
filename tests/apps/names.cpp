// Templates, inlining, and exceptions thrown while samples are taken.
#include "spin.h"

#include <cstdio>
#include <stdexcept>

namespace physics {

__attribute__((always_inline)) inline void inner_kernel(uint64_t steps) {
    SPIN(steps); // the inlined line
}

template <typename Real> struct Solver {
    KEEP void advance(int steps) const {
        inner_kernel(static_cast<uint64_t>(steps));
        throw std::runtime_error("diverged");
    }
};

} // namespace physics

int main() {
    FOR_SECONDS(0.4) {
        try {
            physics::Solver<double>().advance(2000);
        } catch (const std::runtime_error &) {
            NO_TAIL_CALL();
        }
    }
    std::puts("done");
}
