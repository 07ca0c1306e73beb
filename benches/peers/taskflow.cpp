// Taskflow: a graph that is built and then run, or with -DSUBMIT_WHILE_RUNNING, dependent async tasks that a
// worker submits while earlier ones run. A graph that is run several times is built off the clock.
#include "plan.hpp"
#include <taskflow/taskflow.hpp>

static double work() {
    static const Plan plan;
    static tf::Executor executor(threads);
#ifdef SUBMIT_WHILE_RUNNING
    // A handle keeps its task, so each is let go after its last successor is submitted.
    std::vector<int> last_use(size);
    for (int k = 0; k < size; k++)
        for (int earlier : plan.before(k)) last_use[earlier] = k;
    std::vector<tf::AsyncTask> tasks(size), before;
    double start = now();
    executor.silent_async([&] {
        for (int k = 0; k < size; k++) {
            before.clear();
            for (int i : plan.before(k)) last_use[i] == k ? before.push_back(std::move(tasks[i])) : before.push_back(tasks[i]);
            tasks[k] = executor.silent_dependent_async([t = task_number(k)] { perform(t); }, before.begin(), before.end());
        }
    });
    executor.wait_for_all();
#else
    tf::Taskflow flow;
    std::vector<tf::Task> tasks(period);
    double start = now();
    for (int k = 0; k < period; k++) {
        tasks[k] = flow.emplace([t = task_number(k)] { perform(t); });
        for (int earlier : plan.before(k)) tasks[earlier].precede(tasks[k]);
    }
    if (period < size) start = now();
    executor.run_n(flow, size / period).wait();
#endif
    return now() - start;
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    measure(work);
}
