/* The two products of a BiCGStab step: q = A p and s = A' r */

#ifndef M
#define M 3800
#endif
#ifndef N
#define N 4200
#endif

void kernel_bicg(double A[N][M], double s[M], double q[N], double p[M], double r[N]) {
  for (int j = 0; j < M; j++)
    s[j] = 0;
  for (int i = 0; i < N; i++) {
    q[i] = 0;
    for (int j = 0; j < M; j++) {
      s[j] += r[i] * A[i][j];
      q[i] += A[i][j] * p[j];
    }
  }
}
