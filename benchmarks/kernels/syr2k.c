/* The lower triangle of C = alpha (A B' + B A') + beta C */

#ifndef N
#define N 1400
#endif
#ifndef M
#define M 1100
#endif

void kernel_syr2k(double alpha, double beta, double C[N][N], double A[N][M], double B[N][M]) {
  for (int i = 0; i < N; i++) {
    for (int j = 0; j <= i; j++)
      C[i][j] *= beta;
    for (int k = 0; k < M; k++)
      for (int j = 0; j <= i; j++)
        C[i][j] += alpha * A[j][k] * B[i][k] + alpha * B[j][k] * A[i][k];
  }
}
