/* A += u1 v1' + u2 v2', then x += beta A' y + z, then w += alpha A x */

#ifndef N
#define N 4000
#endif

void kernel_gemver(double alpha, double beta, double A[N][N], double u1[N], double v1[N],
                   double u2[N], double v2[N], double w[N], double x[N], double y[N],
                   double z[N]) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      A[i][j] += u1[i] * v1[j] + u2[i] * v2[j];
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      x[i] += beta * A[j][i] * y[j];
  for (int i = 0; i < N; i++)
    x[i] += z[i];
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      w[i] += alpha * A[i][j] * x[j];
}
