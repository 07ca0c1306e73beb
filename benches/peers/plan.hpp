// For peers that must be given edges: works them out from the reads and writes, off the clock.
#pragma once
#include "common.h"
#include <algorithm>
#include <span>
#include <vector>

class Plan {
    std::vector<int> edges, starts{0};

  public:
    Plan() {
        std::vector<int> writer(CELLS, -1);
        std::vector<std::vector<int>> readers(CELLS);
        for (int k = 0; graph >= 0 && k < period; k++) {
            Task t = task_number(k);
            std::vector<int> before;
            for (int cell : std::span(t.from, t.kind)) {
                before.push_back(writer[cell]);
                readers[cell].push_back(k);
            }
            if (t.kind != OBSERVE) {
                // Readers come after the last writer, so they stand for it.
                if (readers[t.to].empty()) before.push_back(writer[t.to]);
                before.insert(before.end(), readers[t.to].begin(), readers[t.to].end());
                readers[t.to].clear();
                writer[t.to] = k;
            }
            std::erase(before, -1);
            std::ranges::sort(before);
            std::ranges::unique_copy(before, std::back_inserter(edges));
            starts.push_back(edges.size());
        }
    }

    std::span<const int> before(int k) const { return {edges.data() + starts[k], edges.data() + starts[k + 1]}; }
};
