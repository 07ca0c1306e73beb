/* OpenMP tasks. With -DTASKWAIT the submitter of a graph also waits after every 256 tasks, the
 * usual remedy for a runtime that slows down as blocked tasks pile up. */
#include "common.h"
#include <omp.h>

static void submit(Task t) {
    Line *to = cells + t.to, *a = cells + t.from[0], *b = cells + t.from[1], *c = cells + t.from[2];
    if (t.kind == ADVANCE) {
#pragma omp task depend(inout : *to)
        perform(t);
    } else if (t.kind == OBSERVE) {
#pragma omp task depend(in : *a)
        perform(t);
    } else if (t.kind == MERGE) {
#pragma omp task depend(in : *a, *b) depend(inout : *to)
        perform(t);
    } else {
#pragma omp task depend(in : *a, *b, *c) depend(out : *to)
        perform(t);
    }
}

static void submit_graph(void) {
    for (long k = 0; k < size; k++) {
        submit(task_number(k));
#ifdef TASKWAIT
        if (k % 256 == 255) {
#pragma omp taskwait
        }
#endif
    }
}

static void run_batch(void) {
    if (grain) {
#pragma omp parallel for schedule(dynamic)
        for (int i = 0; i < BATCH_ITEMS; i++) batch_item(i);
    } else {
#pragma omp parallel for schedule(static)
        for (int i = 0; i < BATCH_ITEMS; i++) batch_item(i);
    }
}

static double work(void) {
    double start = now();
    if (graph >= 0) {
#pragma omp parallel
#pragma omp single
        submit_graph();
    } else {
        for (long call = 0; call < size; call++) run_batch();
    }
    return now() - start;
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    omp_set_num_threads(threads);
    measure(work);
}
