/* C is the covariance of the M columns of X, which are centred on the way */

#ifndef M
#define M 1400
#endif
#ifndef N
#define N 1700
#endif

void kernel_covariance(double X[N][M], double C[M][M], double mean[M]) {
  for (int j = 0; j < M; j++) {
    mean[j] = 0;
    for (int i = 0; i < N; i++)
      mean[j] += X[i][j];
    mean[j] /= N;
  }
  for (int i = 0; i < N; i++)
    for (int j = 0; j < M; j++)
      X[i][j] -= mean[j];
  for (int i = 0; i < M; i++)
    for (int j = i; j < M; j++) {
      C[i][j] = 0;
      for (int k = 0; k < N; k++)
        C[i][j] += X[k][i] * X[k][j];
      C[i][j] /= N - 1;
      C[j][i] = C[i][j];
    }
}
