/* y = alpha A x + beta B x, by way of t = A x */

#ifndef N
#define N 2800
#endif

void kernel_gesummv(double alpha, double beta, double A[N][N], double B[N][N], double t[N],
                    double x[N], double y[N]) {
  for (int i = 0; i < N; i++) {
    t[i] = 0;
    y[i] = 0;
    for (int j = 0; j < N; j++) {
      t[i] += A[i][j] * x[j];
      y[i] += B[i][j] * x[j];
    }
    y[i] = alpha * t[i] + beta * y[i];
  }
}
