/* Each way to enter and leave a function, a known number of times. It prints what they compute. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#ifdef __clang__
#define WHOLE __attribute__((noinline))
#else
#define WHOLE __attribute__((noipa))
#endif
/* The compiler can neither know the value, nor turn the call that gave it into a loop. */
#define HIDE(value) __asm__ volatile("" : "+r"(value))

static volatile long sink;
static volatile int ten = 10;

WHOLE void leaf(void) {
    sink++;
}

WHOLE void never_called(void) {
    puts("never");
}

// NOLINTBEGIN(misc-no-recursion)
WHOLE long fibonacci(long n) {
    if (n < 2)
        return n;
    long first = fibonacci(n - 1);
    long second = fibonacci(n - 2);
    HIDE(second);
    return first + second;
}

WHOLE long descend(long levels) {
    long below = levels > 1 ? descend(levels - 1) : 0;
    HIDE(below);
    return below + 1;
}

long pong(long left);

WHOLE long ping(long left) {
    return left ? pong(left - 1) : sink;
}

WHOLE long pong(long left) {
    return ping(left);
}
// NOLINTEND(misc-no-recursion)

WHOLE long through_pointer(long (*function)(long), long argument) {
    return function(argument);
}

WHOLE long choose(long key) {
    switch (key) {
    case 0:
        return sink + 3;
    case 1:
        return sink * 5;
    case 2:
        sink = 2;
        __attribute__((fallthrough));
    case 3:
        return sink ^ 9;
    case 4:
        return sink << 2;
    case 5:
        return -sink;
    case 6:
        return 66;
    default:
        return key;
    }
}

WHOLE long interpret(const char *program) {
    static void *const steps[] = {&&stop, &&add, &&twice};
    long value = 1;
    goto *steps[(int)*program++];
add:
    value += 7;
    goto *steps[(int)*program++];
twice:
    value *= 2;
    goto *steps[(int)*program++];
stop:
    return value;
}

WHOLE __attribute__((cold)) void rarely(void) {
    sink += 100;
}

WHOLE long has_cold_part(long n) {
    if (n % 5 == 0) {
        rarely();
        if (n == 5)
            return -1;
    }
    return n + sink;
}

WHOLE int compare(const void *one, const void *other) {
    return *(const int *)one - *(const int *)other;
}

WHOLE double add_all(int count, ...) {
    va_list more;
    va_start(more, count);
    double sum = 0;
    for (int i = 1; i <= count; i++)
        sum += i * va_arg(more, double); // NOLINT(clang-analyzer-valist.Uninitialized)
    va_end(more);
    return sum;
}

WHOLE long double extended(long double x, float y) {
    return x / 3 + y;
}

struct pair {
    double first, second;
};

WHOLE struct pair swap(struct pair pair) {
    return (struct pair){pair.second, pair.first};
}

typedef double narrow __attribute__((vector_size(16)));

WHOLE narrow mix(narrow a, narrow b, narrow c, narrow d, narrow e, narrow f, narrow g, narrow h) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}

/* Its caller knows that it leaves most registers alone, and keeps values in them. */
__attribute__((noinline)) static long frugal(long n) {
    return n + sink;
}

WHOLE double keeps_registers(long a, long b, long c, long d, double x, double y) {
    for (int i = 0; i < ten; i++) {
        a += frugal(b) * c;
        b ^= c + d;
        c += d * 3;
        d -= a;
        x += y * 0.5;
        y -= x / 8;
    }
    return (double)((a ^ b ^ c ^ d) & 0xffff) + x + y;
}

static jmp_buf landing;

WHOLE void jumps(void) {
    longjmp(landing, 1);
}

WHOLE void is_jumped_over(void) {
    jumps();
    sink--;
}

WHOLE void after_jump(void) {
    sink++;
}

WHOLE void lands(void) {
    if (!setjmp(landing))
        is_jumped_over();
    after_jump();
    sink++;
}

WHOLE void in_handler(void) {
    sink++;
}

WHOLE void handler(int number) {
    in_handler();
    sink += number;
}

WHOLE void raises(void) {
    raise(SIGUSR1);
    sink++;
}

static ucontext_t outer, inner;

WHOLE void yields(void) {
    swapcontext(&inner, &outer);
    sink++;
}

WHOLE void coroutine(void) {
    for (;;)
        yields();
}

WHOLE void in_thread(long *count) {
    ++*count;
}

WHOLE void cleans_up(long **count) {
    **count += 1000000;
}

WHOLE void ends_thread(void) {
    pthread_exit(NULL);
}

WHOLE void *thread(void *data) {
    __attribute__((cleanup(cleans_up))) long *count = data;
    for (int i = 0; i < 500 * ten; i++)
        in_thread(count);
    ends_thread();
    return NULL;
}

WHOLE __attribute__((constructor)) void before_main(void) {
    sink = 1;
}

WHOLE __attribute__((destructor)) void after_main(void) {
    printf("ends with %ld\n", sink);
}

static void use_other_stacks(void) {
    static char for_signals[1 << 17];
    static char for_coroutine[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = for_signals, .ss_size = sizeof for_signals}, NULL);
    for (int i = 0; i < 6; i++) {
        const struct sigaction action = {.sa_handler = handler, .sa_flags = i % 2 ? SA_ONSTACK : 0};
        sigaction(SIGUSR1, &action, NULL);
        raises();
    }
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = for_coroutine, .ss_size = sizeof for_coroutine};
    makecontext(&inner, coroutine, 0);
    for (volatile int i = 0; i < 4; i++)
        swapcontext(&outer, &inner);
}

static void use_threads(void) {
    pthread_t threads[4];
    long counts[4] = {0};
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, thread, &counts[i]);
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        printf("thread %ld\n", counts[i]);
    }
}

static void pass_numbers(void) {
    const double x = ten / 7.0;
    const narrow v = {x, -x / 3};
    const narrow mixed = mix(v, v * v, v + 1, v - 2, v / 3, v * 4, v + 5, v - 6);
    const struct pair swapped = swap((struct pair){x, 2 * x});
    printf("%a %a %a %a\n", mixed[0], mixed[1], swapped.first, swapped.second);
    printf("%a %La\n", add_all(9, x, 2., 3., 4., 5., 6., 7., 8., 9.), extended(x, (float)x));
    printf("%a\n", keeps_registers(1, 2, 3, 4, x, -x));
}

int main(int count, char **words) {
    (void)words;
    if (count > 99)
        never_called();
    for (int i = 0; i < 100 * ten; i++)
        leaf();
    printf("%ld\n", fibonacci(ten + 5));
    printf("%ld\n", descend(30L * ten));
    printf("%ld\n", through_pointer(ping, 50L * ten));
    for (long key = 0; key < ten; key++) {
        printf("%ld ", choose(key));
        printf("%ld\n", has_cold_part(key));
    }
    static const char *volatile program = "\1\2\2\1";
    printf("%ld\n", interpret(program));
    int two[] = {2, 1};
    qsort(two, 2, sizeof *two, compare);
    pass_numbers();
    for (int i = 0; i < 7; i++)
        lands();
    for (int i = 0; i < 3; i++)
        after_jump();
    use_other_stacks();
    use_threads();
    return 3;
}
