// oneTBB: a flow graph that is built and then run, a task_group, and parallel_for. A graph that is run several times
// is built off the clock.
#include "plan.hpp"
#include <deque>
#include <numeric>
#include <oneapi/tbb.h>

static double run_graph() {
    using Signal = tbb::flow::continue_msg;
    static const Plan plan;
    tbb::flow::graph flow;
    std::deque<tbb::flow::continue_node<Signal>> nodes;
    std::vector<int> roots;
    double start = now();
    for (int k = 0; k < period; k++) {
        auto &node = nodes.emplace_back(flow, [t = task_number(k)](Signal) { perform(t); });
        for (int earlier : plan.before(k)) make_edge(nodes[earlier], node);
        if (plan.before(k).empty()) roots.push_back(k);
    }
    if (period < size) start = now();
    for (long round = 0; round < size / period; round++) {
        for (int root : roots) nodes[root].try_put({});
        flow.wait_for_all();
    }
    return now() - start;
}

static uint64_t sum_of_terms() {
    static const auto terms = [] {
        std::vector<uint64_t> terms(10000000);
        std::iota(terms.begin(), terms.end(), 0);
        return terms;
    }();
    using Range = tbb::blocked_range<const uint64_t *>;
    auto add = [](Range range, uint64_t sum) { return std::accumulate(range.begin(), range.end(), sum); };
    return tbb::parallel_reduce(Range(terms.data(), terms.data() + terms.size()), uint64_t{0}, add, std::plus{});
}

static double work() {
    if (graph >= 0) return run_graph();
    double start = now();
    if (is("spawn")) {
        tbb::task_group group;
        for (long k = 0; k < size; k++) group.run([] { tally(); });
        group.wait();
    } else if (is("sum")) {
        for (long call = 0; call < size; call++) lines[0].value += sum_of_terms();
    } else if (is("slow-items")) {
        for (long call = 0; call < size; call++)
            tbb::parallel_for(0, 10000, [first = 1000 + 997 * (call % 8)](int i) {
                if (i >= first && i < first + 8)
                    lines[i - first].value = churn(lines[i - first].value + i - first + 1, grain);
            });
    } else {
        auto item = [](int i) { batch_item(i); };
        for (long call = 0; call < size; call++)
            grain ? tbb::parallel_for(0, +BATCH_ITEMS, item)
                  : tbb::parallel_for(0, +BATCH_ITEMS, item, tbb::static_partitioner());
    }
    return now() - start;
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    tbb::task_arena(threads).execute([] { measure(work); });
}
