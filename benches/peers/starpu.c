/* StarPU's task_insert under its lws scheduler. Registering the data is not timed. */
#include "common.h"
#include <starpu.h>

/* The cells stay in main memory, where they were registered. */
static void on_cpu(void *buffers[], void *number) { perform(task_number((unsigned long)number)); }

static struct starpu_codelet codelet = {.cpu_funcs = {on_cpu}, .nbuffers = STARPU_VARIABLE_NBUFFERS};

static double work(void) {
    starpu_data_handle_t handles[CELLS];
    for (int i = 0; i < CELLS; i++)
        starpu_variable_data_register(&handles[i], STARPU_MAIN_RAM, (uintptr_t)&cells[i], sizeof(uint64_t));
    double start = now();
    for (long k = 0; k < size; k++) {
        Task t = task_number(k);
        struct starpu_data_descr data[4];
        int count = 0;
        for (; count < t.kind; count++) data[count] = (struct starpu_data_descr){handles[t.from[count]], STARPU_R};
        if (t.kind != OBSERVE) data[count++] = (struct starpu_data_descr){handles[t.to], STARPU_RW};
        if (starpu_task_insert(&codelet, STARPU_DATA_MODE_ARRAY, data, count, STARPU_CL_ARGS_NFREE, (void *)k, (size_t)0, 0))
            abort();
    }
    starpu_task_wait_for_all();
    double seconds = now() - start;
    for (int i = 0; i < CELLS; i++) starpu_data_unregister(handles[i]);
    return seconds;
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    struct starpu_conf options;
    starpu_conf_init(&options);
    options.sched_policy_name = "lws";
    options.ncpus = threads;
    options.ncuda = options.nopencl = 0;
    if (starpu_init(&options)) return 1;
    measure(work);
    starpu_shutdown();
}
