/* y = A' (A x), by way of t = A x */

#ifndef M
#define M 3800
#endif
#ifndef N
#define N 4200
#endif

void kernel_atax(double A[M][N], double x[N], double y[N], double t[M]) {
  for (int j = 0; j < N; j++)
    y[j] = 0;
  for (int i = 0; i < M; i++) {
    t[i] = 0;
    for (int j = 0; j < N; j++)
      t[i] += A[i][j] * x[j];
    for (int j = 0; j < N; j++)
      y[j] += A[i][j] * t[i];
  }
}
