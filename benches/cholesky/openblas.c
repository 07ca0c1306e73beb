/* Cholesky on OpenBLAS: its own threaded dpotrf, or its sequential kernels in OpenMP tasks.
 * It is called as PROGRAM openblas|openmp THREADS SIZE TILE, and its checksum is the
 * log-determinant. */
#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int size, b, side;
static double *matrix;

static double *tile(int i, int j) { return matrix + ((size_t)i * side + j) * b * b; }

static void fill(void) {
    for (int column = 0; column < size; column++)
        for (int row = column; row < size; row++)
            tile(row / b, column / b)[(size_t)(column % b) * b + row % b] =
                exp(-10.0 * (row - column) / size) + (row == column ? 0.1 : 0);
}

static void factor(double *akk) {
    if (LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', b, akk, b)) abort();
}

static void in_tasks(int threads) {
#pragma omp parallel num_threads(threads)
#pragma omp single
    for (int k = 0; k < side; k++) {
        double *akk = tile(k, k);
#pragma omp task depend(inout : *akk)
        factor(akk);
        for (int i = k + 1; i < side; i++) {
            double *aik = tile(i, k);
#pragma omp task depend(in : *akk) depend(inout : *aik)
            cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, b, b, 1, akk, b, aik, b);
        }
        for (int i = k + 1; i < side; i++) {
            double *aik = tile(i, k), *aii = tile(i, i);
#pragma omp task depend(in : *aik) depend(inout : *aii)
            cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, b, b, -1, aik, b, 1, aii, b);
            for (int j = k + 1; j < i; j++) {
                double *ajk = tile(j, k), *aij = tile(i, j);
#pragma omp task depend(in : *aik, *ajk) depend(inout : *aij)
                cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, b, b, b, -1, aik, b, ajk, b, 1, aij, b);
            }
        }
    }
}

int main(int argc, char **argv) {
    if (argc < 5) return 2;
    int whole = !strcmp(argv[1], "openblas"), threads = atoi(argv[2]);
    size = atoi(argv[3]);
    b = whole ? size : atoi(argv[4]);
    if (b < 1 || size % b) return 2;
    side = size / b;
    matrix = aligned_alloc(64, sizeof(double) * size * size);
    openblas_set_num_threads(whole ? threads : 1);
    double seconds = 0, log_determinant = 0;
    for (int pass = 0; pass < 2; pass++) {
        fill();
        double start = omp_get_wtime();
        whole ? factor(matrix) : in_tasks(threads);
        seconds = omp_get_wtime() - start;
    }
    for (int i = 0; i < size; i++) log_determinant += 2 * log(tile(i / b, i / b)[(size_t)(i % b) * (b + 1)]);
    printf("{\"seconds\": %.9f, \"checksum\": %.17g}\n", seconds, log_determinant);
}
