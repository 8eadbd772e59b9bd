/*
 * turns WORK SECONDS [observer]: the same brief piece of work again and again in one run under
 * PerFlow, in each of several ways by turns. Neighbouring turns meet the same state of the machine,
 * so the ratio of their times resolves what whole runs cannot. It prints a line of seconds for each
 * round.
 *
 * WORK is lammps, which reads in.melt, ping-pong or recursion. It needs LD_BIND_NOW=1.
 * With `observer` it is in an automatic run, and the turns are with its samples and without.
 */
#include "kernel_action.h"
#include "observer_events.h"
#include "timing.h"
#include "works.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* An automatic run has no handler, and so only the ways before EMPTY_HANDLER. */
enum way { PLAIN, PLAIN_AGAIN, PERFLOW, EMPTY_HANDLER, PLANTED, WAYS };
enum { MOST_SLOTS = 4096, PLANTED_US = 10 /* which is 1 % at 1 kHz */ };

/* Where the loader has bound a call to one of the runtime's MPI wrappers. */
static struct slot {
    void **place, *wrapper, *direct;
} slots[MOST_SLOTS];
static int slot_count;

static void note_slot(void **place, const char *name, void *mpi) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    void *direct = strncmp(name + (*name == 'P'), "MPI_", 4) == 0 ? dlsym(mpi, name) : NULL;
    if (direct && *place != direct && slot_count < MOST_SLOTS &&
        mprotect((void *)((uintptr_t)place & -page), page, PROT_READ | PROT_WRITE) == 0)
        slots[slot_count++] = (struct slot){place, *place, direct};
}

static void find_slots(void *mpi) {
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
        uintptr_t tags[DT_NUM] = {0};
        for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag < DT_NUM)
                tags[entry->d_tag] = entry->d_un.d_ptr;
        const ElfW(Rela) *calls = (const void *)tags[DT_JMPREL];
        const ElfW(Sym) *symbols = (const void *)tags[DT_SYMTAB];
        for (size_t i = 0; calls && symbols && i < tags[DT_PLTRELSZ] / sizeof *calls; i++)
            note_slot((void **)(object->l_addr + calls[i].r_offset),
                      (const char *)tags[DT_STRTAB] + symbols[ELF64_R_SYM(calls[i].r_info)].st_name,
                      mpi);
    }
}

static int rank;
static volatile long signals;
static volatile double planted_s;

static void count_signal(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    signals++;
}

static void spin(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    const double start = now_s();
    double now = start;
    while (now < start + PLANTED_US / 1e6)
        now = now_s();
    planted_s += PLANTED_US / 1e6;
}

static handler_function *own_handler;

static void switch_runtime(enum way way) {
    for (int i = 0; i < slot_count; i++)
        *slots[i].place = way == PERFLOW ? slots[i].wrapper : slots[i].direct;
    swap_handler(way == PERFLOW ? own_handler : way == PLANTED ? spin : count_signal);
    allow_signal(way >= PERFLOW);
}

static int observer; /* its pid, in rank 0 */
static int observer_events;

static void switch_observer(enum way way) {
    if (observer)
        observer_events = allow_observer_events(observer, way == PERFLOW);
}

static double turn(enum way way, void (*work)(void), void (*switch_to)(enum way)) {
    switch_to(way);
    work(); /* the change of way leaves the caches cold, and the runtime with chores that are due */
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = now_s();
    work();
    const double spent = now_s() - start;
    switch_to(PLAIN);
    return spent;
}

static void *lammps;
static char *(*lammps_command)(void *, const char *);

/* Its lists of neighbours are made again every 20 steps. */
static void melt(void) {
    lammps_command(lammps, "run 20 pre no post no");
}

static void open_lammps(void *library) {
    void *(*open)(int, const char **, void **) = dlsym(library, "lammps_open_no_mpi");
    void (*read_file)(void *, const char *) = dlsym(library, "lammps_file");
    lammps_command = dlsym(library, "lammps_command");
    lammps = open(5, (const char *[]){"lmp", "-log", "none", "-screen", "none"}, NULL);
    read_file(lammps, "in.melt");
}

static void some_ping_pongs(void) {
    ping_pong(20000);
}

static void some_recursion(void) {
    fibonacci(200, 33);
}

/* All ranks shuffle alike, so that no way always follows the same other. */
static void shuffle(enum way *order, unsigned ways, uint64_t *seed) {
    for (unsigned i = ways - 1; i > 0; i--) {
        *seed = *seed * 6364136223846793005 + 1442695040888963407;
        const unsigned other = (unsigned)(*seed >> 33) % (i + 1);
        const enum way moved = order[i];
        order[i] = order[other];
        order[other] = moved;
    }
}

static void take_turns(void (*work)(void), double seconds, unsigned ways,
                       void (*switch_to)(enum way)) {
    enum way order[WAYS] = {PLAIN, PLAIN_AGAIN, PERFLOW, EMPTY_HANDLER, PLANTED};
    uint64_t seed = (uint64_t)time(NULL);
    MPI_Bcast(&seed, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    const double until_s = now_s() + seconds;
    for (int goes_on = true; goes_on; MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
        double spent[WAYS] = {0};
        shuffle(order, ways, &seed);
        for (unsigned i = 0; i < ways; i++)
            spent[order[i]] = turn(order[i], work, switch_to);
        if (rank == 0)
            printf("plain %.9f again %.9f empty %.9f planted %.9f profiled %.9f\n", spent[PLAIN],
                   spent[PLAIN_AGAIN], spent[EMPTY_HANDLER], spent[PLANTED], spent[PERFLOW]);
        goes_on = now_s() < until_s;
    }
}

static void turn_runtime(void (*work)(void), double seconds) {
    Dl_info mpi;
    if (dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &mpi))
        find_slots(dlopen(mpi.dli_fname, RTLD_NOW | RTLD_NOLOAD));
    own_handler = swap_handler(count_signal);
    if (own_handler)
        take_turns(work, seconds, WAYS, switch_runtime);
    swap_handler(own_handler);
    if (rank == 0)
        printf("signals %ld spun %f switched %d\n", signals, planted_s, slot_count);
}

static void turn_observer(void (*work)(void), double seconds) {
    observer = rank == 0 ? find_observer() : 0;
    take_turns(work, seconds, EMPTY_HANDLER, switch_observer);
    if (rank == 0)
        printf("switched %d\n", observer_events);
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 4)
        return 2;
    void (*work)(void) = strcmp(argv[1], "ping-pong") == 0 ? some_ping_pongs : some_recursion;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "lammps") == 0) {
        void *library = dlopen("liblammps.so.0", RTLD_NOW);
        if (!library)
            return puts(dlerror()), 1;
        open_lammps(library);
        work = melt;
    }
    (argc == 4 ? turn_observer : turn_runtime)(work, strtod(argv[2], NULL));
    return MPI_Finalize();
}
