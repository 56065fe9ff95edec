"""The most float32 operations that the cores can do in a second, from a loop of nothing but multiply-adds."""

import subprocess
import tempfile
from pathlib import Path

# Twelve chains hide the latency of two units, and fit in sixteen registers.
_SOURCE = r"""
#include <omp.h>
#include <stdio.h>
#if defined __AVX512F__
enum { LANES = 16 };
#elif defined __AVX__
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif
enum { CHAINS = 12, PASSES = 10000000 };
typedef float vector __attribute__((vector_size(4 * LANES)));
volatile float factor = 0.5f, sink;

int main(void) {
    double best = 0;
    for (int attempt = 0; attempt < 40; attempt++) {
        double start = omp_get_wtime();
        #pragma omp parallel
        {
            vector a = (vector){0} + factor, b = (vector){0} + factor, x[CHAINS];
            for (int i = 0; i < CHAINS; i++) x[i] = a + factor * i;
            for (long pass = 0; pass < PASSES; pass++) {
                #pragma GCC unroll 12
                for (int i = 0; i < CHAINS; i++) x[i] = x[i] * a + b;
            }
            for (int i = 0; i < CHAINS; i++) for (int lane = 0; lane < LANES; lane++) sink = x[i][lane];
        }
        double rate = 2.0 * LANES * CHAINS * PASSES * omp_get_max_threads() / (omp_get_wtime() - start);
        best = rate > best ? rate : best;
    }
    printf("%f\n", best);
}
"""


def peak_rate() -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "peak.c").write_text(_SOURCE)
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-fopenmp"]
        subprocess.run(["cc", *flags, "peak.c", "-o", "peak"], cwd=folder, check=True)
        return float(subprocess.run(["./peak"], cwd=folder, check=True, capture_output=True).stdout)
