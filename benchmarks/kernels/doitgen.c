/* Each fibre A[r][q] is replaced by its product with the matrix C */

#ifndef NR
#define NR 170
#endif
#ifndef NQ
#define NQ 150
#endif
#ifndef NP
#define NP 190
#endif

void kernel_doitgen(double A[NR][NQ][NP], double C[NP][NP], double fibre[NP]) {
  for (int r = 0; r < NR; r++)
    for (int q = 0; q < NQ; q++) {
      for (int p = 0; p < NP; p++) {
        fibre[p] = 0;
        for (int s = 0; s < NP; s++)
          fibre[p] += A[r][q][s] * C[s][p];
      }
      for (int p = 0; p < NP; p++)
        A[r][q][p] = fibre[p];
    }
}
