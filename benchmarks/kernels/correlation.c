/* C is the correlation of the M columns of X, which are standardised on the way */
#include <math.h>

#ifndef M
#define M 1400
#endif
#ifndef N
#define N 1700
#endif

void kernel_correlation(double X[N][M], double C[M][M], double mean[M], double deviation[M]) {
  for (int j = 0; j < M; j++) {
    mean[j] = 0;
    for (int i = 0; i < N; i++)
      mean[j] += X[i][j];
    mean[j] /= N;
  }
  for (int j = 0; j < M; j++) {
    deviation[j] = 0;
    for (int i = 0; i < N; i++)
      deviation[j] += (X[i][j] - mean[j]) * (X[i][j] - mean[j]);
    deviation[j] = sqrt(deviation[j] / N);
    /* A column that hardly varies is left unscaled. */
    deviation[j] = deviation[j] <= 0.1 ? 1 : deviation[j];
  }
  for (int i = 0; i < N; i++)
    for (int j = 0; j < M; j++)
      X[i][j] = (X[i][j] - mean[j]) / (sqrt(N) * deviation[j]);
  for (int i = 0; i < M; i++) {
    C[i][i] = 1;
    for (int j = i + 1; j < M; j++) {
      C[i][j] = 0;
      for (int k = 0; k < N; k++)
        C[i][j] += X[k][i] * X[k][j];
      C[j][i] = C[i][j];
    }
  }
}
