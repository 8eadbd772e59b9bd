// Exceptions through instrumented frames, virtual calls and templates, a known number of times.
#include <cstdio>

#define WHOLE __attribute__((noinline))

static volatile int sink;
static volatile int thirty = 30;

namespace shapes {
struct Shape {
    virtual double area() const = 0;
};

struct Square : Shape {
    WHOLE double area() const override {
        return sink * 1.5;
    }
};

struct Circle : Shape {
    WHOLE double area() const override {
        return sink * 3.25;
    }
};
} // namespace shapes

struct Guard {
    WHOLE ~Guard() {
        sink = sink + 1;
    }
};

template <typename T> WHOLE T scaled(T value) {
    sink = sink + 2;
    return value * static_cast<T>(sink);
}

WHOLE void thrower(int n) {
    if (n % 3 == 0)
        throw n;
    sink = sink + n;
}

WHOLE void unwinds(int n) {
    const Guard guard;
    thrower(n);
    sink = sink + 5;
}

WHOLE void rethrows(int n) {
    try {
        unwinds(n);
    } catch (int) {
        if (n % 2 == 0)
            throw;
    }
    sink = sink + 7;
}

WHOLE void after_catch() {
    sink = sink + 11;
}

int main() {
    static const shapes::Square square;
    static const shapes::Circle circle;
    const shapes::Shape *volatile both[] = {&square, &circle, &circle};
    for (int n = 0; n < thirty; n++) {
        try {
            rethrows(n);
        } catch (int caught) {
            after_catch();
            std::printf("caught %d\n", caught);
        }
        std::printf("%a\n", both[n % 3]->area());
    }
    std::printf("%d\n", scaled<int>(thirty));
    std::printf("%a\n", scaled<double>(thirty));
}
