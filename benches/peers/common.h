/* What the C and C++ peers share. It mirrors src/lib.rs and src/graphs.rs, and the runner checks
 * that every checksum agrees. */
#pragma once
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CELLS = 1024, LINES = 2048, WIDTH = 64, READERS = 128, BATCH_ITEMS = 64 };

typedef struct { uint64_t value; } __attribute__((aligned(64))) Line;
static Line cells[CELLS], lines[LINES];

static const char *workload;
static long threads, size, grain, period;

static inline int is(const char *name) { return !strcmp(workload, name); }
static inline uint64_t step(uint64_t x) { return x * 6364136223846793005u + 1442695040888963407u; }

static inline uint64_t churn(uint64_t x, long rounds) {
    while (rounds--) x = (x ^ (x >> 29)) * 0xbf58476d1ce4e5b9u;
    return x;
}

static inline uint64_t digest(uint64_t sum, const Line *first, int count) {
    for (int i = 0; i < count; i++) sum = step(sum ^ first[i].value);
    return sum;
}

/* The kind is also the count of cells that it only reads. An OBSERVE task's `to` is its sink. */
enum { ADVANCE, OBSERVE, MERGE, RELAX };
typedef struct { short kind, to, from[3]; } Task;

static inline Task task(int kind, int to, int a, int b, int c) {
    Task made = {(short)kind, (short)to, {(short)a, (short)b, (short)c}};
    return made;
}

static inline void perform(Task t) {
    uint64_t *to = &(t.kind == OBSERVE ? lines : cells)[t.to].value;
    if (t.kind == ADVANCE) {
        *to = step(*to);
    } else if (t.kind == OBSERVE) {
        *to = step(*to ^ cells[t.from[0]].value);
    } else {
        uint64_t middle = t.kind == MERGE ? *to : cells[t.from[1]].value;
        *to = churn(step(step(step(cells[t.from[0]].value) ^ middle) ^ cells[t.from[t.kind - 1]].value), grain);
    }
}

static const char *const GRAPHS[] = {"chain", "stencil", "fanout", "wavefront", "tree", "random", "wide"};
/* An index into GRAPHS, or -1. */
static int graph = -1;

static inline Task ring(unsigned long k, int width) {
    int row = k / width % 2 * width, i = k % width;
    return task(RELAX, width - row + i, row + (i + width - 1) % width, row + i, row + (i + 1) % width);
}

static inline Task task_number(unsigned long k) {
    switch (graph) {
    case 0: return task(ADVANCE, 0, 0, 0, 0);
    case 1: return ring(k, WIDTH);
    case 6: return ring(k, CELLS / 2);
    case 2: {
        int reader = k % (READERS + 1);
        return reader ? task(OBSERVE, reader - 1, 0, 0, 0) : task(ADVANCE, 0, 0, 0, 0);
    }
    case 3: {
        int cell = k % CELLS;
        return cell < 32 || cell % 32 == 0 ? task(ADVANCE, cell, 0, 0, 0) : task(MERGE, cell, cell - 32, cell - 1, 0);
    }
    case 4: {
        int cell = CELLS - 1 - k % (CELLS - 1);
        return cell >= CELLS / 2 ? task(ADVANCE, cell, 0, 0, 0) : task(MERGE, cell, 2 * cell, 2 * cell + 1, 0);
    }
    default: {
        uint64_t hash = churn(step(k), 2);
        int cell = hash >> 56, b = hash >> 48 & 255, a = hash >> 40 & 255;
        return task(MERGE, cell, (cell + 1 + a % 127) % 256, (cell + 128 + b % 127) % 256, 0);
    }
    }
}

static inline void tally(void) {
    static int threads_seen;
    static __thread int own = -1;
    if (own < 0) own = __atomic_fetch_add(&threads_seen, 1, __ATOMIC_RELAXED);
    lines[own].value++;
}

static inline void batch_item(int i) {
    lines[i].value = churn(lines[i].value + i + 1, 2 * grain * i / (BATCH_ITEMS - 1));
}

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static inline void read_arguments(int argc, char **argv) {
    if (argc < 5) exit((fputs("the arguments are WORKLOAD THREADS SIZE GRAIN [PERIOD]\n", stderr), 2));
    workload = argv[1], threads = atol(argv[2]), size = atol(argv[3]), grain = atol(argv[4]);
    period = argc > 5 ? atol(argv[5]) : size;
    for (int i = 0; i < (int)(sizeof GRAPHS / sizeof *GRAPHS); i++)
        if (is(GRAPHS[i])) graph = i;
}

/* `work` returns the seconds that count. */
static inline void measure(double (*work)(void)) {
    double seconds = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < CELLS; i++) cells[i].value = i + 1;
        memset(lines, 0, sizeof lines);
        seconds = work();
    }
    uint64_t checksum = 0;
    for (int i = 0; i < LINES; i++) checksum += lines[i].value;
    if (is("batch") || is("slow-items")) checksum = digest(0, lines, BATCH_ITEMS);
    if (graph >= 0) checksum = digest(digest(0, cells, CELLS), lines, LINES);
    printf("{\"seconds\": %.9f, \"checksum\": %" PRIu64 "}\n", seconds, checksum);
}
