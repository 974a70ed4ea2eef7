/* u += A p and v += A' q */

#ifndef N
#define N 4000
#endif

void kernel_mvt(double u[N], double v[N], double p[N], double q[N], double A[N][N]) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      u[i] += A[i][j] * p[j];
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      v[i] += A[j][i] * q[j];
}
