/* Each step twice replaces every point by the mean of three */

#ifndef STEPS
#define STEPS 100
#endif
#ifndef N
#define N 3000000
#endif

void kernel_jacobi_1d(double A[N], double B[N]) {
  for (int t = 0; t < STEPS; t++) {
    for (int i = 1; i < N - 1; i++)
      B[i] = (A[i - 1] + A[i] + A[i + 1]) * (1.0 / 3);
    for (int i = 1; i < N - 1; i++)
      A[i] = (B[i - 1] + B[i] + B[i + 1]) * (1.0 / 3);
  }
}
