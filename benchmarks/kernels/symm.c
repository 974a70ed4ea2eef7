/* C = alpha A B + beta C, where A is symmetric and only its lower triangle is read */

#ifndef M
#define M 1100
#endif
#ifndef N
#define N 1400
#endif

void kernel_symm(double alpha, double beta, double C[M][N], double A[M][M], double B[M][N]) {
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++) {
      double below = 0;
      for (int k = 0; k < i; k++) {
        C[k][j] += alpha * B[i][j] * A[i][k];
        below += B[k][j] * A[i][k];
      }
      C[i][j] = beta * C[i][j] + alpha * B[i][j] * A[i][i] + alpha * below;
    }
}
